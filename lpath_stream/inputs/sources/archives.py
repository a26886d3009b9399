"""Reads the files in a zip or a tar, such as a WebDataset shard. Nothing is extracted under its own name."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from functools import cache, partial
from pathlib import PurePosixPath
from typing import IO, cast

from lpath_stream.inputs.sources.items import File, ReadOptions, is_hidden

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
MOST_BYTES_IN_MEMORY = 2**26


def members_of(archive: File, options: ReadOptions) -> Iterator[File]:
    """Yields an archive's files. Each can be opened only until the next is requested."""
    with archive.open() as stream:
        yield from (_in_zip if archive.is_named(".zip") else _in_tar)(archive.id, stream, options)


def _in_zip(archive: str, stream: IO[bytes], options: ReadOptions) -> Iterator[File]:
    with zipfile.ZipFile(stream) as files:
        for entry in sorted(files.infolist(), key=lambda entry: _key(entry.filename, options)):
            if not entry.filename.endswith("/") and _is_visible(entry.filename):
                yield File(_id(archive, entry.filename), partial(files.open, entry), size=entry.file_size)


def _in_tar(archive: str, stream: IO[bytes], options: ReadOptions) -> Iterator[File]:
    with tarfile.open(fileobj=stream) as files:
        if files.fileobj is stream:
            yield from _sorted_by_name(archive, files, options)
        elif not options.in_any_order:  # each step back in a compressed stream would start it anew
            with tempfile.TemporaryFile(prefix="lpath-stream-") as plain:
                files.fileobj.seek(0)
                shutil.copyfileobj(cast(IO[bytes], files.fileobj), plain)
                plain.seek(0)
                yield from _in_tar(archive, plain, options)
        else:
            yield from _as_stored(archive, files)


def _sorted_by_name(archive: str, files: tarfile.TarFile, options: ReadOptions) -> Iterator[File]:
    entries: list[tarfile.TarInfo] = []
    try:
        entries.extend(_entries(files))
    except tarfile.TarError:  # the files before the damage are whole
        yield from _by_name(archive, files, entries, options)
        raise
    yield from _by_name(archive, files, entries, options)


def _by_name(
    archive: str, files: tarfile.TarFile, entries: Iterable[tarfile.TarInfo], options: ReadOptions
) -> Iterator[File]:
    for entry in sorted(entries, key=lambda entry: _key(entry.name, options)):
        yield File(_id(archive, entry.name), partial(_open, files, entry), size=entry.size)


def _as_stored(archive: str, files: tarfile.TarFile) -> Iterator[File]:
    for entry in _entries(files):
        with ExitStack() as held:
            copy = cache(partial(_copy, files, entry, held))
            yield File(_id(archive, entry.name), partial(_rewound, copy), size=entry.size)


def _entries(files: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    yield from (
        entry for entry in files if (entry.isfile() or entry.islnk() or entry.issym()) and _is_visible(entry.name)
    )
    files.fileobj.seek(files.offset)
    if files.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile just stops at a bad header
        raise tarfile.ReadError("it is damaged or cut short, and may have held more")


def _open(files: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    try:
        if file := files.extractfile(entry):
            return file
    except (KeyError, RecursionError):
        pass
    raise tarfile.ReadError("it is a link to no file in the archive")


def _copy(files: tarfile.TarFile, entry: tarfile.TarInfo, held: ExitStack) -> IO[bytes]:
    copy = held.enter_context(tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY, prefix="lpath-stream-"))  # noqa: SIM115
    shutil.copyfileobj(_open(files, entry), copy)
    return copy


def _rewound(copy: Callable[[], IO[bytes]]) -> nullcontext[IO[bytes]]:
    copy().seek(0)
    return nullcontext(copy())


def _id(archive: str, name: str) -> str:
    return f"{archive}#{PurePosixPath(name)}"


def _key(name: str, options: ReadOptions) -> list[tuple[str, str]]:
    return [options.key(part) for part in PurePosixPath(name).parts]


def _is_visible(name: str) -> bool:
    return not any(map(is_hidden, PurePosixPath(name).parts))
