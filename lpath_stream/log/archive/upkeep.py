"""Records an archive's gaps, acknowledges them, and expires its old days."""

from datetime import UTC, datetime, timedelta
from typing import Any

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import now_ms
from lpath_stream.errors import UsageError
from lpath_stream.log.archive.checkpoint import Checkpoint
from lpath_stream.log.archive.notes import ERASED, Gap, Note, Reach, furthest, is_expired
from lpath_stream.log.archive.stores import Store
from lpath_stream.log.days import day_at, day_in, day_text
from lpath_stream.log.schema import DATA_SETS, EVIDENCE, FEATURES, ORDER, DataSet
from lpath_stream.log.signing import SigningKey

log = get_logger(__name__)


class Upkeep:
    def __init__(self, store: Store, checkpoint: Checkpoint, key: SigningKey | None) -> None:
        self._store, self._checkpoint, self._key, self.ledger = store, checkpoint, key, checkpoint.ledger

    def note_gap(self, partition: str, lost: range) -> None:
        """The next commit stores it."""
        self.ledger.gaps.append(Gap(partition, lost.start, lost.stop - 1, now_ms(), self._reach_of(FEATURES, ORDER)))

    def acknowledge(self, reason: str) -> int:
        """Signs for the gaps that this key has not yet signed for, and counts them."""
        assert self._key
        own = [note for note in self.ledger.of_kind("acknowledgement") if note.is_signed_by([self._key.public])]
        if gaps := self.ledger.open_gaps(own):
            until = self._reach_of(*DATA_SETS)
            after = {stream: min(gap.after.get(stream, -1) for gap in gaps) for stream in until}
            names = [gap.name for gap in gaps]
            self.ledger.notes.append(
                Note.made("acknowledgement", self._key, gaps=names, reason=reason, after=after, until=until)
            )
            self._checkpoint.commit({}, {})
        return len(gaps)

    def check_expiry(self) -> None:
        if not self._key and any(note.signature for note in self.ledger.notes):
            raise UsageError("This archive is signed, so --keep needs --signing-key, or replay would see tampering.")

    def expire(self, keep: timedelta) -> int:
        """Deletes the days that ended longer ago, and counts their records. The note comes first, so a kill is safe."""
        checkpoint, earlier = self._checkpoint, self.ledger.only("expiry")
        before = day_text(max(0, day_at(datetime.now(UTC) - keep)))
        folders = [folder for folder in checkpoint.rows if is_expired(day_in(folder) or "", before)]
        records = sum(checkpoint.rows.pop(folder) for folder in folders)
        if folders or (earlier and self._key and earlier.key_id != self._key.id.hex()):
            so_far: dict[str, Any] = earlier.content if earlier else {"before": "", "reach": {}, "records": 0}
            reach = furthest([so_far["reach"], *(checkpoint.reach.pop(folder, {}) for folder in folders)])
            content = {"before": max(before, so_far["before"]), "reach": reach, "records": so_far["records"] + records}
            self.ledger.replace(Note.made("expiry", self._key, **content))
            checkpoint.commit({}, {})
            log.info("Expired old days", before=before, records=records)
        for folder in (*DATA_SETS, EVIDENCE, ERASED):
            for path in self._store.sizes(folder):
                if is_expired(day_in(path) or "", before):
                    self._store.delete(path)
        return records

    def _reach_of(self, *data_sets: DataSet) -> Reach:
        expiry = self.ledger.only("expiry")
        own = (reach for folder, reach in self._checkpoint.reach.items() if folder.partition("/")[0] in data_sets)
        return furthest([*own, expiry.content["reach"] if expiry else {}])
