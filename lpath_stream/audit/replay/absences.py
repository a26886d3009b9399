"""Knows which records may be absent from a log with good reason: expired, or lost in a gap that was acknowledged."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lpath_stream.audit.replay.findings import Findings, keep_example
from lpath_stream.log.archive.notes import Ledger, Note, Reach, furthest
from lpath_stream.log.days import day_in
from lpath_stream.log.messages import StreamId, time_text
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.signing import PublicKey


class Absences:
    def __init__(self, keys: Sequence[PublicKey], selection: Selection, found: Findings) -> None:
        self._keys, self._selection, self._found = keys, selection, found
        self._ledger, self._pruned = Ledger(), Reach()
        self._lost: dict[str, list[tuple[int, int]]] = defaultdict(list)  # by stream: between which offsets

    def take(self, ledger: Ledger) -> None:
        """A note that is not authentic is still followed, since its own failure says all there is to say."""
        found, self._ledger = self._found, ledger
        acknowledgements = [note for note in ledger.of_kind("acknowledgement") if self._is_authentic(note)]
        found.gaps = [str(gap) for gap in ledger.open_gaps(acknowledgements)]
        for note in acknowledgements:
            content = note.content
            found.acknowledged.append(
                {"gaps": len(content["gaps"]), "reason": content["reason"], "at": time_text(note.at)}
            )
            for stream, until in content["until"].items():
                self._lost[stream].append((content["after"].get(stream, -1), until))
        for note in ledger.of_kind("erasure"):
            found.erased += note.content["records"]
            found.erased_at = max(found.erased_at or "", time_text(note.at) or "")
            if any(
                self._selection.may_touch(day := day_in(path)) and not ledger.has_expired(day)
                for path in note.content["files"]
            ):
                self._require(note, "An erasure")
        if expiry := ledger.only("expiry"):
            found.expired, found.expired_before = expiry.content["records"], expiry.content["before"]
            self.prune(expiry.content["reach"])
            if not self._selection.since or self._selection.since.date().isoformat() < expiry.content["before"]:
                self._require(expiry, "The expiry of old days")
        if (reach := ledger.only("reach")) and self._require(reach, "The archive's reach") and self._keys:
            found.reach_signed_since, found.reach_signed_at = time_text(reach.content["since"]), time_text(reach.at)
        found.lacks_signed_reach = bool(self._keys and not reach)

    def prune(self, reach: Reach) -> None:
        self._pruned = furthest([self._pruned, reach])

    def pruned_up_to(self, stream: StreamId) -> int:
        """Clocks differ, so a deleted day takes some records from among the next."""
        return self._pruned.get(stream.name, -2)

    def is_day_gone(self, day: str) -> bool:
        return self._selection.is_before(day) or self._ledger.has_expired(day)

    def may_be_lost(
        self, stream: StreamId, firsts: NDArray[np.int64] | int, lasts: NDArray[np.int64] | int
    ) -> NDArray[np.bool_]:
        """Tells whether each span of offsets touches an acknowledged gap. Signed counts guard what is left."""
        found = np.zeros(np.shape(firsts), bool)
        for after, until in self._lost.get(stream.name, ()):
            found |= (np.asarray(lasts) > after) & (np.asarray(firsts) <= until)
        return found

    def _is_authentic(self, note: Note) -> bool:
        return not self._keys or note.is_signed_by(self._keys)

    def _require(self, note: Note, what: str) -> bool:
        if not (is_authentic := self._is_authentic(note)):
            self._found.tampered += 1
            signer = f"names the key {note.key_id}, but" if note.key_id else "was made without a key, and"
            keep_example(self._found.tampered_examples, {"id": what, "fault": f"{signer} no given key has signed it"})
        return is_authentic
