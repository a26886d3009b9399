"""Reads each format with its library."""

import io
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import IO, Protocol

from PIL import Image, UnidentifiedImageError

from lpath_stream.errors import ImageError
from lpath_stream.inputs.formats.fast_paths import plain_jpeg, plain_png
from lpath_stream.inputs.formats.needs import EVERYTHING, Needs
from lpath_stream.inputs.formats.pictures import (
    FURTHER_PAGES_KEY,
    PROFILE_KEY,
    Samples,
    Stored,
    orientation_of,
    stored_in,
    translate_codec_errors,
)
from lpath_stream.inputs.formats.repairs import repaired
from lpath_stream.inputs.formats.signatures import FORMAT_NAMES, format_of
from lpath_stream.inputs.limits import check_pixels

# A JPEG may hold further pictures too, but they are previews, gain maps and depth maps.
PAGED_FORMATS = ("TIFF", "GIF", "PNG", "WEBP", "AVIF", "HEIC", "DICOM")


class Pages(Protocol):
    def __len__(self) -> int: ...

    def read(self, index: int) -> Stored: ...


def first_picture(content: bytes, needs: Needs = EVERYTHING) -> Stored:
    """Decodes a file's first picture. A large JPEG may be downscaled as far as `needs` allows."""
    if picture := plain_png(content) or plain_jpeg(content, needs):
        return picture
    format = format_of(content) or _rare_format(content)
    try:
        return _first_picture(content, format, needs)
    except ImageError as error:
        if error.code != "corrupt_image" or (repair := repaired(content, format)) is None:
            raise
    stored = _first_picture(repair.content, format, needs)
    if repair.profile:
        stored.info[PROFILE_KEY] = repair.profile
    return stored


def open_pages(file: IO[bytes], format: str) -> AbstractContextManager[Pages]:
    if format == "TIFF":
        from lpath_stream.inputs.formats.tiff import open_tiff

        return open_tiff(file)
    return nullcontext(_open_dicom(file) if format == "DICOM" else _Frames(file, format))


def _first_picture(content: bytes, format: str, needs: Needs) -> Stored:
    with translate_codec_errors():
        if format == "JPEG":
            return _jpeg(content, needs)
        with open_pages(io.BytesIO(content), format) as pages:
            count, stored = len(pages), pages.read(0)
    if count > 1:
        stored.info[FURTHER_PAGES_KEY] = count - 1
    return stored


def _jpeg(content: bytes, needs: Needs) -> Stored:
    image = Image.open(io.BytesIO(content), formats=["JPEG"])
    check_pixels(*image.size)  # before it is reduced: a progressive one takes its full size in memory
    if (reduction := needs.reduction(image.size)) > 1:
        image.draft(None, (image.width // reduction, image.height // reduction))
    return stored_in(image, copy=False)


class _Frames:
    def __init__(self, file: IO[bytes], format: str) -> None:
        if format == "WEBP":  # Pillow allocates two canvases as it opens one
            check_pixels(*_webp_size(file))
        image = _open_heic(file) if format == "HEIC" else Image.open(file, formats=[format])
        check_pixels(*image.size)
        self._image = image
        self._file = file
        self._count = 1
        self._first = image.tell()  # a HEIC's main picture need not be its first
        with suppress(Exception):  # a GIF is counted by reading on, and its first frame may be whole
            self._count = getattr(image, "n_frames", 1)
        raw_modes = [str(tile.args) for tile in getattr(image, "tile", ())] if format == "PNG" else []
        self._has_deep_colour = self._count == 1 and any(mode.endswith(("B;16B", "A;16B")) for mode in raw_modes)

    def __len__(self) -> int:
        return self._count

    def read(self, index: int) -> Stored:
        if self._has_deep_colour:
            return self._deep_colour()
        if self._count > 1:
            self._image.seek((self._first + index) % self._count)
            check_pixels(*self._image.size)
        return stored_in(self._image, copy=self._count > 1)

    def _deep_colour(self) -> Samples:
        """Decodes a 16-bit colour PNG with imagecodecs, because Pillow keeps only the high byte."""
        from imagecodecs import png_decode

        self._file.seek(0)
        values = png_decode(self._file.read())
        info = {PROFILE_KEY: profile} if (profile := self._image.info.get(PROFILE_KEY)) else {}
        return Samples(values, info, orientation=orientation_of(self._image))


def _webp_size(file: IO[bytes]) -> tuple[int, int]:
    file.seek(0)
    header = file.read(30)
    if header[12:16] == b"VP8X":
        return int.from_bytes(header[24:27], "little") + 1, int.from_bytes(header[27:], "little") + 1
    if header[12:16] == b"VP8L":
        sides = int.from_bytes(header[21:25], "little")
        return (sides & 0x3FFF) + 1, (sides >> 14 & 0x3FFF) + 1
    return int.from_bytes(header[26:28], "little") & 0x3FFF, int.from_bytes(header[28:], "little") & 0x3FFF


def _open_heic(file: IO[bytes]) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError as error:
        raise ImageError(
            "not_an_image", "it is HEIC, which needs an extra: pip install '.[heic]' in a clone of lpath-stream"
        ) from error
    return HeifImageFile(file)  # type: ignore[no-untyped-call]


def _open_dicom(file: IO[bytes]) -> Pages:
    try:
        from lpath_stream.inputs.formats.dicom import DicomFrames
    except ImportError as error:
        raise ImageError(
            "not_an_image", "it is DICOM, which needs an extra: pip install '.[dicom]' in a clone of lpath-stream"
        ) from error
    return DicomFrames(file)


def _rare_format(content: bytes) -> str:
    """Lets Pillow recognise BMP and PPM, whose signatures are so short that ours are stricter than its own."""
    if not content:
        raise ImageError("empty", "there are no bytes; look at the step that wrote it")
    with translate_codec_errors(), suppress(UnidentifiedImageError):
        return str(Image.open(io.BytesIO(content), formats=["BMP", "PPM"]).format)
    if content.startswith(b"%PDF-"):
        raise ImageError("not_an_image", "it is PDF, which can't be read; convert each of its pictures to PNG")
    hint = ", or set --message-format if it is Avro or Protobuf" if content.startswith(b"\0") else ""
    raise ImageError(
        "not_an_image",
        f"the {len(content):,} bytes are not {FORMAT_NAMES} or .npy; convert it to one of these{hint}",
    )
