"""File access to an archive in a folder or under an S3 prefix. Paths within an archive have forward slashes."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pyarrow import fs

from lpath_stream.common.durable import sync_folder, write_durably
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.inputs.fetching.buckets import s3_files

S3 = "s3://"
LOCK = "_lock"


def open_store(place: str | Path) -> "Store":
    if not str(place).startswith(S3):
        return LocalStore(Path(place))
    root = str(place).removeprefix(S3).rstrip("/")
    if not root or "@" in root or "?" in root:
        raise UsageError("Give S3 as s3://BUCKET/PREFIX. Credentials, region and endpoint come from AWS_ variables.")
    return Store(s3_files(root.partition("/")[0]), root, f"{S3}{root}")


class Store:
    """Accesses an object store, where a file appears whole or not at all.

    It looks for files by listing. With rights to one prefix, S3 forbids a HEAD of that prefix or of a missing key.
    """

    def __init__(self, files: Any, root: str, name: str) -> None:
        self._files, self._root, self.name = files, root, name
        self._lock_token = uuid.uuid4().hex.encode()

    def is_file(self, path: str = "") -> bool:
        if not path:  # the user has named one file of a log, or else a prefix
            return self._root.endswith(".parquet") and self._type_of("") == fs.FileType.File
        return any(info.is_file and info.path == self._full(path) for info in self._list(path.rpartition("/")[0]))

    def exists(self, path: str = "") -> bool:
        return self.is_file(path) or bool(self._list(path))

    def sizes(self, folder: str = "") -> dict[str, int]:
        """Returns the size of each file in and below a folder, sorted by path."""
        found = self._list(folder, recursive=True)
        return dict(sorted((info.path[len(self._root) + 1 :], info.size) for info in found if info.is_file))

    def open(self, path: str) -> Any:
        return self._files.open_input_file(self._full(path))

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return bytes(file.read())

    def write(self, path: str, content: bytes) -> None:
        with self._files.open_output_stream(self._full(path), compression=None) as file:
            file.write(content)

    def move(self, path: str, destination: str) -> None:
        self._files.move(self._full(path), self._full(destination))

    def delete(self, path: str) -> None:
        self._files.delete_file(self._full(path))

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Claims the archive.

        S3 has no locks, so a later writer takes over, and the earlier one stops at its next commit.
        """
        self.write(LOCK, self._lock_token)
        yield

    def check_still_exclusive(self) -> None:
        if self.read(LOCK) != self._lock_token:
            raise LPathError(f"Another `archive` has taken over {self.name!r}. Run only one.")

    def _list(self, folder: str, recursive: bool = False) -> Any:
        return self._files.get_file_info(fs.FileSelector(self._full(folder), allow_not_found=True, recursive=recursive))

    def _type_of(self, path: str) -> Any:
        return self._files.get_file_info(self._full(path)).type

    def _full(self, path: str) -> str:
        return f"{self._root}/{path}" if path else self._root


class LocalStore(Store):
    def __init__(self, folder: Path) -> None:
        super().__init__(fs.LocalFileSystem(), folder.resolve().as_posix(), str(folder))
        self._folder = folder

    def is_file(self, path: str = "") -> bool:
        return bool(self._type_of(path) == fs.FileType.File)

    def exists(self, path: str = "") -> bool:
        return bool(self._type_of(path) != fs.FileType.NotFound)

    def write(self, path: str, content: bytes) -> None:
        (file := self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        write_durably(file, content)
        sync_folder(file.parent)

    def move(self, path: str, destination: str) -> None:
        (self._folder / destination).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / path).replace(self._folder / destination)
        for parent in Path(destination).parents:
            sync_folder(self._folder / parent)

    def delete(self, path: str) -> None:
        super().delete(path)
        if "date=" in path:
            with suppress(OSError):  # it holds other files
                (self._folder / path).parent.rmdir()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._folder / LOCK, timeout=0).acquire()
        except Timeout:
            raise LPathError(f"Another `archive` or `erase` is writing to {self.name!r}. Stop it first.") from None
        with lock:
            yield

    def check_still_exclusive(self) -> None:
        """Does nothing, since a file lock can't be taken over."""
