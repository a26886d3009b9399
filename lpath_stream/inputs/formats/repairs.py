"""Repairs files that Pillow rejects although all their pixels are present, by removing what it objects to."""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from simplejpeg import decode_jpeg, decode_jpeg_header

from lpath_stream.inputs.limits import check_pixels

PNG_CHUNK = struct.Struct(">I4s")
PNG_START = 8
CHECKSUM_BYTES = 4
NEEDED_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT"}
MAX_PROFILE_BYTES = 2**26

JPEG_SEGMENT = re.compile(rb"\xff+([^\xff\xda])(..)", re.DOTALL)  # up to the first scan
JPEG_SCAN = re.compile(rb"\xff\xda\0(?:\x08\x01..|\x0a\x02....|\x0c\x03.{6}|\x0e\x04.{8})...", re.DOTALL)
METADATA_MARKERS = {*range(0xE0, 0xF0), 0xFE}
PROGRESSIVE_MARKER = 0xC2
# Adobe's segment says how the colours are coded.
NEEDED_SEGMENTS = re.compile(rb"Exif\0\0|Adobe.{7}|ICC_PROFILE\0..", re.DOTALL)
END_MARKER = b"\xff\xd9"


class Repair(NamedTuple):
    content: bytes
    profile: bytes | None = None


def repaired(content: bytes, format: str) -> Repair | None:
    """Returns the repaired file, or None if there is nothing to repair or pixels are missing."""
    if format not in ("PNG", "JPEG"):
        return None
    repair = _bare_png(content) if format == "PNG" else _bare_jpeg(content)
    return repair if repair and repair.content != content else None


def _bare_png(content: bytes) -> Repair:
    kept, profile = [content[:PNG_START]], None
    for name, chunk in _chunks(content):
        is_valid_exif = name == b"eXIf" and zlib.crc32(chunk[4:-CHECKSUM_BYTES]).to_bytes(4) == chunk[-CHECKSUM_BYTES:]
        if name in NEEDED_CHUNKS or is_valid_exif:
            kept.append(chunk)
        elif name == b"iCCP" and profile is None:  # Pillow takes none of over a megabyte, as scanners write them
            packed = chunk[PNG_CHUNK.size : -CHECKSUM_BYTES].partition(b"\0")[2][1:]
            profile = b""
            with suppress(zlib.error):
                profile = zlib.decompressobj().decompress(packed, MAX_PROFILE_BYTES)
    return Repair(b"".join(kept), profile)


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = PNG_START
    while start + PNG_CHUNK.size <= len(content):
        length, name = PNG_CHUNK.unpack_from(content, start)
        if not name.isalpha():
            return
        end = start + PNG_CHUNK.size + length + CHECKSUM_BYTES
        yield name, content[start:end]
        start = end


def _bare_jpeg(content: bytes) -> Repair | None:
    kept = [content[:2]]
    start = 2
    progressive_channels = b""
    while segment := JPEG_SEGMENT.match(content, start):
        marker = segment[1][0]
        start = segment.start(2) + int.from_bytes(segment[2])
        if marker not in METADATA_MARKERS or NEEDED_SEGMENTS.match(content, segment.end(), start):
            kept.append(content[segment.start() : start])
        if marker == PROGRESSIVE_MARKER:
            progressive_channels = content[segment.end() + 5 : segment.end() + 6]
    scans = content[start:]
    if END_MARKER in scans:
        return Repair(b"".join([*kept, scans]))
    if progressive_channels and _finished_coefficients(scans) < 64 * progressive_channels[0]:
        return None  # cut between two scans, which libjpeg doesn't notice
    ended = b"".join([*kept, scans, END_MARKER])
    return Repair(ended) if _has_every_block(ended) else None


def _finished_coefficients(scans: bytes) -> int:
    headers = ((header[4], *header[-3:]) for header in JPEG_SCAN.findall(scans))
    return sum(channels * (last - first + 1) for channels, first, last, bits in headers if bits & 0x0F == 0)


def _has_every_block(jpeg: bytes) -> bool:
    """Returns whether the JPEG is complete. Given an end marker, Pillow would paint missing blocks grey."""
    try:
        height, width, colours, _ = decode_jpeg_header(jpeg)
        check_pixels(width, height)
        decode_jpeg(jpeg, "CMYK" if colours in ("CMYK", "YCCK") else "GRAY", strict=True)
    except (ValueError, KeyError):
        return False
    return True
