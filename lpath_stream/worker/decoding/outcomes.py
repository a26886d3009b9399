"""What a decoder makes of one record."""

from typing import Any, NamedTuple, TypeAlias

from lpath_stream.errors import ImageError


class Fetched(NamedTuple):
    """An image's own bytes, kept so that drawing it needs no second fetch."""

    content: bytes


class Further(NamedTuple):
    """Names an image of a message that is not its first."""

    value: bytes | None
    number: int


class Arrival(NamedTuple):
    """Holds what a message had besides its image."""

    address: str | None = None
    unscored_images: int = 0  # that a camera's message holds besides
    fetched_bytes: int = 0
    kept: Fetched | None = None
    fields: tuple[Any, ...] = ()


INLINE = Arrival()


class Decoded(NamedTuple):
    pixels: bytes
    image_sha256: str
    size: tuple[int, int]
    arrival: Arrival = INLINE
    others: tuple["Decoded", ...] = ()  # the message's further images


class Refused(ImageError):  # noqa: N818 - it is returned, and never raised
    arrival = INLINE


class Starved(Refused):
    """It didn't fit into the memory that its decoder had."""


Outcome: TypeAlias = Decoded | ImageError
Original: TypeAlias = bytes | Fetched | Further | None  # a record's value, or what it led to


def arrival_of(outcome: Outcome) -> Arrival:
    return outcome.arrival if isinstance(outcome, Decoded | Refused) else INLINE


def images_in(outcome: Outcome) -> int:
    return 1 + len(outcome.others) if isinstance(outcome, Decoded) else 1
