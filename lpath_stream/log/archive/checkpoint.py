"""Adds files to an archive, and moves its offsets on, as one step.

The files are written under hidden names. Replacing the checkpoint, which lists them, is the commit; then
they are renamed into view. A start after a crash finishes the listed renames and deletes other drafts.
"""

import json
import uuid
from collections import Counter
from contextlib import suppress

from lpath_stream.errors import LPathError, NewerReleaseError
from lpath_stream.log.archive.stores import Store

FORMAT_VERSION = 1
# Data set readers pass over names that start with an underscore or a dot.
CHECKPOINT = "_checkpoint.json"
DRAFTS = "_drafts"


class Checkpoint:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.offsets: dict[str, int] = {}
        self.rows: Counter[str] = Counter()  # by folder; replay checks the files against it
        self.reach: dict[str, dict[str, int]] = {}  # by folder, each stream's highest offset
        self.field_types: dict[str, str] = {}  # the first that each of the user's fields had
        self.untyped: dict[str, list[str]] = {}  # by file, the fields that had no type yet
        self._renames: dict[str, str] = {}
        if store.is_file(CHECKPOINT):
            self._load()

    def unpublished_folders(self) -> set[str]:
        """Returns the folders for which a committed file has not yet been renamed into view."""
        return {
            path.rpartition("/")[0] for draft, path in self._renames.items() if self._store.is_file(f"{DRAFTS}/{draft}")
        }

    def note(self, folder: str, rows: int, highest_offsets: dict[str, int]) -> None:
        """Records the rows that the next commit will add to a folder."""
        self.rows[folder] += rows
        reach = self.reach.setdefault(folder, {})
        reach |= {stream: max(offset, reach.get(stream, offset)) for stream, offset in highest_offsets.items()}

    def recover(self) -> None:
        """Finishes the last commit's renames, and deletes any other drafts."""
        self._publish(self._renames)
        self._delete_drafts()

    def commit(self, files: dict[str, bytes], offsets: dict[str, int]) -> None:
        """Stores files and offsets atomically. The files are keyed by path, and replace what is there."""
        renames = {uuid.uuid4().hex: path for path in files}
        offsets = self.offsets | offsets
        state = {
            "format_version": FORMAT_VERSION,
            "offsets": offsets,
            "rows": self.rows,
            "reach": self.reach,
            "renames": renames,
            **({"field_types": self.field_types} if self.field_types else {}),
            **({"untyped": self.untyped} if self.untyped else {}),
        }
        checkpoint_draft = f"{DRAFTS}/{uuid.uuid4().hex}"
        try:
            for draft, path in renames.items():
                self._store.write(f"{DRAFTS}/{draft}", files[path])
            self._store.write(checkpoint_draft, json.dumps(state, indent=2).encode())
        except OSError as error:
            with suppress(OSError):  # they would keep a full disk full
                self._delete_drafts()
            raise LPathError(
                f"The archive {self._store.name!r} can't be written: {error.strerror or error}. It is whole as far "
                "as it goes. Make room, or fix the permissions, and run this again."
            ) from error
        self._store.check_still_exclusive()
        self._store.move(checkpoint_draft, CHECKPOINT)
        self.offsets = offsets
        self._publish(renames)

    def _delete_drafts(self) -> None:
        self._store.check_still_exclusive()
        for draft in self._store.sizes(DRAFTS):
            self._store.delete(draft)

    def _load(self) -> None:
        path = f"{self._store.name}/{CHECKPOINT}"
        try:
            state = json.loads(self._store.read(CHECKPOINT))
            if state["format_version"] > FORMAT_VERSION:
                raise NewerReleaseError(f"the format {state['format_version']}", repr(path))
            self.offsets, self._renames = dict(state["offsets"]), dict(state["renames"])
            self.reach, self.field_types = dict(state["reach"]), dict(state.get("field_types", {}))
            self.untyped = dict(state.get("untyped", {}))
            self.rows = Counter({folder: int(count) for folder, count in dict(state["rows"]).items()})
        except (ValueError, KeyError, TypeError) as error:
            raise LPathError(
                f"{path!r} is damaged, so where the archive ends is unknown. "
                "Restore the file, or archive into a new folder."
            ) from error

    def _publish(self, renames: dict[str, str]) -> None:
        for draft, path in renames.items():
            if self._store.is_file(f"{DRAFTS}/{draft}"):
                self._store.move(f"{DRAFTS}/{draft}", path)
