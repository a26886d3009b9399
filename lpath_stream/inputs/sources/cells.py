"""Finds the image in an element of a list, a row of a data set or a cell of a table."""

import io
import os
from collections.abc import Mapping
from typing import Any

from PIL import Image

from lpath_stream.errors import ImageError
from lpath_stream.inputs.arrays import CHANNEL_COUNTS, as_array
from lpath_stream.inputs.formats.pictures import Samples
from lpath_stream.inputs.sources.items import Content

IMAGE_COLUMN = "image"
SPARK_FIELDS = {"height", "width", "nChannels", "data"}
READY = (bytes, bytearray, memoryview, str, os.PathLike, Image.Image, Samples, ImageError)


def images_in(cell: Any) -> list[Content]:
    """Returns the cell's image, or several if it is a list of files or pictures."""
    if isinstance(cell, Mapping):
        return _in_record(cell)
    if isinstance(cell, io.IOBase):
        return images_in(cell.getvalue() if isinstance(cell, io.BytesIO) else cell.read())
    if isinstance(cell, READY):
        return [cell]
    if isinstance(cell, list | tuple) and cell and not _are_parts_of_one_image(cell):
        return images_in(cell[0]) if _is_labelled(cell) else [image for part in cell for image in images_in(part)]
    try:
        if (array := as_array(cell)).ndim:
            return [array]
    except ImageError as error:
        return [error]
    return [
        ImageError("empty", f"it is {cell!r}, and no path, bytes, picture or array; fill that cell or drop its row")
    ]


def is_row(record: Mapping[Any, Any]) -> bool:
    """Returns whether the mapping is one row or one batch of a data set."""
    return IMAGE_COLUMN in record or sum(map(_looks_like_an_image, record.values())) == 1


def _is_labelled(parts: list[Any] | tuple[Any, ...]) -> bool:
    """Returns whether the parts are an image and its label or mask.

    A data set gives those as a tuple, and a `DataLoader` gives their batches as a list.
    """
    is_batch = len(getattr(parts[0], "shape", ())) == 4
    are_images = all(part is None or isinstance(part, READY) or _looks_like_an_image(part) for part in parts)
    return isinstance(parts, tuple) or is_batch or not are_images


def _are_parts_of_one_image(parts: list[Any] | tuple[Any, ...]) -> bool:
    """Returns whether the parts are the rows or channels of one image."""
    if parts[0] is None or isinstance(parts[0], (*READY, Mapping)):
        return False
    if (shape := getattr(parts[0], "shape", None)) is None or len(shape) < 2:
        return True
    is_uniform = all(getattr(part, "shape", None) == shape for part in parts)
    return is_uniform and len(shape) == 2 and (len(parts) in CHANNEL_COUNTS or shape[1] in CHANNEL_COUNTS)


def _in_record(record: Mapping[Any, Any]) -> list[Content]:
    if IMAGE_COLUMN in record and not record.get("bytes"):
        return images_in(record[IMAGE_COLUMN])
    if record.keys() >= SPARK_FIELDS:
        return [_from_spark(record)]
    if record.get("bytes"):  # Hugging Face's struct
        return images_in(record["bytes"])
    found = [value for value in record.values() if _looks_like_an_image(value)]
    if len(found) == 1 or (not found and record.keys() & {"bytes", "path"}):
        return images_in(found[0] if found else record.get("path"))
    message = f"can't tell which of {list(record)[:10]} holds the image; name it 'image', or give just that column"
    return [ImageError("empty", message)]


def _looks_like_an_image(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and _looks_like_an_image(value[0])
    if isinstance(value, Mapping):
        return value.keys() >= {"bytes", "path"} or value.keys() >= SPARK_FIELDS
    return isinstance(value, Image.Image | bytes) or len(getattr(value, "shape", ())) > 1


def _from_spark(record: Mapping[str, Any]) -> Content:
    """Reads Spark's image struct, whose pixels are in OpenCV's order.

    Spark writes sizes of -1 for a file that it couldn't decode.
    """
    height, width, channels = (record[name] or 0 for name in ("height", "width", "nChannels"))
    data = record["data"] or b""
    if channels not in CHANNEL_COUNTS or min(height, width) < 1 or len(data) != height * width * channels:
        return ImageError("corrupt_image", f"Spark stored no 8-bit pixels for {record.get('origin')!r}; drop its row")
    mode, order = {1: ("L", "L"), 3: ("RGB", "BGR"), 4: ("RGBA", "BGRA")}[channels]
    return Image.frombytes(mode, (width, height), bytes(data), "raw", order)
