"""Lets kafka-python read a record whose header name is not UTF-8.

Left alone, it raises once and then spins for ever on that partition, and seeking past the record would
lose the rest of its batch. Java's client replaces the bad bytes, and with this so does ours.
"""

from typing import Any

from kafka.record.default_records import DefaultRecordBatch

_read_strictly = DefaultRecordBatch._read_msg


class _LenientBytes(bytes):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _LenientBytes(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _read_leniently(batch: Any) -> Any:
    try:
        return _read_strictly(batch)
    except UnicodeDecodeError:  # the batch's position has not moved yet
        batch._buffer = _LenientBytes(batch._buffer)
        return _read_strictly(batch)


def tolerate_bad_header_names() -> None:
    DefaultRecordBatch._read_msg = _read_leniently
