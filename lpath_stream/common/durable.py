"""File writes that survive a power cut."""

import os
from pathlib import Path

from lpath_stream.errors import UsageError


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Makes the folder's new and renamed entries durable. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_file_destination(path: Path) -> None:
    """Raises if the file has nowhere to go. Call it before the work whose result would be lost."""
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise UsageError(f"Can't write the file {str(path)!r}. Give --out a file name in a folder that exists.")
