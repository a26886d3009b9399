"""Decodes video packets, and withholds every frame that a damaged one may have spread to."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import av

from lpath_stream.errors import ImageError

Frame: TypeAlias = "av.VideoFrame | av.Packet[Any]"  # a packet of MJPEG is a JPEG already


@dataclass
class _Group:
    """Stands for the packets from one key frame to the next."""

    damaged_from: float = math.inf  # a packet's number; later frames are predicted from it


class VideoDecoder:
    def __init__(self, context: av.VideoCodecContext) -> None:
        # Without this, FFmpeg conceals damage, and its HEVC decoder doesn't even mark the frame.
        context.options = {**context.options, "err_detect": "explode"}
        context.copy_opaque = True
        self.context, self.decodes_jpeg = context, False
        self._group, self._number = _Group(), 0

    def frames_in(self, packet: "av.Packet[Any]") -> list["Frame | ImageError"]:
        if self.context.name == "mjpeg" and not self.decodes_jpeg:
            return [_damaged() if packet.is_corrupt else packet] if packet.size else []
        self._number += 1
        if packet.is_keyframe:
            self._group = _Group()
        if packet.is_corrupt:
            _mark(self._group, self._number)
        if packet.size and self._number >= self._group.damaged_from:
            return [*self._drained(), _damaged()]
        packet.opaque = (self._group, self._number)
        try:
            return [self._checked(frame) for frame in self.context.decode(packet)]
        except av.InvalidDataError:
            _mark(self._group, self._number)
            return [*self._drained(), _damaged()]

    def _drained(self) -> list["Frame | ImageError"]:
        """Returns the frames that wait for their turn, and resets the decoder, which a failure leaves confused."""
        frames = []
        with suppress(av.FFmpegError):
            frames = [self._checked(frame) for frame in self.context.decode(None)]
        self.context.flush_buffers()
        return frames

    def _checked(self, frame: av.VideoFrame) -> "Frame | ImageError":
        group, number = cast(tuple[_Group, int], frame.opaque or (self._group, self._number))
        if frame.is_corrupt:
            _mark(group, number)
        return _damaged() if number >= group.damaged_from else frame


def _mark(group: _Group, number: int) -> None:
    group.damaged_from = min(group.damaged_from, number)


def _damaged() -> ImageError:
    return ImageError("corrupt_image", "this frame is damaged, or is predicted from one that is; get a whole copy")
