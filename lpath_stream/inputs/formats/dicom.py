"""Reads DICOM with pydicom, as a viewer first shows it. It is imported only when there is such a file."""

from typing import IO, Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi_lut
from pydicom.pixels.utils import pixel_array

from lpath_stream.errors import ImageError
from lpath_stream.inputs.formats.pictures import Samples
from lpath_stream.inputs.limits import check_pixels


class DicomFrames:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._header = cast(BinaryIO, file), dcmread(file, stop_before_pixels=True)
        if "Rows" not in self._header:
            raise ImageError("empty", "it is DICOM without a picture, such as a report; leave it out")
        check_pixels(self._header.Columns, self._header.Rows)

    def __len__(self) -> int:
        return int(self._header.get("NumberOfFrames") or 1)

    def read(self, index: int) -> Samples:
        header, syntax = self._header, self._header.file_meta.TransferSyntaxUID
        if not get_decoder(syntax).is_available:
            raise ImageError("not_an_image", f"it is DICOM in {syntax.name}; pip install 'pylibjpeg[all]' reads that")
        self._file.seek(0)
        values = pixel_array(dcmread(self._file) if syntax.is_deflated else self._file, index=index)
        if header.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, header)
            return Samples(values, depth=8 * values.itemsize)
        if values.ndim == 3:
            return Samples(values, depth=header.BitsStored)
        is_inverted = header.PhotometricInterpretation == "MONOCHROME1"
        return Samples(_grey(values, header)[..., None], zero_is_white=is_inverted)


def _grey(values: NDArray[Any], header: Dataset) -> NDArray[np.uint8]:
    """Applies the file's scale and window, and spreads what its stored bits can give over black to white."""
    if header.BitsStored > 16:
        raise ImageError("ambiguous_range", "it is DICOM of over 16 bits, which holds measurements; convert it")
    every = np.arange(2**header.BitsStored)
    lowest = -len(every) // 2 if header.PixelRepresentation else 0
    shown = apply_modality_lut(every + lowest, header)
    shown = apply_voi_lut(shown.astype(np.int64) if "VOILUTSequence" in header else shown, header)
    table = np.rint(255.0 * (shown - shown.min()) / (np.ptp(shown) or 1)).astype(np.uint8)
    return np.asarray(table.take(values.astype(np.int32) - lowest, mode="clip"))
