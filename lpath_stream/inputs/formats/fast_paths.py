"""Decodes the most common kinds of JPEG and PNG without `Image.open`.

Pillow takes longer to open a small PNG than to decode it, and it parses a JPEG's metadata whether or not that is
needed.
"""

import io
import re
import struct
import zlib
from typing import NamedTuple

import numpy as np
from PIL import Image
from simplejpeg import decode_jpeg

from lpath_stream.inputs.formats.needs import MOST_JPEG_REDUCTION, Needs
from lpath_stream.inputs.formats.pictures import PROFILE_KEY, orientation_of, upright
from lpath_stream.inputs.limits import check_pixels

JPEG_START, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
SEGMENT, FRAME = struct.Struct(">HH"), struct.Struct(">BHHB")
SEQUENTIAL_FRAMES = (0xFFC0, 0xFFC1)
SCAN = 0xFFDA
EXIF_OR_XMP = 0xFFE1
PROFILE = 0xFFE2
HARMLESS_MARKERS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)}  # tables, comments and metadata
PROFILE_NAME, ONE_OF_ONE = b"ICC_PROFILE\0", b"\1\1"
# Any orientation but "upright": EXIF's tag in both byte orders, and XMP's.
MAY_BE_TURNED = (
    re.compile(rb"\x01\x12\0(?!\x03\0\0\0\x01\0\x01)"),
    re.compile(rb"\x12\x01(?!\x03\0\x01\0\0\0\x01\0).\0", re.DOTALL),
    re.compile(rb'tiff:Orientation(?:="|>)[2-8]'),
)
LARGE_SIDE = 1024
PADDED_AT_THE_END = "extraneous bytes before marker 0xd9"  # as is every frame of many webcams

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
PNG_HEADER, PNG_CHUNK = struct.Struct(">IIBBBBB"), struct.Struct(">I4s")
PNG_MODES = {0: "L", 2: "RGB"}
# Pillow lets none of these change the pixels, or which way is up.
HARMLESS_CHUNKS = {b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"tIME", b"bKGD", b"sBIT"}
MAX_PNG_BYTES, MAX_PNG_PIXELS = 2**16, 2**16


class _JpegHeader(NamedTuple):
    size: tuple[int, int]
    is_grey: bool
    may_be_turned: bool
    profile: bytes | None


def plain_png(content: bytes) -> Image.Image | None:
    """Decodes a small, complete, opaque 8-bit PNG.

    Returns None for any other file, which the general decoder handles.
    """
    if not content.startswith(PNG_SIGNATURE) or len(content) > MAX_PNG_BYTES:
        return None
    try:
        width, height, depth, colour, *methods = PNG_HEADER.unpack_from(content, len(PNG_SIGNATURE))
        if depth != 8 or colour not in PNG_MODES or any(methods) or not 0 < width * height <= MAX_PNG_PIXELS:
            return None
        if zlib.crc32(content[12:29]).to_bytes(4) != content[29:33]:
            return None
        position = len(PNG_SIGNATURE) + PNG_HEADER.size + 4
        data = []
        while (chunk := PNG_CHUNK.unpack_from(content, position))[1] != b"IEND":
            position += PNG_CHUNK.size + chunk[0] + 4
            if chunk[1] == b"IDAT":
                data.append(content[position - chunk[0] - 4 : position - 4])
            elif chunk[1] not in HARMLESS_CHUNKS:
                return None
        return Image.frombytes(PNG_MODES[colour], (width, height), b"".join(data), "zip", PNG_MODES[colour])
    except (struct.error, ValueError):
        return None


def plain_jpeg(content: bytes, needs: Needs) -> Image.Image | None:
    """Decodes an undamaged sequential JPEG. Returns None for any other file, which the general decoder handles."""
    if not content.startswith(JPEG_START) or (header := _jpeg_header(content)) is None:
        return None
    check_pixels(*header.size)
    try:
        picture = _jpeg_pixels(content, header, needs)
        if header.may_be_turned:
            picture = upright(picture, orientation_of(Image.open(io.BytesIO(content), formats=["JPEG"])))
    except (ValueError, KeyError, OSError):
        return None
    picture.info = {PROFILE_KEY: header.profile} if header.profile else {}
    return picture


def _jpeg_header(content: bytes) -> _JpegHeader | None:
    end = 2
    frame = profile = None
    may_be_turned = False
    try:
        while (segment := SEGMENT.unpack_from(content, end))[0] != SCAN:
            marker, length = segment
            start = end + SEGMENT.size
            end += 2 + length
            if marker in SEQUENTIAL_FRAMES and not frame:
                frame = FRAME.unpack_from(content, start)
            elif marker not in HARMLESS_MARKERS:
                return None
            elif marker == EXIF_OR_XMP:
                may_be_turned |= any(pattern.search(content, start, end) for pattern in MAY_BE_TURNED)
            elif marker == PROFILE and content.startswith(PROFILE_NAME, start):
                if frame or profile is not None or not content.startswith(PROFILE_NAME + ONE_OF_ONE, start):
                    return None
                profile = content[start + len(PROFILE_NAME + ONE_OF_ONE) : end]
    except struct.error:
        return None
    bits, height, width, channels = frame or (0, 0, 0, 0)
    if bits != 8 or channels not in (1, 3) or not width * height or content.rfind(JPEG_END, end) < 0:
        return None
    return _JpegHeader((width, height), channels == 1, may_be_turned, profile)


def _jpeg_pixels(content: bytes, header: _JpegHeader, needs: Needs) -> Image.Image:
    reduction = min(needs.reduction(header.size), MOST_JPEG_REDUCTION)
    width, height = (-(-side // reduction) for side in header.size)
    values = np.empty(height * width * (1 if header.is_grey else 4), np.uint8)
    values[-1] = 0  # the last pixel's alpha will tell whether the decoder got so far
    try:
        decode_jpeg(
            content,
            "GRAY" if header.is_grey else "RGBA",
            fastupsample=not needs.smooth_colour and min(width, height) >= LARGE_SIDE,
            min_height=height if reduction > 1 else 0,
            min_width=width if reduction > 1 else 0,
            buffer=values,
        )
    except ValueError as error:
        if PADDED_AT_THE_END not in str(error) or not values[-1]:
            raise
    if header.is_grey:
        return Image.frombytes("L", (width, height), values)
    # Pillow also keeps RGB in four bytes a pixel, so it copies this layout fastest.
    return Image.frombytes("RGB", (width, height), values, "raw", "RGBX")
