"""The hash chain of a partition's log. docs/reference/signing.md gives the format.

A link is a dead letter, an incident, or the rows of one day in one feature file, so that deleting a day of the
archive leaves the other links whole. Its first row holds its seal, and the others the seal's first bytes.
"""

import hashlib
import struct
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple, Self

import pyarrow as pa

from lpath_stream.log.days import days_of
from lpath_stream.log.row_digests import DIGEST_BYTES
from lpath_stream.log.schema import FEATURES, DataSet
from lpath_stream.log.signing import KEY_ID_BYTES, SIGNATURE_BYTES, PublicKey, SigningKey

FIELDS = struct.Struct(f"<q{DIGEST_BYTES}sBQii{DIGEST_BYTES}s{KEY_ID_BYTES}s")
MARK_BYTES = SALT_BYTES = 16
ONE_ROW_SEAL_BYTES = FIELDS.size + 1 + SIGNATURE_BYTES
SIGNED, FOLLOWS_SIGNED = 1, 2
VOUCHES = 4  # the same process made the link before with the same key, so this signature covers that one too


class Seal(NamedTuple):
    """Holds one link's digest, its place in the chain, and any signature."""

    at: int  # the first offset of the batch, by which links are put in order
    digest: bytes
    flags: int
    number: int
    day: int  # since 1970
    previous_day: int
    previous: bytes  # the hash of the seal before
    key_id: bytes
    checks: bytes  # the first byte of each row's digest, to tell which row has changed
    signature: bytes

    @classmethod
    def parse(cls, content: bytes) -> Self | None:
        if len(content) <= FIELDS.size:
            return None
        fields = FIELDS.unpack_from(content)
        flags = fields[2]
        end = len(content) - SIGNATURE_BYTES if flags & SIGNED else len(content)
        return cls._make((*fields, content[FIELDS.size : end], content[end:])) if end > FIELDS.size else None

    @property
    def body(self) -> bytes:
        return FIELDS.pack(*self[:8]) + self.checks

    def is_signed_by(self, key: PublicKey, stream: str) -> bool:
        return key.has_signed(_to_sign(stream, self.body), self.signature)


class ChainEnd(NamedTuple):
    """Holds what the next link must know of the last one."""

    links: int = 0
    hash: bytes = bytes(DIGEST_BYTES)
    day: int = 0
    is_signed: bool = False

    def __str__(self) -> str:
        return f"{self.links}:{self.hash.hex()}:{self.day}:{self.is_signed:d}"

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Parses the result of `str`. Any other text starts a new chain."""
        with suppress(ValueError):
            links, digest, day, is_signed = (text or "").split(":")
            return cls(int(links), bytes.fromhex(digest), int(day), is_signed == "1")
        return cls()


class Chain(NamedTuple):
    """Seals one partition's outputs. It is immutable, so that a failed attempt can be dropped."""

    stream: str
    key: SigningKey | None
    end: ChainEnd = ChainEnd()
    is_end_ours: bool = False
    at: int = 0  # the first offset of the current batch

    def sealed_rows(self, rows: pa.Table, digests: list[bytes]) -> tuple[pa.Table, Self]:
        """Adds the column `seal`, with one link for each day. It also returns the longer chain."""
        chain, seals = self, [b""] * len(rows)
        by_day = defaultdict(list)
        for index, day in enumerate(days_of(rows)):
            by_day[day].append(index)
        for day, members in by_day.items():
            seal, chain = chain.linked(FEATURES, day, [digests[index] for index in members])
            for index in members:
                seals[index] = seal[:MARK_BYTES]
            seals[members[0]] = seal
        return rows.append_column("seal", pa.array(seals, pa.binary())), chain

    def linked(self, data_set: DataSet, day: int, digests: list[bytes]) -> tuple[bytes, Self]:
        """Returns the next link's seal, and the chain that ends with it."""
        key, end, joined = self.key, self.end, b"".join(digests)
        flags = FOLLOWS_SIGNED if end.is_signed else 0
        if key:
            flags |= (SIGNED | VOUCHES) if self.is_end_ours else SIGNED
        seal = Seal(
            at=self.at,
            digest=link_digest(end.links, data_set, joined),
            flags=flags,
            number=end.links,
            day=day,
            previous_day=end.day,
            previous=end.hash,
            key_id=key.id if key else b"",
            checks=joined[::DIGEST_BYTES],
            signature=b"",
        ).body
        if key:
            seal += key.sign(_to_sign(self.stream, seal))
        return seal, self._replace(end=ChainEnd(end.links + 1, hash_of(seal), day, key is not None), is_end_ours=True)


def link_digest(number: int, data_set: str, digests: bytes) -> bytes:
    return hash_of(b"%d %s " % (number, data_set.encode()) + digests)


def hash_of(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def _to_sign(stream: str, body: bytes) -> bytes:
    return b"lpath-stream seal 1\n%s\n%s" % (stream.encode(), body)
