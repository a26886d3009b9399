"""Describes the resolution that a caller needs, since a JPEG decodes faster at a reduced size."""

from typing import NamedTuple

MOST_JPEG_REDUCTION = 8


class Needs(NamedTuple):
    shorter_side: int = 0  # 0 for the picture's own size
    longer_side: int = 0
    smooth_colour: bool = True  # without it, a large JPEG's colour samples are repeated and not interpolated

    def reduction(self, size: tuple[int, int]) -> int:
        """Returns the largest power of two by which both sides may be divided."""
        if not self.shorter_side:
            return 1
        room = min(min(size) // self.shorter_side, max(size) // (self.longer_side or 1))
        return 1 << max(room, 1).bit_length() - 1


EVERYTHING = Needs()
