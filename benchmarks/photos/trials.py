"""The bundles that are fitted on the photos, and the images that are tried on each."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.cache import cached
from benchmarks.incidents.streams import Pool
from benchmarks.photos.script import Script
from lpath_stream import Monitor, fit
from lpath_stream.inputs.decode import ImageLike, decode
from lpath_stream.inputs.faults import FAULTS
from lpath_stream.inputs.resaving import saver_like

SHIFTS = {"imagenette": ("new-classes", "textures"), "office": ("caltech", "webcam", "dslr")}
NINE = ("dark", "blur", "noise", "compression", "occlusion", "glare", "vflip", "swapped-channels", "dead-channel")
WITHHELD = "withheld"


@dataclass(frozen=True)
class Trial:
    """One fit, on a set's training photos but for those of a class that is withheld."""

    photos: Path
    folder: Path
    network: Path
    seed: int
    withheld: str | None = None

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.photos.name, self.withheld)))

    def images(self, what: str) -> list[ImageLike]:
        if what in FAULTS:
            rng = np.random.default_rng(0)
            return [saver_like(image)(FAULTS[what](decode(image), rng)) for image in self.images("normal")]
        if what == WITHHELD:
            return [*sorted(self.photos.glob(f"normal/{self.withheld}/*.jpg"))]
        return [path for path in sorted(self.photos.glob(f"{what}/*/*.jpg")) if path.parent.name != self.withheld]

    def ours(self, what: str) -> dict[str, NDArray[Any]]:
        def score() -> dict[str, object]:
            verdicts = monitor.score(self.images(what))
            return {"scores": [v.score for v in verdicts], "causes": [v.cause or "" for v in verdicts]}

        monitor = monitor_of(self)
        return cached(self.folder / f"{monitor.model_id}-{what}.npz", score)

    def measured(self, what: str) -> Pool:
        """Returns the rows and the embeddings. A withheld class's training photos are as new to it as its others."""

        def measure() -> dict[str, object]:
            images = [
                *self.images(what),
                *(sorted(self.photos.glob(f"train/{self.withheld}/*.jpg")) if what == WITHHELD else ()),
            ]
            rows, embeddings = monitor.measure(np.array([*map(monitor.bundle.preprocessing.pixels, images)]))
            return {"rows": rows, "embeddings": embeddings}

        monitor = monitor_of(self)
        return Pool.scored(
            monitor.bundle.scorer, **cached(self.folder / f"{monitor.model_id}-{what}-rows.npz", measure)
        )

    def theirs(self, what: str) -> dict[str, NDArray[Any]]:
        path = self.folder / f"script-{self.name}-{what}.npz"
        return cached(path, lambda: {"scores": script_of(self).scores(self.images(what))})


@cache
def monitor_of(trial: Trial) -> Monitor:
    if not (path := trial.folder / f"{trial.name}-{trial.seed}").exists():
        fit(trial.images("train"), seed=trial.seed).save(path)
    return Monitor.load(path)


@cache
def script_of(trial: Trial) -> Script:
    return Script(trial.network, trial.images("train"))
