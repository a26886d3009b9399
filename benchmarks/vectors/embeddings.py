"""The photos as a user's own model sees them."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.cache import cached
from benchmarks.peers.environments import in_own_environment


class Embedded(NamedTuple):
    vectors: NDArray[np.float32]
    classes: NDArray[np.str_]

    def where(self, chosen: NDArray[np.bool_]) -> "Embedded":
        return Embedded(self.vectors[chosen], self.classes[chosen])


@dataclass(frozen=True)
class Embeddings:
    photos: Path
    cache: Path
    timm: Path | None

    def of(self, name: str, part: str) -> Embedded:
        paths = sorted((self.photos / name / part).glob("*/*.jpg"))

        def embed() -> dict[str, NDArray[np.float32]]:
            images = np.array([np.asarray(Image.open(path).convert("RGB")) for path in paths])
            return in_own_environment(self.timm, Path(__file__).with_name("embed.py"), {"images": images})

        vectors = cached(self.cache / "vectors" / f"{name}-{part}.npz", embed)["vectors"]
        return Embedded(vectors, np.array([path.parent.name for path in paths]))
