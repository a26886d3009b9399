"""Rewrites an archive's files without the erased records."""

import hashlib
import json
import uuid
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lpath_stream.audit.erasure.subjects import Subjects
from lpath_stream.errors import LPathError
from lpath_stream.log.archive.checkpoint import Checkpoint
from lpath_stream.log.archive.notes import ERASED, Note
from lpath_stream.log.archive.stores import Store
from lpath_stream.log.archive.writer import as_parquet
from lpath_stream.log.days import day_in
from lpath_stream.log.labels import LABELS, ImageKey, decode_labels, file_for
from lpath_stream.log.messages import to_json
from lpath_stream.log.schema import DEAD_LETTERS, EVIDENCE, FEATURES, INCIDENTS, SNAPSHOT, DataSet
from lpath_stream.log.segments import SegmentError
from lpath_stream.log.signing import SigningKey
from lpath_stream.log.tombstones import tombstones_of

BYTES_A_COMMIT = 128 * 2**20
# The others are found by the feature rows, so those go last, and a run that was killed can be repeated.
IN_ORDER: tuple[DataSet, ...] = (EVIDENCE, INCIDENTS, DEAD_LETTERS, FEATURES)


class Rewriter:
    """Each commit replaces some files, and adds their tombstones and the note that signs for those."""

    def __init__(self, store: Store, subjects: Subjects, checkpoint: Checkpoint | None, key: SigningKey | None) -> None:
        """Without a `checkpoint` it only counts."""
        self._store, self._subjects, self._checkpoint, self._key = store, subjects, checkpoint, key
        self.counts = Counter[str]()
        self.marked: set[str] = set()  # the hashes of the images that were marked fine or real
        self._files: dict[str, bytes] = {}
        self._hashes: dict[str, str] = {}
        self._records = 0

    def run(self) -> None:
        for path in self._store.sizes(LABELS):
            self._erase_labels(path)
        for data_set in IN_ORDER:
            for path in self._store.sizes(data_set):
                if path.endswith(".parquet"):
                    self._erase_rows(data_set, path)
                if sum(map(len, self._files.values())) > BYTES_A_COMMIT:
                    self._commit()
        self._commit()

    def _erase_rows(self, data_set: DataSet, path: str) -> None:
        try:
            rows = pq.ParquetFile(pa.BufferReader(self._store.read(path)), page_checksum_verification=True).read()
        except (pa.ArrowException, OSError) as error:
            raise LPathError(f"{path!r} can't be read ({error}). Restore or delete it, and run this again.") from error
        chosen = self._subjects.mask(data_set, rows)
        self.counts[data_set] += int(chosen.sum())
        rest, snapshots = self._without_snapshots(rows.filter(~chosen))
        self.counts["snapshots"] += snapshots
        if not ((chosen.any() or snapshots) and self._checkpoint):
            return
        self._files[path] = as_parquet(rest)
        if chosen.any() and data_set != EVIDENCE:  # which is not sealed
            name = f"{ERASED}/date={day_in(path) or '1970-01-01'}/{uuid.uuid4().hex}.parquet"
            self._files[name] = as_parquet(tombstones_of(data_set, rows.filter(chosen)))
            self._hashes[name] = hashlib.sha256(self._files[name]).hexdigest()
            self._records += int(chosen.sum())

    def _without_snapshots(self, rows: pa.Table) -> tuple[pa.Table, int]:
        """A camera's state holds small pictures of its earlier frames, of which some are now erased."""
        if SNAPSHOT not in rows.column_names:
            return rows, 0
        is_affected = pc.is_in(
            rows["source"].cast(pa.string()).fill_null(""), pa.array(self._subjects.in_part, pa.string())
        )
        kept = pc.if_else(is_affected, None, rows[SNAPSHOT])
        return rows.set_column(rows.column_names.index(SNAPSHOT), SNAPSHOT, kept), kept.null_count - rows[
            SNAPSHOT
        ].null_count

    def _commit(self) -> None:
        if self._checkpoint and self._files:
            if self._records:
                note = Note.made("erasure", self._key, records=self._records, files=self._hashes)
                self._checkpoint.ledger.notes.append(note)
            self._checkpoint.commit(self._files, {})
        self._files, self._hashes, self._records = {}, {}, 0

    def _erase_labels(self, path: str) -> None:
        """A random sample goes whole, since without some of its images it would give a wrong accuracy."""
        content, images = self._store.read(path), self._subjects.images
        try:
            marks, classes, samples = decode_labels(content)
        except SegmentError:
            return
        self.marked.update(mark.image_sha256 for mark in marks if mark.label and mark.image in images)
        erased = sum(label.image in images for label in (*marks, *classes))
        is_sampled = any(
            one.source in self._subjects.sources or images & {drawn.image for drawn in one.images} for one in samples
        )
        self.counts.update(labels=erased, samples=int(is_sampled))
        if not ((erased or is_sampled) and self._checkpoint):
            return
        if erased < len(marks) + len(classes):
            message = json.loads(content)
            for name in message.keys() & {"images", "classes"}:
                message[name] = [one for one in message[name] if ImageKey(one["id"], one["image_sha256"]) not in images]
            rest = to_json(message).encode()
            self._checkpoint.commit({file_for(rest): rest}, {})
        self._store.delete(path)
