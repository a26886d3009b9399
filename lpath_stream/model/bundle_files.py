"""Reads a bundle's folder and verifies its checksums, and writes one atomically."""

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path

from lpath_stream.common.durable import sync_folder, write_durably
from lpath_stream.errors import BundleError, UsageError
from lpath_stream.model.migrations import check_format

MANIFEST = "manifest.json"
# These decide every verdict, and make up the model id. The fit report holds the time and a path.
MODEL_FILES = ("model.json", "network.safetensors", "scoring.safetensors")
FILES = (*MODEL_FILES, "probes.safetensors", "fit.json")


def model_id(files: dict[str, bytes]) -> str:
    return _checksum("".join(_checksum(files[name]) for name in MODEL_FILES).encode())[:16]


def is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / MODEL_FILES[0]).is_file()


def file_stamps(folder: Path) -> list[object]:
    """Returns stamps that change when any file does, so that a bundle that was half copied is tried again."""
    try:
        found = [(folder / name).stat() for name in (MANIFEST, *FILES)]
    except OSError:
        return []
    return [(status.st_ino, status.st_size, status.st_ctime_ns) for status in found]


def check_destination(folder: Path, overwrite: bool) -> None:
    """Raises unless a bundle can be written there. `fit` calls it first, so that a wrong path wastes no training."""
    if folder.is_dir() and not any(folder.iterdir()):
        pass
    elif is_bundle(folder) and {path.name for path in folder.glob("[!.]*")} <= {MANIFEST, *FILES}:
        if not overwrite:
            raise UsageError(
                f"There is a bundle at {str(folder)!r}, and replay needs it for the logs that it wrote. "
                "Choose another folder, or replace it with --overwrite (overwrite=True in Python)."
            )
    elif folder.exists():
        raise UsageError(f"{str(folder)!r} exists and holds something other than a bundle. Choose a new folder.")
    parent = next(path for path in folder.resolve().parents if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise UsageError(f"Can't write a bundle under {str(parent)!r}. Choose a folder that you may write to.")
    if os.path.ismount(folder) or folder.resolve() == Path.cwd():
        raise UsageError(
            f"A bundle is renamed into place, which would break {str(folder)!r} as a mount point or the "
            f"working folder. Choose a folder inside it, such as {str(folder / 'bundle')!r}."
        )


def write_files(folder: Path, files: dict[str, bytes], overwrite: bool, format_version: int = 1) -> None:
    check_destination(folder, overwrite)
    folder = folder.resolve()
    manifest = {
        "format_version": format_version,
        "model_id": model_id(files),
        "sha256": {name: _checksum(content) for name, content in files.items()},
    }
    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.new")
    replaced = draft.with_suffix(".old")
    draft.mkdir(parents=True)
    try:
        for name, content in {**files, MANIFEST: json.dumps(manifest, indent=2).encode()}.items():
            write_durably(draft / name, content)
        sync_folder(draft)
        if folder.exists():
            folder.rename(replaced)
        draft.rename(folder)
        sync_folder(folder.parent)
    finally:
        if replaced.exists() and not folder.exists():
            replaced.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(replaced, ignore_errors=True)


def read_files(folder: Path) -> dict[str, bytes]:
    if not any((folder / name).is_file() for name in (MANIFEST, *FILES)):
        raise UsageError(f"There is no bundle at {str(folder)!r}. Give the folder that `fit --out` wrote.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        check_format(manifest["format_version"])
        files = {name: (folder / name).read_bytes() for name in FILES}
        for name, content in files.items():
            if _checksum(content) != manifest["sha256"][name]:
                raise damaged(folder, f"{name} doesn't match its checksum")
        if manifest["model_id"] != model_id(files):
            raise damaged(folder, "its model id doesn't match its content")
    except FileNotFoundError as error:
        raise damaged(folder, f"{Path(error.filename).name} is missing") from error
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(folder, f"{MANIFEST} can't be read") from error
    return files


def damaged(folder: Path, cause: str) -> BundleError:
    return BundleError(f"The bundle {str(folder)!r} is damaged: {cause}. Copy it again, or fit it again.")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
