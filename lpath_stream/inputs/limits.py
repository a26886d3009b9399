"""Limits the size of an input. The limits are checked before its pixels are allocated."""

from contextvars import ContextVar

from lpath_stream.errors import ImageError

MAX_BYTES = 512 * 2**20
MAX_PIXELS = 80_000_000
MAX_SAMPLE_BYTES = 8 * MAX_PIXELS  # as many as the largest 16-bit RGBA image has
MAX_IMAGES_A_MESSAGE = 256
BIT_DEPTHS = (8, 10, 12, 14, 16)  # that the values of a 16-bit image may use
CODEC_BYTES_A_PIXEL = 16  # the most that a format's library allocates by itself

# The memory that the current image's header asks for. Codecs report a failed allocation as a damaged file.
claimed_bytes = ContextVar("claimed_bytes", default=0)


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise ImageError("too_large", f"{count:,} bytes is over the limit of {MAX_BYTES:,}; compress or downscale it")


def check_images(count: int) -> None:
    if count > MAX_IMAGES_A_MESSAGE:
        raise ImageError("too_large", f"it holds over {MAX_IMAGES_A_MESSAGE} images; send them in several messages")


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError("too_large", f"{width} x {height} pixels is over the limit of {MAX_PIXELS:,}; downscale it")
    _claim(CODEC_BYTES_A_PIXEL * width * height)


def check_samples(count: int) -> None:
    if count > MAX_SAMPLE_BYTES:
        raise ImageError(
            "too_large",
            f"its bands take {count:,} bytes, over the limit of {MAX_SAMPLE_BYTES:,}; downscale it, or leave some out",
        )
    _claim(2 * count)


def _claim(count: int) -> None:
    claimed_bytes.set(max(count, claimed_bytes.get()))
