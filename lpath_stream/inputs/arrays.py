"""Interprets NumPy arrays as images: finds the channel axis, and recognises arrays that hold encoded files."""

import io
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.errors import ImageError
from lpath_stream.inputs.formats.signatures import SIGNATURE_BYTES, format_of
from lpath_stream.inputs.limits import check_pixels

NPY_MAGIC = b"\x93NUMPY"
CHANNEL_COUNTS = (1, 3, 4)
BYTES_KINDS = "SV"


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
    if header.dtype.kind not in BYTES_KINDS or header.dtype.names:
        check_dtype(header.dtype)
    return header


def array_from_npy(content: bytes) -> NDArray[Any]:
    """Returns a view of the bytes, so that a header with a false shape allocates nothing."""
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
    """Returns whether the first axis counts images."""
    if len(shape) == 3:
        return shape[2] not in CHANNEL_COUNTS and shape[0] != 3
    return len(shape) == 4


def as_array(image: Any) -> NDArray[Any]:
    try:
        if hasattr(image, "detach"):  # a tensor may have gradients, lie on a GPU, or be of a type that NumPy lacks
            image = image.detach().cpu()
            image = image.float() if image.is_floating_point() and image.element_size() < 4 else image
        return np.asarray(image)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ImageError("bad_array", f"it makes no array ({error}); give a path, bytes, picture or array") from error


def files_in(array: NDArray[Any]) -> list[bytes]:
    """Returns the encoded files that an array holds instead of pixels: one, as from `cv2.imencode`, or one a row."""
    if array.dtype.kind in BYTES_KINDS:  # by NumPy's own indexing, a file would lose the zeros at its end
        array = np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, array.itemsize)
    array = array.squeeze()
    if array.dtype.kind not in "iu" or not array.size or array.ndim not in (1, 2):
        return []
    rows = array if array.ndim == 2 else array[None]
    if not all(format_of(row[:SIGNATURE_BYTES].astype(np.uint8).tobytes()) for row in rows[:2]):
        return []
    return [row.astype(np.uint8).tobytes() for row in rows]


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "buif":
        raise ImageError("bad_array", f"an array of {dtype} is no image; use uint8, uint16 or float")


def channels_last(array: NDArray[Any]) -> NDArray[Any]:
    """Returns the image as (H, W, C), even if it is grey."""
    check_dtype(array.dtype)
    shape = array.shape
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 3 and array.shape[2] not in CHANNEL_COUNTS:
        array = np.moveaxis(array, 0, 2)
    if array.ndim == 2:
        array = array[..., None]
    if not (array.size and array.ndim == 3 and array.shape[2] in CHANNEL_COUNTS):
        raise ImageError(
            "bad_array",
            f"an array of shape {shape} is not one image; use HxW, HxWxC or CxHxW with 1, 3 or 4 channels",
        )
    check_pixels(array.shape[1], array.shape[0])
    return array
