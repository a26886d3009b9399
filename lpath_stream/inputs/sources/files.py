"""Reads the images in a file, a folder or an archive."""

import logging
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, UsageError
from lpath_stream.inputs.formats.signatures import FORMAT_NAMES, SIGNATURE_BYTES, format_of
from lpath_stream.inputs.limits import MAX_BYTES, check_bytes
from lpath_stream.inputs.sources.archives import ARCHIVE_SUFFIXES, members_of
from lpath_stream.inputs.sources.items import File, Item, ReadOptions, Rows, is_hidden, unreadable
from lpath_stream.inputs.sources.pages import pictures_in
from lpath_stream.inputs.sources.stacks import holds_idx_images, read_idx, read_npy, read_npz
from lpath_stream.inputs.sources.tables import TABLE_SUFFIXES, read_table

log = get_logger(__name__)

Reader: TypeAlias = Callable[[File, ReadOptions], Rows]

# Formats that we can't read are here too: those files should be named as failures, not skipped.
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".heic", ".heif", ".jp2", ".jxl", ".dcm"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mjpeg", ".mjpg"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".flv", ".wmv", ".h264", ".h265", ".hevc"),
)
NEEDS_PYAV = "needs an extra: pip install '.[video]' in a clone of lpath-stream"
# zipfile raises RuntimeError for a header that asks for a password or for a version that it lacks.
DAMAGED_FILE_ERRORS = (
    *(OSError, EOFError, ValueError, RuntimeError, struct.error, zlib.error, lzma.LZMAError),
    *(zipfile.BadZipFile, tarfile.TarError, pa.ArrowException),
)


def read_path(path: Path, options: ReadOptions) -> Iterator[Item]:
    if path.is_dir():
        return _read_folder(path, options)
    if (file := File.at(path)).is_named(VIDEO_SUFFIXES) and not has_pyav():
        raise UsageError(f"Reading the video {str(path)!r} {NEEDS_PYAV}.")
    return read_file(file, options)


def read_file(file: File, options: ReadOptions) -> Iterator[Item]:
    """Reads a file that was named explicitly, so it yields at least one item whatever it holds."""
    return _at_least_one(file, _items(file, _reader_for(file) or _read_image, options))


def read_found(file: File, options: ReadOptions) -> Iterator[Item] | None:
    """Reads a file that was found in a folder or an archive. Returns None if its type holds no images."""
    if (reader := _reader_for(file)) is None:
        return None
    items = _items(file, reader, options)
    return items if reader is _read_archive else _at_least_one(file, items)  # an archive may be of anything


def has_pyav() -> bool:
    return find_spec("av") is not None


def _read_folder(folder: Path, options: ReadOptions) -> Iterator[Item]:
    found = False
    for item in _read_each(_walk(folder, options, visited=set()), options):
        found = True
        yield item
    if not found:
        raise UsageError(
            f"There are no images in {str(folder)!r}. Give a folder with {FORMAT_NAMES}, video, "
            ".npy, .npz, IDX, Parquet, Arrow, zip or tar files."
        )


def _walk(folder: Path, options: ReadOptions, visited: set[Path]) -> Iterator[File | Item]:
    """Yields every visible file, and a failed item for each folder that can't be listed."""
    if folder.resolve() in visited:  # a link loop
        return
    visited.add(folder.resolve())
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: options.key(entry.name))
    except OSError as error:
        yield Item(str(folder), unreadable(error))
        return
    for entry in entries:
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry, options, visited)
        else:
            yield File.at(entry)


def _read_each(files: Iterable[File | Item], options: ReadOptions, level: int = logging.INFO) -> Iterator[Item]:
    skipped, example = 0, None
    for file in files:
        if isinstance(file, Item):
            yield file
        elif (items := read_found(file, options)) is None:
            skipped = skipped + 1
            example = example or file.id
        else:
            yield from items
    if skipped:
        log.log(level, "Skipped files that are not images", count=skipped, example=example)


def _reader_for(file: File) -> Reader | None:
    by_suffix: dict[str | tuple[str, ...], Reader] = {
        IMAGE_SUFFIXES: _read_image,
        VIDEO_SUFFIXES: _read_video,
        ARCHIVE_SUFFIXES: _read_archive,
        TABLE_SUFFIXES: read_table,
        ".npy": read_npy,
        ".npz": read_npz,
    }
    if reader := next((reader for suffixes, reader in by_suffix.items() if file.is_named(suffixes)), None):
        return reader
    if file.path and not file.path.is_file():  # a pipe can be read only once
        return None
    try:
        with file.open() as stream:
            is_image = format_of(stream.read(SIGNATURE_BYTES))
        if is_image:
            return _read_image
        return read_idx if holds_idx_images(file) else None
    except DAMAGED_FILE_ERRORS:
        return None


def _items(file: File, reader: Reader, options: ReadOptions) -> Iterator[Item]:
    try:
        for place, content in reader(file, options):
            yield Item(file.id + place, content)
    except ImageError as error:
        yield Item(file.id, error)
    except DAMAGED_FILE_ERRORS as error:
        yield Item(file.id, unreadable(error))


def _at_least_one(file: File, items: Iterator[Item]) -> Iterator[Item]:
    advice = "; store them as one stack, of shape (N, H, W, C)" if file.is_named((".npy", ".npz")) else ""
    yield next(items, None) or Item(file.id, ImageError("empty", f"it holds no images{advice}"))
    yield from items


def _read_image(file: File, options: ReadOptions) -> Rows:
    if file.path:
        return pictures_in(file.path)
    check_bytes(file.size)
    with file.open() as stream:
        return pictures_in(stream.read(file.size or MAX_BYTES + 1))  # a link has no size


def _read_archive(archive: File, options: ReadOptions) -> Rows:
    if archive.path is None:
        raise ImageError("unreadable_file", "it is an archive within an archive; unpack the outer one")
    # Each shard of a WebDataset has its labels, which aren't worth a line each.
    items = _read_each(members_of(archive, options), options, logging.DEBUG)
    return ((item.id.removeprefix(archive.id), item.content) for item in items)


def _read_video(file: File, options: ReadOptions) -> Rows:
    if not has_pyav():
        raise ImageError("unreadable_file", f"it is a video, which {NEEDS_PYAV}")
    from lpath_stream.inputs.sources.videos import read_video

    return read_video(file, options)
