"""Reads raw YUV frames, as cameras and video decoders give them: 8 bits, with chroma at half the resolution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.errors import ImageError, UsageError
from lpath_stream.inputs.limits import MAX_PIXELS

PACKED = {"yuyv": (0, 1, 3), "yuy2": (0, 1, 3), "uyvy": (1, 0, 2)}  # the first bytes of Y, U and V
# The shares of red and blue in luma, and whether the values span 0 to 255 or only 16 to 235.
STANDARDS = {"jpeg": (0.299, 0.114, True), "bt601": (0.299, 0.114, False), "bt709": (0.2126, 0.0722, False)}


@dataclass(frozen=True)
class YuvLayout:
    shape: tuple[int, ...]  # (H, W) of the picture
    order: str
    standard: str = "jpeg"

    def __post_init__(self) -> None:
        height, width = self.shape[:2]
        if len(self.shape) > 2 or width % 2 or (height % 2 and self.order not in PACKED) or height * width > MAX_PIXELS:
            raise UsageError(
                f"--channel-order {self.order} needs the picture's --frame-shape as HxW, such as 480x640, with even "
                f"sides and up to {MAX_PIXELS:,} pixels."
            )

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * (4 if self.order in PACKED else 3) // 2

    def array(self, content: bytes) -> NDArray[Any]:
        height, width = self.shape
        if len(content) != self.size:
            raise ImageError(
                "bad_frame",
                f"it has {len(content):,} bytes, and a frame of {height}x{width} {self.order} has {self.size:,}; "
                "check --frame-shape and --channel-order, and that its rows have no padding",
            )
        planes = [
            Image.fromarray(plane.reshape(rows, -1)).resize((width, height), Image.Resampling.BILINEAR)
            for plane, rows in self._planes(np.frombuffer(content, np.uint8))
        ]
        return np.asarray(Image.merge("RGB", planes).convert("RGB", _matrix(*STANDARDS[self.standard])))

    def _planes(self, values: NDArray[np.uint8]) -> list[tuple[NDArray[np.uint8], int]]:
        """Returns the Y, U and V planes, each with its number of rows."""
        height, width = self.shape
        if self.order in PACKED:
            y, u, v = PACKED[self.order]
            return [(values[y::2], height), (values[u::4], height), (values[v::4], height)]
        luma, chroma = values[: height * width], values[height * width :]
        pair = chroma.reshape(-1, 2).T if self.order.startswith("nv") else chroma.reshape(2, -1)
        return [
            (luma, height),
            *((plane, height // 2) for plane in pair[:: -1 if self.order in ("nv21", "yv12") else 1]),
        ]


def _matrix(red: float, blue: float, is_full: bool) -> tuple[float, ...]:
    luma, chroma, black = (1, 1, 0) if is_full else (255 / 219, 255 / 224, 16)
    to_red = 2 * (1 - red) * chroma
    to_blue = 2 * (1 - blue) * chroma
    green = 1 - red - blue
    rows = [(0, to_red), (-to_blue * blue / green, -to_red * red / green), (to_blue, 0)]
    return tuple(weight for u, v in rows for weight in (luma, u, v, -luma * black - 128 * (u + v)))
