"""Records an archive's gaps, acknowledges them, and expires its old days."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import now_ms
from lpath_stream.errors import UsageError
from lpath_stream.log.archive.checkpoint import Checkpoint
from lpath_stream.log.archive.notes import ERASED, Gap, Note, Reach, furthest, is_expired
from lpath_stream.log.archive.stores import Store
from lpath_stream.log.days import day_at, day_in, day_text
from lpath_stream.log.schema import DATA_SETS, EVIDENCE, FEATURES, ORDER, DataSet
from lpath_stream.log.seals import SIGNED, Seal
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

    def expire(self, keep: timedelta) -> int:
        """Deletes the days that ended longer ago, and counts their records. The note comes first, so a kill is safe."""
        checkpoint, earlier, key = self._checkpoint, self.ledger.only("expiry"), self._key
        before = day_text(max(0, day_at(datetime.now(UTC) - keep)))
        folders = [folder for folder in checkpoint.rows if is_expired(day_in(folder) or "", before)]
        if not key and (any(note.signature for note in self.ledger.notes) or any(map(self._is_signed, folders))):
            raise UsageError("This log is signed, so --keep needs --signing-key, or replay would see tampering.")
        so_far: dict[str, Any] = earlier.content if earlier else {"before": "", "reach": {}, "records": 0}
        is_foreign = bool(
            earlier and key and not earlier.is_signed_by([key.public])
        )  # its day must not be signed unseen
        records = sum(checkpoint.rows.pop(folder) for folder in folders)
        if folders or (is_foreign and so_far["before"] <= before):
            reach = furthest([so_far["reach"], *(checkpoint.reach.pop(folder, {}) for folder in folders)])
            day = before if is_foreign else max(before, so_far["before"])
            self.ledger.replace(Note.made("expiry", key, before=day, reach=reach, records=so_far["records"] + records))
            checkpoint.commit({}, {})
            log.info("Expired old days", before=before, records=records)
        for folder in (*DATA_SETS, EVIDENCE, ERASED):
            for path in self._store.sizes(folder):
                if is_expired(day_in(path) or "", before):
                    self._store.delete(path)
        return records

    def _is_signed(self, folder: str) -> bool:
        for path in self._store.sizes(folder):
            with suppress(pa.ArrowException, OSError, KeyError), self._store.open(path) as file:
                seals = pq.ParquetFile(file).read(["seal"])["seal"].drop_null().unique().to_pylist()
                if any(seal and seal.flags & SIGNED for seal in map(Seal.parse, seals)):
                    return True
        return False

    def _reach_of(self, *data_sets: DataSet) -> Reach:
        expiry = self.ledger.only("expiry")
        own = (reach for folder, reach in self._checkpoint.reach.items() if folder.partition("/")[0] in data_sets)
        return furthest([*own, expiry.content["reach"] if expiry else {}])
