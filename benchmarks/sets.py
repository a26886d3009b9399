"""The benchmarks' images, and the arguments that say where they are."""

import os
from argparse import ArgumentParser
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.inputs.decode import ImageLike, decode
from lpath_stream.inputs.sources.reading import read_source

TITLES = {
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "svhn": "SVHN",
    "fashion": "Fashion-MNIST",
    "mnist": "MNIST",
}
PAPER_SETS = ("cifar10", "svhn", "fashion", "mnist")
REAL_SETS = ("eurosat", "bricks", "solar")
GREY_SETS = ("fashion", "mnist", "solar")
MOST_IMAGES = {"train": 30_000, "test": 5_000}


@dataclass(frozen=True)
class Sets:
    data: Path
    fashion: Path

    def path(self, name: str, split: str) -> Path:
        if name == "fashion":
            return self.fashion / f"{'train' if split == 'train' else 't10k'}-images-idx3-ubyte.gz"
        return self.data / name / split

    def originals(self, name: str, split: str, most: int | None = None) -> list[ImageLike]:
        """The paper's sets are shuffled, so their first images are a fair sample."""
        return [item.image() for item in islice(read_source(self.path(name, split)), most or MOST_IMAGES.get(split))]

    def pictures(self, name: str, split: str, most: int | None = None) -> list[Image.Image]:
        """At their own size."""
        return [decode(image).copy() for image in self.originals(name, split, most)]


def stack(pictures: list[Image.Image], like: str) -> NDArray[np.uint8]:
    """(N, 32, 32, C), as a network for the set `like` takes them."""
    mode = "L" if like in GREY_SETS else "RGB"
    resized = [picture.resize((32, 32), Image.Resampling.BILINEAR).convert(mode) for picture in pictures]
    return np.array(resized, np.uint8).reshape(len(pictures), 32, 32, -1)


def title(name: str) -> str:
    return TITLES.get(name, name)


def parser_for(description: str | None) -> ArgumentParser:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder with cifar10/train and so on: see docs/method/benchmarks.md")
    parser.add_argument(
        "--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"), help="Fashion-MNIST's IDX files"
    )
    parser.add_argument(
        "--cache", type=Path, default=home / "lpath-stream", help="keeps finished work, so a run can be resumed"
    )
    parser.add_argument("--device", default="auto")
    return parser
