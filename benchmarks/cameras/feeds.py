"""Faults of a feed as a whole, and what must not be taken for one. Each makes a stream that goes on from a point."""

import io
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import chain, cycle, islice, repeat
from typing import NamedTuple, TypeAlias

import av
import numpy as np
from PIL import Image

from benchmarks.cameras.faults import reencode

Pictures: TypeAlias = Callable[[range], Iterator[Image.Image]]  # by the numbers of the frames
AFTERWARDS = 60  # healthy frames


class Feed(NamedTuple):
    stream: Callable[[Pictures, int], Iterable[Image.Image]]
    incidents: int  # of the kind `frozen`, that it should open and close


def in_h264(pictures: Iterable[Image.Image], key_every: int, quality: int = 26) -> Iterator[Image.Image]:
    file = io.BytesIO()
    with av.open(file, "w", "h264") as container:
        stream = container.add_stream("libx264", 30, {"g": str(key_every), "crf": str(quality), "preset": "veryfast"})
        for number, picture in enumerate(pictures):
            if not number:
                stream.width, stream.height = picture.size
            frame = av.VideoFrame.from_ndarray(np.asarray(picture))
            frame.pts, frame.time_base = number, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue()), "r", "h264") as container:
        yield from (Image.fromarray(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0))


def retry(pictures: Pictures, point: int, frames: int) -> Iterable[Image.Image]:
    return pictures(range(point - frames, point + AFTERWARDS))


def loop(pictures: Pictures, point: int, frames: int, codec: str | None = None) -> Iterable[Image.Image]:
    looped = islice(cycle(pictures(range(point - frames, point))), max(150, frames + 60))
    stream, rng = chain(looped, pictures(range(point, point + AFTERWARDS))), np.random.default_rng(point)
    if codec == "JPEG":
        return (reencode(picture, 1, rng) for picture in stream)
    return in_h264(stream, 30) if codec else stream


def freeze(pictures: Pictures, point: int, key_every: int) -> Iterable[Image.Image]:
    before, after = pictures(range(point, point + 10)), pictures(range(point + 11, point + AFTERWARDS))
    return in_h264(chain(before, repeat(next(pictures(range(point + 10, point + 11))), 360), after), key_every)


FEEDS = {
    **{f"{frames} frames sent again": Feed(partial(retry, frames=frames), 0) for frames in (3, 25)},
    **{
        f"a loop of {frames} frames{f', encoded anew as {codec}' if codec else ''}": Feed(
            partial(loop, frames=frames, codec=codec), 1
        )
        for frames in (5, 40, 300)
        for codec in (None, "JPEG", "H.264")
    },
    **{
        f"a freeze of 360 frames in H.264, a key frame in {every}": Feed(partial(freeze, key_every=every), 1)
        for every in (12, 30, 60)
    },
}
