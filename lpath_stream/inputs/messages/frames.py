"""Reads raw frames, which are bare pixel values in a layout that the settings give."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lpath_stream.errors import ImageError, UsageError
from lpath_stream.inputs.arrays import CHANNEL_COUNTS
from lpath_stream.inputs.limits import MAX_PIXELS
from lpath_stream.inputs.messages.settings import YUV_ORDERS
from lpath_stream.inputs.messages.yuv import YuvLayout


@dataclass(frozen=True)
class FrameLayout:
    shape: tuple[int, ...]  # (H, W), (H, W, C) or (C, H, W)
    order: str | None = None  # such as "bgr"; an x is a byte of padding
    dtype: str = "uint8"  # little-endian

    def __post_init__(self) -> None:
        written = "x".join(map(str, self.shape))
        if self._channels not in CHANNEL_COUNTS or math.prod(self.shape) > MAX_PIXELS * self._channels:
            raise UsageError(
                f"--frame-shape {written} is no image. Give HxW, HxWxC or CxHxW, with 1, 3 or 4 channels "
                f"and up to {MAX_PIXELS:,} pixels."
            )
        if self.order and len(self.order) != self._channels:
            raise UsageError(f"--channel-order {self.order} doesn't fit --frame-shape {written}. Change one of them.")

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def array(self, content: bytes) -> NDArray[Any]:
        if len(content) != self.size:
            raise ImageError(
                "bad_frame",
                f"it has {len(content):,} bytes, and a frame of {self.shape} {self.dtype} has {self.size:,}; "
                "check --frame-shape and --frame-dtype, and for YUV set --channel-order",
            )
        values = np.frombuffer(content, np.dtype(self.dtype).newbyteorder("<")).reshape(self.shape)
        if not self.order:
            return values
        chosen = [self.order.index(channel) for channel in "rgba" if channel in self.order]
        return (values if self._channels_last else np.moveaxis(values, 0, 2))[..., chosen]

    @property
    def _channels_last(self) -> bool:
        return self.shape[-1] in CHANNEL_COUNTS

    @property
    def _channels(self) -> int:
        return 1 if len(self.shape) == 2 else self.shape[-1 if self._channels_last else 0]


def frame_layout(settings: SimpleNamespace) -> FrameLayout | YuvLayout | None:
    shape = settings.frame_shape
    order = settings.channel_order
    dtype = settings.frame_dtype
    if not shape and (order or dtype != "uint8"):
        raise UsageError("--channel-order and --frame-dtype describe raw frames. Give their --frame-shape too.")
    if order not in YUV_ORDERS:
        if settings.yuv_standard != "jpeg":
            raise UsageError("--yuv-standard describes YUV frames. Give their --channel-order too, such as nv12.")
        return FrameLayout(shape, order, dtype) if shape else None
    if dtype != "uint8":
        raise UsageError(f"--channel-order {order} has 8 bits a value. Leave --frame-dtype out.")
    return YuvLayout(shape, order, settings.yuv_standard)
