"""Reads TIFF files of any layout and sample type."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from lpath_stream.errors import ImageError
from lpath_stream.inputs.arrays import check_dtype
from lpath_stream.inputs.formats.pictures import FURTHER_BANDS_KEY, PROFILE_KEY, Samples, Stored, stored_in
from lpath_stream.inputs.limits import check_pixels, check_samples

PLAIN_COLOURS = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


@contextmanager
def open_tiff(file: IO[bytes]) -> Iterator["TiffPages"]:
    # Microscopes' metadata may name further files, which tifffile would open.
    with TiffFile(file, name="image.tif", is_ome=False, is_scanimage=False) as tiff:
        yield TiffPages(tiff, file)


class TiffPages:
    """Reads a TIFF's pages, skipping the overviews and masks that pyramidal and cloud-optimised files add."""

    def __init__(self, tiff: TiffFile, file: IO[bytes]) -> None:
        self._tiff, self._file = tiff, file
        pages = (page.keyframe for page in tiff.pages)
        if "DNGVersion" in tiff.pages.first.tags or (tiff.pages.first.is_reduced and tiff.pages.first.subifds):
            raise ImageError(
                "not_an_image", "it is a camera's raw file, with only a thumbnail in view; export it as JPEG or TIFF"
            )
        self._places = [at for at, page in enumerate(pages) if page and not (page.is_reduced or page.is_mask)] or [0]

    def __len__(self) -> int:
        """Counts the pages. ImageJ stores a stack of over 4 GB as one page, with the count in its metadata."""
        declared = int((self._tiff.imagej_metadata or {}).get("images", 1))
        return (max(len(self._places), declared) if self._is_bare_stack else len(self._places)) // self._channels

    def read(self, index: int) -> Stored:
        if self._channels == 1:
            return self._page(index)
        first, *others = (self._page(index * self._channels + channel) for channel in range(self._channels))
        assert isinstance(first, Samples)
        return replace(first, values=np.dstack([cast(Samples, page).values for page in (first, *others)]))

    @cached_property
    def _channels(self) -> int:
        """ImageJ stores each channel of a colour picture as a grey page."""
        about, page = self._tiff.imagej_metadata or {}, self._tiff.pages.first
        is_grey = page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel == 1 and page.bitspersample >= 8
        is_whole = self._is_bare_stack or len(self._places) % 3 == 0
        return 3 if is_grey and is_whole and (about.get("channels"), about.get("mode")) == (3, "composite") else 1

    def _page(self, index: int) -> Stored:
        page = self._tiff.pages[self._places[0 if self._is_bare_stack else index]].aspage()
        check_pixels(page.imagewidth, page.imagelength)
        check_pixels(page.tilewidth, page.tilelength)
        if page.photometric not in PLAIN_COLOURS or page.bitspersample < 8 or page.compression == COMPRESSION.OJPEG:
            # tifffile would hand over palette indices, inks or chroma as they are. Pillow makes them colours.
            self._pillow_image.seek(self._places[index])
            return stored_in(self._pillow_image, copy=True)
        return _samples(page, self._values(page, index))

    @cached_property
    def _is_bare_stack(self) -> bool:
        page = self._tiff.pages.first
        is_followed = page.is_final and page.dataoffsets[0] + 2 * page.nbytes <= self._tiff.filehandle.size
        return len(self._places) == 1 and page.is_imagej and is_followed

    @cached_property
    def _pillow_image(self) -> Image.Image:
        return Image.open(self._file, formats=["TIFF"])

    def _values(self, page: TiffPage, index: int) -> NDArray[Any]:
        """Returns a page's samples as (H, W, bands)."""
        if page.dtype is None or page.imagedepth > 1 or not page.size:
            raise ImageError("corrupt_image", "it is empty, a volume or of a rare kind; save each picture as a page")
        check_dtype(page.dtype)
        check_samples(max(page.size, math.prod(page.chunks)) * page.dtype.itemsize)
        ends = (start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > self._tiff.filehandle.size:  # some codecs would fill in what is missing
            raise EOFError("it ends before its last pixel")
        if self._is_bare_stack:
            self._tiff.filehandle.seek(page.dataoffsets[0] + index * page.nbytes)
            values = self._tiff.filehandle.read_array(self._tiff.byteorder + page.dtype.char, page.size)
        else:
            values = _decompressed(page)
        planes, _, height, width, _ = page.shaped
        return np.moveaxis(values.reshape(planes, height, width, -1), 0, 2).reshape(height, width, -1)


def _decompressed(page: TiffPage) -> NDArray[Any]:
    try:
        return page.asarray(maxworkers=1)
    except Exception as error:
        if "imagecodecs" in str(error) or isinstance(error, ImportError):
            import_module("imagecodecs")  # tifffile reports its lack as it would damage
        raise


def _samples(page: TiffPage, values: NDArray[Any]) -> Samples:
    bands = values.shape[2]
    extras = page.extrasamples
    if not extras and bands == 4 and page.photometric == PHOTOMETRIC.RGB and page.bitspersample == 8:
        extras = (EXTRASAMPLE.UNASSALPHA,)  # some writers leave the tag out
    alphas = {bands - len(extras) + at: kind for at, kind in enumerate(extras) if kind in ALPHAS}
    others = [band for band in range(bands) if band not in alphas]
    colours = others[: 3 if len(others) >= 3 else 1]
    alpha = list(alphas)[:1]
    info: dict[str, Any] = {PROFILE_KEY: page.iccprofile} if page.iccprofile else {}
    if others != colours:
        info[FURTHER_BANDS_KEY] = len(others) - len(colours)
    values = values if colours + alpha == list(range(bands)) else values[..., colours + alpha]
    orientation = page.tags.valueof("Orientation")
    return Samples(
        _without_gaps(values, page.nodata) if "GDAL_NODATA" in page.tags and values.dtype != np.uint8 else values,
        info,
        depth=page.bitspersample if 8 < page.bitspersample < 16 else None,
        orientation=orientation if isinstance(orientation, int) else 1,
        zero_is_white=page.photometric == PHOTOMETRIC.MINISWHITE,
        is_premultiplied=bool(alpha) and alphas[alpha[0]] == EXTRASAMPLE.ASSOCALPHA,
    )


def _without_gaps(values: NDArray[Any], no_data: float) -> NDArray[Any]:
    """Replaces no-data values, such as -9999, 65535 or NaN, with the lowest valid value. They would set the levels."""
    gaps = np.isnan(values) | (values == no_data)
    return np.where(gaps, values.dtype.type(0) if gaps.all() else values[~gaps].min(), values)
