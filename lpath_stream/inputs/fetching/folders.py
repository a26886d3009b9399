"""Reads files under an allowed folder."""

import errno
import os
import stat
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lpath_stream.errors import ImageError, UsageError
from lpath_stream.inputs.fetching.download import CHUNK_BYTES, Download, forbidden, missing, not_allowed

NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.ENXIO)


class Folder:
    def __init__(self, prefix: str) -> None:
        self._path = _path_of(prefix).expanduser().absolute()

    def check(self) -> None:
        if not self._path.is_dir():
            raise UsageError(f"--fetch-from {str(self._path)!r} is no folder. Check the path, and that it is mounted.")

    def holds(self, address: str) -> bool:
        return self._resolved(address) is not None

    def read(self, address: str, download: Download) -> None:
        if (path := self._resolved(address)) is None:
            raise not_allowed("the file that it leads to", "send the file's own path")
        try:
            descriptor = _open_without_links(path)
        except PermissionError:
            raise forbidden("let the worker's user read it") from None
        except OSError as error:
            if error.errno in NO_SUCH_FILE and self._path.is_dir():  # without the folder, the store is down
                raise missing() from None
            raise
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise ImageError("fetch_failed", "it is a folder, a pipe or a device; send a file's path")
            if not status.st_size:  # its writer has only just opened it
                raise missing()
            download.expect(status.st_size)
            while chunk := os.read(descriptor, CHUNK_BYTES):
                download.write(chunk)
        finally:
            os.close(descriptor)

    def _resolved(self, address: str) -> Path | None:
        try:
            path = Path(os.path.realpath(_path_of(address)))
        except (ValueError, RecursionError):  # a NUL, or another host's file
            return None
        # At a loop of links, realpath gives up and leaves the rest as it is.
        return path if ".." not in path.parts and path.is_relative_to(os.path.realpath(self._path)) else None


def _path_of(address: str) -> Path:
    if not address.lower().startswith("file:"):
        if "://" in address:
            raise ValueError("it is no path")
        return Path(address)
    if (parts := urlsplit(address)).netloc not in ("", "localhost"):
        raise ValueError("it names another host")
    return Path(unquote(parts.path))


def _open_without_links(path: Path) -> int:
    """Opens a path one component at a time, so that a symlink added after the check is not followed.

    A pipe is opened without blocking.
    """
    as_folder = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
    descriptor = os.open(path.anchor, as_folder)
    for depth, name in enumerate(path.parts[1:], 2):
        flags = as_folder if depth < len(path.parts) else os.O_RDONLY | os.O_NONBLOCK
        parent = descriptor
        try:
            descriptor = os.open(name, flags | os.O_NOFOLLOW, dir_fd=parent)
        finally:
            os.close(parent)
    return descriptor
