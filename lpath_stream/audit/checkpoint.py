"""Adds files to an archive, and moves its offsets on, as one step.

The files are written under hidden names. Replacing the checkpoint, which lists them, is the commit; then
they are renamed into view. A start after a crash finishes the listed renames and deletes other drafts.
"""

import json
import uuid
from pathlib import Path

from lpath_stream.durable import sync_folder, write_durably
from lpath_stream.errors import LPathError

FORMAT_VERSION = 1
# Data set readers pass over names that start with an underscore or a dot.
CHECKPOINT = "_checkpoint.json"
DRAFTS = "_drafts"


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._drafts = folder / DRAFTS
        self._drafts.mkdir(exist_ok=True)
        self.offsets: dict[str, int] = {}
        if (folder / CHECKPOINT).exists():
            self._publish(self._load())
        self._delete_drafts()

    def commit(self, files: dict[str, bytes], offsets: dict[str, int]) -> None:
        """`files` are keyed by their path within the archive."""
        renames = {uuid.uuid4().hex: path for path in files}
        offsets = self.offsets | offsets
        state = {"format_version": FORMAT_VERSION, "offsets": offsets, "renames": renames}
        try:
            for draft, path in renames.items():
                write_durably(self._drafts / draft, files[path])
            write_durably(self._drafts / CHECKPOINT, json.dumps(state, indent=2).encode())
        except OSError as error:
            self._delete_drafts()  # they would keep a full disk full
            raise LPathError(
                f"The archive {str(self._folder)!r} can't be written: {error.strerror}. It is whole as far as it "
                "goes. Make room, and run this again."
            ) from error
        sync_folder(self._drafts)
        (self._drafts / CHECKPOINT).replace(self._folder / CHECKPOINT)
        sync_folder(self._folder)
        self.offsets = offsets
        self._publish(renames)

    def _delete_drafts(self) -> None:
        for draft in self._drafts.iterdir():
            draft.unlink()

    def _load(self) -> dict[str, str]:
        path = self._folder / CHECKPOINT
        try:
            state = json.loads(path.read_bytes())
            if state["format_version"] > FORMAT_VERSION:
                raise LPathError(f"{str(path)!r} was written by a newer release. Upgrade lpath-stream.")
            self.offsets = dict(state["offsets"])
            return dict(state["renames"])
        except (ValueError, KeyError, TypeError) as error:
            raise LPathError(
                f"{str(path)!r} is damaged, so where the archive ends is unknown. "
                "Restore the file, or archive into a new folder."
            ) from error

    def _publish(self, renames: dict[str, str]) -> None:
        for draft, path in renames.items():
            if (self._drafts / draft).exists():
                destination = self._folder / path
                destination.parent.mkdir(parents=True, exist_ok=True)
                (self._drafts / draft).replace(destination)
                for parent in Path(path).parents:
                    sync_folder(self._folder / parent)
