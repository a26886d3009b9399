"""Adds files to an archive, and moves its offsets on, as one step.

The files are written under hidden names. Replacing the checkpoint, which lists them, is the commit; then
they are renamed into view. A start after a crash finishes the listed renames and deletes other drafts.
"""

import json
import uuid
from collections import Counter
from contextlib import suppress
from typing import Any

from lpath_stream.common.machine import now_ms
from lpath_stream.errors import LPathError, NewerReleaseError
from lpath_stream.log.archive.notes import Gap, Ledger, Note, Reach, furthest, reach_of
from lpath_stream.log.archive.stores import Store
from lpath_stream.log.signing import SigningKey

FORMAT_VERSION = 2  # 1 has no gaps and no notes, which a release that knows only that would drop
# Data set readers pass over names that start with an underscore or a dot.
CHECKPOINT = "_checkpoint.json"
DRAFTS = "_drafts"


class Checkpoint:
    def __init__(self, store: Store, key: SigningKey | None = None) -> None:
        """With a `key`, each commit signs how far the archive reaches."""
        self._store, self._key = store, key
        self.offsets: dict[str, int] = {}
        self.rows: Counter[str] = Counter()  # by folder; replay checks the files against it
        self.reach: dict[str, Reach] = {}  # by folder
        self.ledger = Ledger()
        self.field_types: dict[str, str] = {}  # the first that each of the user's fields had
        self.untyped: dict[str, list[str]] = {}  # by file, the fields that had no type yet
        self._renames: dict[str, str] = {}
        if store.is_file(CHECKPOINT):
            self._load()

    @property
    def drafts(self) -> dict[str, str]:
        """Returns where each file of the last commit lay before it was renamed into view, as it still may."""
        return {path: f"{DRAFTS}/{draft}" for draft, path in self._renames.items()}

    @property
    def lacks_signature(self) -> bool:
        """Tells whether a commit would sign something that the key has not signed yet."""
        note = self.ledger.only("reach")
        return bool(self._key and not (note and note.key_id == self._key.id.hex() and note.content == self._signed()))

    def note(self, folder: str, rows: int, highest_offsets: Reach) -> None:
        """Records the rows that the next commit will add to a folder."""
        self.rows[folder] += rows
        self.reach[folder] = furthest([self.reach.get(folder, {}), highest_offsets])

    def recover(self) -> None:
        """Finishes the last commit's renames, and deletes any other drafts."""
        self._publish(self._renames)
        self._delete_drafts()

    def commit(self, files: dict[str, bytes], offsets: dict[str, int]) -> None:
        """Stores files and offsets atomically. The files are keyed by path, and replace what is there."""
        renames = {uuid.uuid4().hex: path for path in files}
        offsets = self.offsets | offsets
        if self.lacks_signature:
            self.ledger.replace(Note.made("reach", self._key, **self._signed()))
        optional = {
            "field_types": self.field_types,
            "untyped": self.untyped,
            "gaps": [gap._asdict() for gap in self.ledger.gaps],
            "notes": [note._asdict() for note in self.ledger.notes],
        }
        state = {
            "format_version": FORMAT_VERSION if self.ledger != Ledger() else 1,
            "offsets": offsets,
            "rows": self.rows,
            "reach": self.reach,
            "renames": renames,
            **{name: value for name, value in optional.items() if value},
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

    def _signed(self) -> dict[str, Any]:
        """`since` shows if a signature was ever taken away, which would let the next one cover a loss."""
        note, gaps = self.ledger.only("reach"), [gap._asdict() for gap in self.ledger.gaps]
        since = note.content["since"] if note and self._key and note.key_id == self._key.id.hex() else now_ms()
        return {"since": since, "rows": dict(self.rows), "reach": self.reach, "gaps": gaps}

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
            self.rows = Counter(reach_of(state["rows"]))
            self.reach = {folder: reach_of(reach) for folder, reach in dict(state["reach"]).items()}
            self.field_types, self.untyped = dict(state.get("field_types", {})), dict(state.get("untyped", {}))
            self.ledger = Ledger([*map(Gap.parse, state.get("gaps", ()))], [*map(Note.parse, state.get("notes", ()))])
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            raise LPathError(
                f"{path!r} is damaged, so where the archive ends is unknown. "
                "Restore the file, or archive into a new folder."
            ) from error
        if note := self.ledger.only("reach"):
            self._hold_to(note, path)

    def _hold_to(self, note: Note, path: str) -> None:
        """What was signed stands, whatever the rest of the file says. A changed note must not be signed again."""
        if self._key and note.key_id == self._key.id.hex() and not note.is_signed_by([self._key.public]):
            raise LPathError(f"{path!r} was changed after it was signed. Restore it, or archive into a new folder.")
        self.rows |= Counter(note.content["rows"])
        for folder, reach in note.content["reach"].items():
            self.reach[folder] = furthest([self.reach.get(folder, {}), reach])
        self.ledger.gaps += [gap for gap in map(Gap.parse, note.content["gaps"]) if gap not in self.ledger.gaps]

    def _publish(self, renames: dict[str, str]) -> None:
        for draft, path in renames.items():
            if self._store.is_file(f"{DRAFTS}/{draft}"):
                self._store.move(f"{DRAFTS}/{draft}", path)
