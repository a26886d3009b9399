"""Defines the types that the readers of every kind of SOURCE share."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from lpath_stream.errors import ImageError
from lpath_stream.inputs.decode import ImageLike

SYSTEM_FOLDERS = ("@eaDir", "#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "$RECYCLE.BIN", "__MACOSX")

Content: TypeAlias = ImageLike | ImageError
# Each image with its place in what holds it, such as "#12". The place is empty where that is one image.
Rows: TypeAlias = Iterator[tuple[str, Content]]


@dataclass(frozen=True)
class Item:
    id: str
    content: Content
    key: bytes | None = None  # of the record that it came from

    def image(self) -> ImageLike:
        if isinstance(self.content, ImageError):
            raise self.content
        return self.content


@dataclass(frozen=True)
class NamedSource:
    """Wraps images that a higher package reads, such as a topic's.

    Like a folder, it has a name and can be read again.
    """

    name: str
    read: Callable[[], Iterator[Item]]

    def __iter__(self) -> Iterator[Item]:
        return self.read()


def is_hidden(name: str) -> bool:
    """Tells a file or a folder in which a system keeps its own things, such as a NAS's thumbnails or its bin."""
    return (name.startswith(".") and name != "..") or name in SYSTEM_FOLDERS


class File(NamedTuple):
    """A file on disk, which has a `path`, or in an archive, which has a `size`."""

    id: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    path: Path | None = None
    size: int = 0

    @classmethod
    def at(cls, path: Path) -> "File":
        return cls(str(path), lambda: path.open("rb"), path)

    def is_named(self, suffixes: str | tuple[str, ...]) -> bool:
        return self.id.lower().endswith(suffixes)


def natural_key(name: str) -> str:
    """Sorts frame2 before frame10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


class ReadOptions(NamedTuple):
    in_any_order: bool = False  # then a compressed archive need not be unpacked first
    every: float | None = None  # seconds between the frames to take from a video

    def key(self, name: str) -> tuple[str, str]:
        return natural_key(name), name


def unreadable(error: Exception) -> ImageError:
    return ImageError("unreadable_file", f"it can't be read ({error}); check that it is whole and permitted")
