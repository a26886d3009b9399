"""Draws one figure that shows why an image got its verdict."""

import io
import os
import textwrap
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.common.fault_names import only_names_a_fault
from lpath_stream.common.wording import percent, plain
from lpath_stream.errors import ImageError, UsageError
from lpath_stream.inputs.previews import spread_heat
from lpath_stream.inputs.regions import Region
from lpath_stream.inputs.sources.reading import Source, read_source
from lpath_stream.model.heat_maps import heat_maps
from lpath_stream.model.monitor import AnyBundle, Monitor, Verdict, as_monitor
from lpath_stream.scoring.scorer import Scorer

INK, ALARM, WIDE, NARROW = "#1f2933", "#c62828", "#dde6ee", "#a9c0d4"
AXIS_LIMIT = 3.0  # in half-widths of the normal range; what lies further out is drawn at the edge
SHOWN_SIDE, NAME_CHARACTERS = 640, 80


@dataclass(frozen=True)
class Explanation:
    """Holds an image's verdict and the figure that explains it. A notebook shows the figure."""

    verdict: Verdict
    figure: Figure
    # It has the image's height and width, and values from 0 to 1. It is None if no view can locate the anomaly.
    heat_map: NDArray[np.float32] | None = field(default=None, repr=False)

    def save(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        self.figure.savefig(path, dpi=110)

    def _repr_png_(self) -> bytes:
        self.save(file := io.BytesIO())
        return file.getvalue()


def explain(monitor: AnyBundle, source: Source, index: int = 0) -> Explanation:
    """Draws why one image, or the image at `index` of several, gets its verdict."""
    monitor = as_monitor(monitor)
    preprocessing = monitor.bundle.networks.preprocessing
    if index < 0 or (item := next(islice(read_source(source), index, None), None)) is None:
        raise UsageError(f"The source has no image at --index {index}. The first is at 0.")
    try:
        return _draw(monitor, item.id, preprocessing.decode(item.image()))
    except ImageError as error:
        raise ImageError(error.code, f"The image {item.id!r} can't be read: {error}.") from error


def _draw(monitor: Monitor, name: str, picture: Image.Image) -> Explanation:
    preprocessing, scorer = monitor.bundle.networks.preprocessing, monitor.bundle.scorer
    pixels = preprocessing.pixels_of(picture)[None]
    (verdict,) = monitor.judge([name], pixels)
    rows = np.array([list(verdict.statistics.values())], np.float32)
    (found,) = heat_maps(monitor.engine, scorer, pixels.__getitem__, rows, np.array([verdict.is_ood]))
    rows_height = 0.24 * len(_shown(verdict)) + 0.9
    figure = Figure(figsize=(10, 3.5 + rows_height), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=[2.6, rows_height])
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    shown = picture.convert("RGB")
    shown.thumbnail((SHOWN_SIDE, SHOWN_SIDE))
    panels: dict[str, Any] = {"The image": shown}
    if found:
        panels[f"Where the view {found.view} finds it odd"] = shown.convert("L")
    panels["What the VAE sees"] = preprocessing.parts(pixels).picture[0].squeeze()
    panels["Its reconstruction"] = monitor.engine.reconstruct(pixels)[0].squeeze()
    all_axes = top.subplots(1, len(panels))
    for axes, (title, content) in zip(all_axes, panels.items(), strict=True):
        axes.imshow(content, "gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set_title(title, size=10)
        axes.set_axis_off()
    if found:
        all_axes[1].imshow(spread_heat(found.heat, shown.size), "hot", vmin=0, vmax=1, alpha=0.65)
    if verdict.region:
        _draw_region(all_axes[0], verdict.region)
    _draw_statistics(bottom.subplots(), scorer, verdict)
    finding = "; ".join(reason.text for reason in verdict.reasons) if verdict.is_ood else "nothing unusual"
    title = (
        f"{'Out of distribution' if verdict.is_ood else 'Normal'}: {plain(name)[-NAME_CHARACTERS:]}\n"
        f"p = {verdict.p_value:.2g}, at a false-alarm rate of {percent(monitor.false_alarm_rate)}\n"
        f"{textwrap.fill(finding, 120)}"
    )
    figure.suptitle(title, color=ALARM if verdict.is_ood else INK, size=10, parse_math=False)
    return Explanation(verdict, figure, spread_heat(found.heat, picture.size) if found else None)


def _draw_region(axes: Any, region: Region) -> None:
    corner = (region.x, 1 - region.y - region.height)
    axes.add_patch(Rectangle(corner, region.width, region.height, transform=axes.transAxes, fill=False, color=ALARM))


def _shown(verdict: Verdict) -> list[str]:
    named = {reason.statistic for reason in verdict.reasons}
    return [name for name in verdict.statistics if name in named or not only_names_a_fault(name)]


def _draw_statistics(axes: Any, scorer: Scorer, verdict: Verdict) -> None:
    names = _shown(verdict)
    low, inner_low, middle, inner_high, high = scorer.baseline.ranges[:, [*map(scorer.statistics.index, names)]]
    values, places = np.array([verdict.statistics[name] for name in names]), np.arange(len(names))

    def scaled(values: Any) -> Any:
        half_width = np.maximum(np.where(values > middle, high - middle, middle - low), 1e-4)
        return np.nan_to_num((values - middle) / half_width, nan=AXIS_LIMIT).clip(-AXIS_LIMIT, AXIS_LIMIT)

    axes.barh(places, 2, 0.7, -1, color=WIDE, label="99% of normal images")
    axes.barh(places, scaled(inner_high) - scaled(inner_low), 0.7, scaled(inner_low), color=NARROW, label="90%")
    found = scaled(values)
    axes.scatter(
        found, places, c=[ALARM if abs(position) > 1 else INK for position in found], s=24, zorder=3, clip_on=False
    )
    for place, (name, position) in enumerate(zip(names, found, strict=True)):
        if abs(position) > 1:
            words = scorer.wording[name]["high" if position > 0 else "low"]
            axes.text(
                -1.1 * np.sign(position),
                place,
                words,
                color=ALARM,
                size=min(8, 300 / len(words)),  # or it would run into the names
                va="center",
                ha="right" if position > 0 else "left",
            )
    axes.set_yticks(places, names, size=8)
    axes.set_xticks([-AXIS_LIMIT, -1, 0, 1, AXIS_LIMIT], ["far lower", "0.5%", "median", "99.5%", "far higher"], size=8)
    axes.set(xlim=(-AXIS_LIMIT - 0.1, AXIS_LIMIT + 0.1), ylim=(len(places) - 0.5, -0.5))
    numbers = axes.secondary_yaxis("right")
    numbers.set_yticks(
        places, [f"{v:.3g}  ({a:.3g} to {b:.3g})" for v, a, b in zip(values, low, high, strict=True)], size=8
    )
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=8)
