"""Reads a SOURCE as a stream of named images in a fixed order."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from lpath_stream.errors import UsageError
from lpath_stream.inputs.decode import ImageLike
from lpath_stream.inputs.fetching.addresses import is_remote, shown
from lpath_stream.inputs.sources.files import read_path
from lpath_stream.inputs.sources.items import Item, NamedSource, ReadOptions
from lpath_stream.inputs.sources.memory import read_memory
from lpath_stream.inputs.sources.remote import read_remote
from lpath_stream.inputs.sources.settings import EVERY, is_camera, is_topic

__all__ = ["Item", "Source", "name_of", "read_source"]


class DataSet(Protocol):
    def __getitem__(self, index: int, /) -> Any: ...


Source: TypeAlias = ImageLike | Iterable[Any] | DataSet


def read_source(source: Source, every: float | None = None, in_any_order: bool = False) -> Iterator[Item]:
    """Returns a lazy iterator over the source's images, in order of name. A wrong path raises at once.

    `every` is the seconds between the frames to take from a video.
    """
    options = ReadOptions(in_any_order, None if every is None else EVERY.checked(every, "The setting every"))
    if not isinstance(source, str | os.PathLike):
        return read_memory(source, options)
    if is_camera(source):  # its address may hold a password
        raise UsageError("A live camera is a SOURCE for `send` only. Record a clip of it, and give that file.")
    if is_topic(source):
        raise UsageError("A topic is a SOURCE for `fit` and `send` only. To score it, use `lpath-stream run`.")
    if is_remote(source):
        return read_remote(str(source), options)
    if not (path := Path(source)).exists():
        raise UsageError(f"There is no file or folder {str(path)!r}. Check the path.")
    return read_path(path, options)


def name_of(source: Source) -> str | None:
    """Returns what to call a source, or None for images in memory."""
    if isinstance(source, NamedSource):
        return source.name
    if not isinstance(source, str | os.PathLike):
        return None
    path = os.fspath(source)
    return shown(path) if is_remote(path) else path
