"""Draws each of the demo's incidents beside a normal frame from the same camera."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from lpath_stream.demo.script import same_time_in_training
from lpath_stream.log.notices import Incident


def draw_incidents(incidents: list[tuple[Incident, Path]], out: Path) -> None:
    """Saves one figure of the incidents, each of which is paired with the frame that opened it."""
    figure = Figure(figsize=(6.4 * len(incidents), 3.2), layout="constrained")
    for part, (incident, frame) in zip(figure.subfigures(1, len(incidents), squeeze=False)[0], incidents, strict=True):
        words = textwrap.fill(f"{incident.source}, {incident.kind}: {incident.reasons[0].text}", 72)
        part.suptitle(words, color="#c62828", size=12)
        panels = {"the same hour, when it was fitted": same_time_in_training(frame), "when the incident opened": frame}
        for axes, (title, path) in zip(part.subplots(1, 2), panels.items(), strict=True):
            if path.exists():
                axes.imshow(Image.open(path))
                axes.set_title(title, size=10)
            axes.set_axis_off()
    figure.savefig(out, dpi=90)
