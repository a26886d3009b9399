"""Encodes an image as a record's value, from which the worker gets the same pixels as `score` would."""

import os
from pathlib import Path

from PIL import Image

from lpath_stream.errors import ImageError
from lpath_stream.inputs.arrays import as_array, check_dtype, npy_from_array
from lpath_stream.inputs.decode import load, read_file
from lpath_stream.inputs.formats.encoding import encoded
from lpath_stream.inputs.formats.pictures import Samples
from lpath_stream.inputs.sources.reading import Item


def message_of(item: Item, limit: int) -> bytes:
    image = item.image()
    if isinstance(image, str | os.PathLike):
        content = read_file(Path(image))
    elif isinstance(image, bytes | bytearray | memoryview):
        content = bytes(image)
    elif isinstance(image, Image.Image | Samples):
        content = encoded(load(image))
    else:
        check_dtype((array := as_array(image)).dtype)
        content = npy_from_array(array)
    if len(content) > limit:
        raise ImageError(
            "too_large",
            f"it has {len(content):,} bytes and the topic takes {limit:,}; raise the topic's max.message.bytes",
        )
    return content
