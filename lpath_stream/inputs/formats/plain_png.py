"""Decodes the most common kind of small PNG directly, because Pillow takes longer to open one than to decode it."""

import struct
import zlib

from PIL import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
HEADER, CHUNK = struct.Struct(">IIBBBBB"), struct.Struct(">I4s")
MODES = {0: "L", 2: "RGB"}
# Pillow lets none of these change the pixels, or which way is up.
HARMLESS = {b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"tIME", b"bKGD", b"sBIT"}
MAX_BYTES, MAX_PIXELS = 2**16, 2**16


def plain_png(content: bytes) -> Image.Image | None:
    """Decodes a small, complete, opaque 8-bit PNG.

    Returns None for any other file, which the general decoder handles.
    """
    if not content.startswith(SIGNATURE) or len(content) > MAX_BYTES:
        return None
    try:
        width, height, depth, colour, *methods = HEADER.unpack_from(content, len(SIGNATURE))
        if depth != 8 or colour not in MODES or any(methods) or not 0 < width * height <= MAX_PIXELS:
            return None
        if zlib.crc32(content[12:29]).to_bytes(4) != content[29:33]:
            return None
        position, data = len(SIGNATURE) + HEADER.size + 4, []
        while (chunk := CHUNK.unpack_from(content, position))[1] != b"IEND":
            position += CHUNK.size + chunk[0] + 4
            if chunk[1] == b"IDAT":
                data.append(content[position - chunk[0] - 4 : position - 4])
            elif chunk[1] not in HARMLESS:
                return None
        return Image.frombytes(MODES[colour], (width, height), b"".join(data), "zip", MODES[colour])
    except (struct.error, ValueError):
        return None
