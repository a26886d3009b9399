"""Re-encodes a picture with another's compression settings.

A real fault precedes the encoder, which hides much of it.
"""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from lpath_stream.inputs.decode import ImageLike
from lpath_stream.inputs.formats.needs import EVERYTHING, Needs

Saver: TypeAlias = Callable[[Image.Image], Image.Image]

LOSSLESS_WEBP_MARK, WEBP_HEADER_BYTES = b"VP8L", 4096


def saver_like(original: ImageLike, needs: Needs = EVERYTHING) -> Saver:
    """Returns a function that compresses a picture like `original`.

    It uses a JPEG's own tables, or Pillow's default quality for a lossy WebP. Any other format counts as lossless, and
    so does a picture that `needs` reduces, which erases the encoder's traces.
    """
    if isinstance(original, JpegImageFile):
        return partial(_saved, format="JPEG", qtables=original.quantization, subsampling=get_sampling(original))
    if isinstance(original, str | os.PathLike | bytes | bytearray | memoryview):
        file = original if isinstance(original, str | os.PathLike) else io.BytesIO(original)
        with suppress(OSError), Image.open(file, formats=["JPEG", "WEBP"]) as opened:
            if needs.reduction(opened.size) > 1:
                return lambda picture: picture
            if opened.format != "WEBP":
                return saver_like(opened)
            assert opened.fp is not None
            opened.fp.seek(0)
            if LOSSLESS_WEBP_MARK not in opened.fp.read(WEBP_HEADER_BYTES):
                return partial(_saved, format="WEBP")
    return lambda picture: picture


def _saved(picture: Image.Image, **options: Any) -> Image.Image:
    file = io.BytesIO()
    picture.save(file, **options)
    return Image.open(file).convert(picture.mode)
