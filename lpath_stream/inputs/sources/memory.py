"""Reads in-memory images: lists, arrays, tensors, columns, and torchvision or Hugging Face data sets."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lpath_stream.errors import ImageError, UsageError
from lpath_stream.inputs.arrays import is_stack
from lpath_stream.inputs.sources.cells import images_in, is_row
from lpath_stream.inputs.sources.files import read_file
from lpath_stream.inputs.sources.items import File, Item, NamedSource, ReadOptions
from lpath_stream.inputs.sources.pages import pictures_in


def read_memory(source: Any, options: ReadOptions) -> Iterator[Item]:
    return (item for index, cell in enumerate(_cells(source)) for item in _items(str(index), cell, options))


def is_held(source: Any) -> bool:
    """Returns whether the source keeps its images in memory, instead of loading them on demand."""
    if isinstance(source, list | tuple):
        return not any(isinstance(cell, str | os.PathLike) for cell in source)
    return hasattr(source, "shape") and hasattr(source, "dtype")


def can_be_read_again(source: Any) -> bool:
    is_indexed = hasattr(source, "__len__") and hasattr(source, "__getitem__")
    return is_indexed or isinstance(source, str | os.PathLike | NamedSource)


def _cells(source: Any) -> Iterable[Any]:
    if isinstance(source, io.IOBase):  # an open file is iterable, but by lines
        source = source.read()
    if isinstance(source, bytes | bytearray | memoryview | Image.Image):
        return [source]
    if hasattr(source, "to_pylist"):  # a column of Arrow's
        return list(source.to_pylist())
    if hasattr(source, "columns"):
        raise UsageError("A table is no source of images. Give its column of paths or bytes, such as table['path'].")
    if isinstance(source, Mapping) and any(_is_hugging_face(split) for split in source.values()):
        raise UsageError(
            f"This data set has the splits {list(source)}. Give one, such as data[{next(iter(source))!r}]."
        )
    if isinstance(source, Mapping) and is_row(source):
        return [source]
    if _is_hugging_face(source) and hasattr(source, "__len__"):
        return _by_index(source)
    if hasattr(source, "shape") and len(source.shape) != 1 and not is_stack(tuple(source.shape)):
        return [source]
    if isinstance(source, np.ndarray) and source.ndim == 1 and source.dtype.kind in "iu":  # as from `cv2.imencode`
        return [source]
    if isinstance(source, Iterable):
        return source
    if hasattr(source, "__getitem__"):  # PyTorch's data sets
        return _by_index(source) if hasattr(source, "__len__") else iter(source)
    raise UsageError(f"A {type(source).__name__} is no source of images. Give a path, an image, or several.")


def _is_hugging_face(source: Any) -> bool:
    return hasattr(source, "column_names")


def _by_index(data_set: Any) -> Iterator[Any]:
    """Yields a data set's rows by index, so that one that fails to decode doesn't end the iteration."""
    for index in range(len(data_set)):
        try:
            yield data_set[index]
        except (OSError, SyntaxError) as error:  # Pillow's, for a missing or damaged file
            yield ImageError("unreadable_file", f"the data set can't read it ({error}); fix or drop that row")


def _items(name: str, cell: Any, options: ReadOptions) -> Iterator[Item]:
    if isinstance(cell, Item):
        yield cell
        return
    images = images_in(cell)
    for index, image in enumerate(images):
        if isinstance(image, str | os.PathLike):
            yield from read_file(File.at(Path(image))._replace(id=str(os.fspath(image))), options)
        else:
            start = f"{name}/{index}" if len(images) > 1 else name
            yield from (Item(start + place, content) for place, content in pictures_in(image))
