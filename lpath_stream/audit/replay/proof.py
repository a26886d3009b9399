"""Makes the proof of a log's selected rows, and checks one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lpath_stream.audit.replay.findings import Findings, keep_example
from lpath_stream.audit.replay.seal_check import signing_times
from lpath_stream.common.durable import write_durably
from lpath_stream.errors import UsageError
from lpath_stream.log.columns import grouped
from lpath_stream.log.fields import joined
from lpath_stream.log.messages import StreamId
from lpath_stream.log.proofs import PROVABLE, ProvenLink, encode_proof
from lpath_stream.log.reader.protocol import Erased, LogReader, Part
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.row_digests import row_digests
from lpath_stream.log.schema import SNAPSHOT, DataSet
from lpath_stream.log.seals import MARK_BYTES, SIGNED, Seal, link_digest
from lpath_stream.log.signing import PublicKey

MOST_ROWS = 10_000


class _Member(NamedTuple):
    offset: int
    seal: bytes
    digest: bytes
    row: pa.Table | None  # if it is selected
    is_salted: bool


class ProofWriter:
    """Is shown the selected rows as replay reads them, and then reads the log again for the rest of their links."""

    def __init__(self, selection: Selection) -> None:
        if selection == Selection():
            raise UsageError("--proof is for a few rows. Choose them, as with --id or --where request_id=VALUE.")
        self._selection, self._marks, self._rows = selection, set[bytes](), 0

    def take(self, part: Part) -> None:
        if part.data_set not in PROVABLE or not len(part.rows):
            return
        self._rows += len(part.rows)
        if self._rows > MOST_ROWS:
            raise UsageError(f"A proof holds at most {MOST_ROWS:,} rows. Choose fewer.")
        self._marks.update(_marks_of(part.rows).to_pylist())

    def write(self, reader: LogReader, path: Path) -> None:
        links: dict[tuple[DataSet, bytes], list[_Member]] = defaultdict(list)
        marks = pa.array(self._marks - {None}, pa.binary())
        for entry in reader.read((SNAPSHOT,)):  # which tells of a camera's other frames
            if isinstance(entry, Part | Erased) and entry.data_set in PROVABLE:
                for member in self._members(
                    type(entry)(entry.data_set, entry.rows.filter(pc.is_in(_marks_of(entry.rows), marks)))
                ):
                    links[entry.data_set, member.seal[:MARK_BYTES]].append(member)
        proven = [_proven(data_set, members) for (data_set, _), members in links.items()]
        if sum(len(link.rows) for link in proven) < self._rows:
            raise UsageError("These rows have no seal, so nothing can prove them. Run the worker with --signing-key.")
        write_durably(path, encode_proof(proven))

    def _members(self, entry: Part | Erased) -> Iterator[_Member]:
        if isinstance(entry, Erased):
            for row in entry.rows.select(["offset", "seal", "digest"]).to_pylist():
                yield _Member(**row, row=None, is_salted=True)  # or the rest of its link shows that it was not
            return
        for _, rows in grouped(entry.rows, ["model_id"]) if len(entry.rows) else ():
            is_salted = "salt" in rows.column_names and not rows["salt"].null_count
            columns = (
                rows["offset"].to_pylist(),
                rows["seal"].to_pylist(),
                row_digests(rows),
                self._selection.mask(rows),
            )
            for at, (offset, seal, digest, is_selected) in enumerate(zip(*columns, strict=True)):
                yield _Member(offset, seal, digest, rows.take([at]) if is_selected else None, is_salted)


def check_link(link: ProvenLink, keys: Sequence[PublicKey], is_selected: Sequence[bool], found: Findings) -> None:
    seal, rows = Seal.parse(link.seal), link.rows
    own = iter(row_digests(rows))
    digests = b"".join(digest or next(own, b"") for digest in link.digests)
    first = rows.select(["id", *StreamId._fields]).to_pylist()[0] if len(rows) else {"id": "A link"}
    name = first.pop("id")
    if not (
        seal
        and link.digests.count(None) == len(rows) > 0
        and seal.digest == link_digest(seal.number, link.data_set, digests)
    ):
        fault = "was changed after it was sealed"
    elif not (signers := [key for key in keys if key.id == seal.key_id]):
        found.unchecked_keys[seal.key_id.hex()] += sum(is_selected)
        return
    elif not seal.is_signed_by(signers[0], StreamId(**first).name):
        fault = "has a forged signature"
    elif not any(key.is_valid_at(int(signing_times(rows).max())) for key in signers):
        fault = "was signed outside its key's dates"
    else:
        found.signed += sum(is_selected)
        return
    found.tampered += 1
    keep_example(found.tampered_examples, {"id": name, "fault": fault})


def _marks_of(rows: pa.Table) -> pa.Array:
    seals = rows["seal"].cast(pa.binary()) if "seal" in rows.column_names else pa.nulls(len(rows), pa.binary())
    return pc.binary_slice(seals, 0, MARK_BYTES)


def _proven(data_set: DataSet, members: list[_Member]) -> ProvenLink:
    members.sort(key=lambda member: member.offset)
    seal, rows = Seal.parse(members[0].seal), [member.row for member in members if member.row is not None]
    if not (seal and seal.flags & SIGNED):
        raise UsageError("These rows are not signed, so nothing can prove them. Run the worker with --signing-key.")
    if len(rows) < len(members) and not all(member.is_salted for member in members):
        raise UsageError(
            "Release 0.1.0 sealed these rows together with others, whose values could be guessed from a proof. "
            "Give the auditor the archive instead."
        )
    digests = [member.digest if member.row is None else None for member in members]
    return ProvenLink(data_set, joined(rows), members[0].seal, digests)
