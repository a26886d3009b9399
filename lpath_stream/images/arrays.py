"""NumPy arrays as images: which axis holds the channels, and which value is white."""

import io
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.errors import ImageError
from lpath_stream.images.depth import DEPTH_KEY, depth_of
from lpath_stream.images.limits import check_pixels

NPY_MAGIC = b"\x93NUMPY"
CHANNEL_COUNTS = (1, 3, 4)
ROUNDING_SLACK = 1e-3
# Fractions that peak between 1 and this are likelier normalised data than a nearly black 0-255 frame.
LEAST_BYTE_RANGE_PEAK = 16


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]


def read_npy_header(file: IO[bytes]) -> ArrayHeader:
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            header = ArrayHeader(*np.lib.format.read_array_header_1_0(file))
        else:
            header = ArrayHeader(*np.lib.format.read_array_header_2_0(file))
    except Exception as error:  # NumPy passes on whatever Python's tokenizer raises
        raise ImageError("bad_array", f"the .npy header is damaged ({error}); save it again") from error
    _check_dtype(header.dtype)
    return header


def array_from_npy(content: bytes) -> NDArray[Any]:
    """A view of the bytes, so that a header that lies about its shape allocates nothing."""
    file = io.BytesIO(content)
    shape, fortran_order, dtype = read_npy_header(file)
    try:
        values = np.frombuffer(content, dtype, offset=file.tell())
        return values.reshape(shape, order="F" if fortran_order else "C")
    except (ValueError, TypeError, OverflowError) as error:
        raise ImageError("bad_array", f"the .npy data doesn't fill its shape {shape}; send it whole") from error


def npy_from_array(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def is_stack(shape: tuple[int, ...]) -> bool:
    """Whether the first axis counts images."""
    if len(shape) == 3:
        return shape[2] not in CHANNEL_COUNTS and shape[0] != 3
    return len(shape) == 4


def image_from_array(array: NDArray[Any], least_depth: int | None = None) -> Image.Image:
    _check_dtype(array.dtype)
    array = _channels_last(array)
    check_pixels(array.shape[1], array.shape[0])
    if array.dtype == np.uint8:
        return Image.fromarray(np.ascontiguousarray(array))
    if (array.dtype.kind, array.dtype.itemsize) != ("u", 2):
        return _scaled(array, _white_level(array))
    depth = depth_of(array, least_depth)
    picture = _scaled(array, 2**depth - 1)
    picture.info[DEPTH_KEY] = depth
    return picture


def _check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "buif":
        raise ImageError("bad_array", f"an array of {dtype} is no image; use uint8, uint16 or float")


def _channels_last(array: NDArray[Any]) -> NDArray[Any]:
    shape = array.shape
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 3 and array.shape[2] not in CHANNEL_COUNTS:
        array = np.moveaxis(array, 0, 2)
    if array.size and array.ndim == 2:
        return array
    if array.size and array.ndim == 3 and array.shape[2] in CHANNEL_COUNTS:
        return array[..., 0] if array.shape[2] == 1 else array
    raise ImageError(
        "bad_array",
        f"an array of shape {shape} is not one image; use HxW, HxWxC or CxHxW with 1, 3 or 4 channels",
    )


def _scaled(array: NDArray[Any], white: int) -> Image.Image:
    values = array.astype(np.float32, order="C")
    values *= np.float32(255 / white)  # in place, as a large photo takes a gigabyte
    return Image.fromarray(np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8))


def _white_level(array: NDArray[Any]) -> int:
    if array.dtype.kind == "b":
        return 1
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ImageError("bad_array", "some pixels are NaN or infinite; look at the step that computed them")
    if low >= -ROUNDING_SLACK and high <= 255 + ROUNDING_SLACK:
        if array.dtype.kind == "f" and high <= 1 + ROUNDING_SLACK:
            return 1
        if high >= LEAST_BYTE_RANGE_PEAK or (array == np.rint(array)).all():
            return 255
    raise ImageError(
        "ambiguous_range",
        f"{array.dtype} pixels from {low:g} to {high:g} don't tell which value is white; "
        "scale them to 0-1 or 0-255, or use uint16",
    )
