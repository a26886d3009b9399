"""Milliseconds from an image's bytes to its pixels, for each profile's decode recipe, on one core."""

import argparse
import io
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks.figures import print_table
from lpath_stream.model.profiles import PROFILES

ROUNDS = 31


def plain_pillow(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content)).convert("RGB").resize((32, 32), Image.Resampling.BILINEAR)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+")
    ways: dict[str, Callable[[bytes], object]] = {"Pillow's decode and resize": plain_pillow}
    ways |= {f"`{name}`": PROFILES[name].recipe(has_large_images=True).pixels for name in ("paper-1m", "default")}
    rows = []
    for path in parser.parse_args().images:
        content, picture = path.read_bytes(), Image.open(path)
        # In turns, so that a busy moment of the machine slows all.
        rounds = [[timeit.timeit(partial(way, content), number=1) for way in ways.values()] for _ in range(ROUNDS)]
        cells = (f"{1000 * statistics.median(seconds):.1f}" for seconds in zip(*rounds, strict=True))
        rows.append([f"{picture.width} x {picture.height} {picture.format}, {len(content) // 1000} KB", *cells])
    print_table("Milliseconds an image", ["image", *ways], rows)


if __name__ == "__main__":
    main()
