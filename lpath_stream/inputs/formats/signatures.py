"""Identifies a file's format by its first bytes."""

import re

# Pillow reads many more, but some of those readers are little tested and one runs Ghostscript.
_SIGNATURES = {
    "DICOM": rb".{128}DICM",  # first, since those 128 bytes may be a TIFF's header
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P(?:[1-6fy]|0CMYK)\s+[#0-9]",
    "AVIF": rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,8}avi[fs])",
    "HEIC": rb"....ftyp(?:he[iv][cxms]|m[is]f1)",
}
_ANY = re.compile(b"|".join(b"(?P<%s>%s)" % (name.encode(), start) for name, start in _SIGNATURES.items()), re.DOTALL)
FORMAT_NAMES = ", ".join(sorted(_SIGNATURES, key=lambda name: name == "DICOM"))
SIGNATURE_BYTES = 132


def format_of(content: bytes) -> str | None:
    return match.lastgroup if (match := _ANY.match(content)) else None
