"""Checks each row against its seal, each seal against the one before, and the chain against the public keys."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.audit.replay.absences import Absences
from lpath_stream.audit.replay.findings import Findings, keep_example
from lpath_stream.audit.replay.ordering import Ordering
from lpath_stream.audit.replay.signed_reach import SignedReach, Stretch
from lpath_stream.log.columns import arrivals_of, grouped, integers, vectors
from lpath_stream.log.days import LAST_DAY, day_text
from lpath_stream.log.messages import MERGED, StreamId, time_text
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.row_digests import DIGEST_BYTES, row_digests
from lpath_stream.log.schema import DATA_SETS, DEAD_LETTERS, FEATURES, INCIDENTS, ORDER, DataSet
from lpath_stream.log.seals import FOLLOWS_SIGNED, MARK_BYTES, SIGNED, VOUCHES, Seal, hash_of, link_digest
from lpath_stream.log.signing import ALWAYS, PublicKey


class Link(NamedTuple):
    """Holds the rows that bear one mark, in order of offset, and the seal from the first of them."""

    at: int
    seal: Seal | None
    hash: bytes
    data_set: DataSet
    offsets: NDArray[np.int64]
    digests: bytes
    is_selected: bool
    stretch: Stretch
    signed_at: int  # or -1

    @property
    def is_whole(self) -> bool:
        return bool(self.seal and self.seal.digest == link_digest(self.seal.number, self.data_set, self.digests))


class SealCheck:
    def __init__(
        self, keys: list[PublicKey], selection: Selection, absences: Absences, ordering: Ordering, found: Findings
    ) -> None:
        self._keys, self._selection, self._ordering, self._found = keys, selection, ordering, found
        self._absences = absences
        self.signed_from: dict[StreamId, int] = {}  # once finished: the offset from which each stream is signed
        self._unsealed: dict[StreamId, tuple[int, int]] = {}  # how many are selected, and the last one's offset

    def take(self, data_set: DataSet, rows: pa.Table, is_selected: NDArray[np.bool_], are_erased: bool = False) -> None:
        """Files rows, or their tombstones, for the check that `finish` makes. Feature rows must be of one model."""
        seals = rows["seal"].combine_chunks() if "seal" in rows.column_names else pa.nulls(len(rows))
        seals = seals.cast(pa.large_binary())
        is_sealed = np.asarray(pc.greater_equal(pc.binary_length(seals), MARK_BYTES).fill_null(False))
        columns = {name: rows[name] for name in StreamId._fields}
        if (
            data_set == INCIDENTS and "position" in rows.column_names
        ):  # these incidents are in the merged stream's chain
            columns["partition"] = np.where(rows["position"].is_valid(), MERGED, integers(rows, "partition"))
        columns |= {"record": integers(rows, "offset"), "time": integers(rows, "timestamp")}
        columns["previous"] = integers(rows, "previous_offset")
        has_dates = any(key.valid != ALWAYS for key in self._keys) and not are_erased
        columns["signed_at"] = signing_times(rows) if has_dates else np.full(len(rows), -1)
        kept = pa.table(columns | {"is_selected": is_selected, "seal": seals})
        for stream, part in grouped(kept.filter(is_selected & ~is_sealed), StreamId._fields):
            count, last = self._unsealed.get(StreamId(*stream), (0, -1))
            self._unsealed[StreamId(*stream)] = count + len(part), max(last, pc.max(part["record"]).as_py())
        if not is_sealed.any():
            return
        digests = rows["digest"] if are_erased else pa.array(row_digests(rows), pa.binary())
        kept = kept.append_column("digest", digests).filter(is_sealed)
        marks = vectors(pc.binary_slice(kept["seal"], 0, MARK_BYTES), MARK_BYTES).view("<i8")
        for name, values in (("offset", marks[:, 0]), ("mark", marks[:, 1])):
            kept = kept.append_column(name, pa.array(values))
        kept = kept.append_column("data_set", pa.array(np.full(len(kept), DATA_SETS.index(data_set), np.int8)))
        for stream, part in grouped(kept, StreamId._fields):
            self._ordering.add(StreamId(*stream), part.drop_columns(list(StreamId._fields)))
            if data_set == FEATURES:
                self._found.out_of_order += int((np.diff(integers(part, "record")) < 0).sum())

    def finish(self) -> None:
        sealed = set(self._ordering.streams)
        for stream in sorted(sealed | self._unsealed.keys(), key=str):
            walk = _ChainWalk(stream, self._keys, self._selection, self._absences, self._found)
            for rows in self._ordering.read(stream) if stream in sealed else ():
                walk.follow(sorted(_links(rows), key=lambda link: (link.at, link.seal.number if link.seal else -1)))
            walk.finish(*self._unsealed.get(stream, (0, -1)))
            if walk.first_signed:
                self.signed_from[stream] = walk.first_signed.at


class _ChainWalk:
    """Checks one partition's chain, link by link."""

    def __init__(
        self, stream: StreamId, keys: list[PublicKey], selection: Selection, absences: Absences, found: Findings
    ) -> None:
        self._stream, self._keys, self._selection, self._found = stream, keys, selection, found
        self._absences = absences
        self._last: Link | None = None
        self.first_signed: Link | None = None
        self._reach = SignedReach()
        self._unsigned = Counter[str]()
        self._has_features, self._clock = False, -1
        # The seals around each gap since the last feature link: the other data sets may be kept longer, or be ahead.
        self._gaps: list[tuple[Seal, Seal, int]] = []

    def follow(self, links: list[Link]) -> None:
        for link, is_authentic in zip(links, self._authenticate(links), strict=True):
            seal = link.seal
            is_in_days = bool(seal and self._selection.may_touch(_day_text(seal.day)))
            matters = link.is_selected or (bool(self._keys) and (is_in_days or not is_authentic))
            is_whole = link.is_whole
            if is_authentic and link.signed_at >= 0:  # it never goes back, or an old key could claim an old time
                self._clock = max(self._clock, link.signed_at)
            if matters and not is_whole and not self._found.is_extract:
                self._report_changes(link)
            if seal is None:
                continue
            if is_authentic or link.is_selected or not self._keys:  # or a forger could excuse a gap with a false day
                self._join(link, seal)
            if (
                is_authentic
                and matters
                and not any(
                    key.id == seal.key_id and (link.signed_at < 0 or key.is_valid_at(self._clock)) for key in self._keys
                )
            ):
                self._fault(link.offsets[0], f"was signed outside the dates of the key {seal.key_id.hex()}")
            elif is_authentic:
                self.first_signed = self.first_signed or link
                if is_whole:
                    self._count_signed(link)
            elif seal.flags & SIGNED:
                self._report_signature(link, seal)
            elif link.is_selected:
                self._unsigned["late" if self.first_signed else "early"] += len(link.offsets)

    def finish(self, unsealed: int, last_unsealed: int) -> None:
        found, first = self._found, self.first_signed
        unsigned = unsealed + self._unsigned.total()
        found.unsigned += unsigned
        if stretch := self._reach.stretch:
            reach = {"first": self._name(stretch.first), "last": self._name(stretch.last)}
            found.signed_reach.append(reach | {"time": time_text(stretch.time if stretch.time >= 0 else None)})
        if first and first.seal:
            was_signed = first.seal.flags & FOLLOWS_SIGNED
            if self._unsigned["late"] or last_unsealed > first.at or (unsigned and was_signed):
                self._fault(None, "has unsigned records from a time when it was signed")
        elif self._keys and unsigned:
            self._fault(None, "has no signature that holds")

    def _count_signed(self, link: Link) -> None:
        if link.is_selected:
            self._found.signed += len(link.offsets)
        if link.data_set == FEATURES:
            self._reach.add_rows(link.stretch)
        elif link.data_set == DEAD_LETTERS:
            self._reach.add_dead_letter(link.stretch)

    def _authenticate(self, links: list[Link]) -> list[bool]:
        """Tells which links a given key has signed.

        It goes backwards, since one signature covers all the links that its process made before it.
        """
        vouched_for, verdicts, name = set(), [], self._stream.name
        for link in reversed(links):
            seal = link.seal
            keys = (key for key in self._keys if seal and seal.flags & SIGNED and key.id == seal.key_id)
            verdicts.append(link.hash in vouched_for or any(seal and seal.is_signed_by(key, name) for key in keys))
            if verdicts[-1] and seal and seal.flags & VOUCHES:
                vouched_for.add(seal.previous)
        return verdicts[::-1]

    def _join(self, link: Link, seal: Seal) -> None:
        last, self._last = self._last, link
        if last and last.seal and seal.previous != last.hash:
            if seal.number == 0:
                keep_example(self._found.chain_restarts, self._name(link.offsets[0]))
            elif self._keys and self._has_features:
                self._gaps.append((last.seal, seal, link.offsets[0]))
        if link.data_set in (FEATURES, ORDER):
            for gap in self._gaps:
                self._report_gap(*gap)
            self._has_features, self._gaps = True, []

    def _report_gap(self, before: Seal, after: Seal, offset: int) -> None:
        """Reports missing links, unless they lie outside the selected days.

        Only the last missing link's day is known. Any others may have held selected rows, so the reach stops there.
        """
        selection, days = self._selection, (_day_text(before.day), _day_text(after.previous_day))
        lacks_several = after.number != before.number + 2
        if self._absences.may_be_lost(self._stream, before.at, after.at + 1):
            self._reach.start_again()
        elif self._absences.is_day_gone(days[1]):
            if lacks_several:
                self._reach.start_again()
        elif all(map(selection.is_after, days)):
            if lacks_several:
                self._reach.close()
        else:
            self._fault(offset, "does not follow the record that was sealed before it, which was removed or changed")

    def _report_changes(self, link: Link) -> None:
        checks, first = link.digests[::DIGEST_BYTES], link.offsets[0]
        if (np.diff(link.offsets) == 0).any():
            if self._keys:  # without keys, it is only reported as doubled
                self._fault(
                    link.offsets[np.argmin(np.diff(link.offsets))], "is in the log more often than it was sealed"
                )
        elif link.seal is None:
            self._fault(first, "has lost its seal: the first row of its batch was removed or changed")
        elif len(checks) != len(link.seal.checks):
            self._fault(first, f"was sealed in a batch of {len(link.seal.checks):,}, which now has {len(checks):,}")
        elif changed := [at for at, a, b in zip(link.offsets, checks, link.seal.checks, strict=True) if a != b]:
            for offset in changed:
                self._fault(offset, "was changed after it was sealed")
        elif len(checks) > 1:
            self._fault(first, "was changed after it was sealed, or another of its batch")
        else:
            self._fault(first, "was changed after it was sealed")

    def _report_signature(self, link: Link, seal: Seal) -> None:
        if any(key.id == seal.key_id for key in self._keys):
            self._fault(link.offsets[0], "has a forged signature")
        elif link.is_selected:
            self._found.unchecked_keys[seal.key_id.hex()] += len(link.offsets)

    def _fault(self, offset: int | None, fault: str) -> None:
        self._found.tampered += 1
        where = f"{self._stream.topic}/{self._stream.partition}" if offset is None else self._name(offset)
        keep_example(self._found.tampered_examples, {"id": where, "fault": fault})

    def _name(self, offset: int) -> str:
        return f"{self._stream.topic}/{self._stream.partition}/{offset}"


def signing_times(rows: pa.Table) -> NDArray[np.int64]:
    """Returns when each row was signed, by the worker's clock. An incident doesn't say, and has -1."""
    return arrivals_of(rows) if "incident_tests" in rows.column_names else np.full(len(rows), -1)


def _links(rows: pa.Table) -> Iterator[Link]:
    keys = [integers(rows, name) for name in ("record", "data_set", "mark", "offset")]
    order = np.lexsort(keys)
    records, data_sets, marks, ats = (key[order] for key in keys)
    is_new = (ats[1:] != ats[:-1]) | (marks[1:] != marks[:-1]) | (data_sets[1:] != data_sets[:-1])
    starts = np.append(0, np.flatnonzero(is_new) + 1)
    digests, times = vectors(rows["digest"], DIGEST_BYTES)[order], integers(rows, "time")[order]
    previous = integers(rows, "previous")[order]
    signed_at = np.maximum.reduceat(integers(rows, "signed_at")[order], starts).tolist()
    is_selected = np.logical_or.reduceat(rows["is_selected"].to_numpy()[order], starts).tolist()
    whole_seals = np.add.reduceat(pc.binary_length(rows["seal"]).to_numpy()[order] > MARK_BYTES, starts, dtype=int)
    contents = rows["seal"].take(order[starts]).to_pylist()
    for index, (start, end) in enumerate(pairwise([*starts.tolist(), len(rows)])):
        seal = Seal.parse(contents[index]) if whole_seals[index] == 1 else None
        yield Link(
            int(ats[start]),
            seal,
            hash_of(contents[index]),
            DATA_SETS[data_sets[start]],
            records[start:end],
            digests[start:end].tobytes(),
            is_selected[index],
            Stretch(*map(int, (previous[start], records[start], records[end - 1], times[end - 1]))),
            signed_at[index],
        )


def _day_text(day: int) -> str:
    """Formats a seal's day. It is clamped first, since a forged seal may hold any number."""
    return day_text(min(max(day, 0), LAST_DAY))
