"""The errors that a user can cause. Each message names the cause and the cure."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

ImageErrorCode = Literal[
    "empty",
    "not_an_image",
    "corrupt_image",
    "too_large",
    "bad_json",
    "bad_array",
    "bad_vector",
    "ambiguous_range",
    "unreadable_file",
    "bad_frame",
    "bad_record",
    "unknown_schema",
    "decoder_crashed",
    "input_lost",
    "address_not_allowed",
    "object_missing",
    "object_forbidden",
    "fetch_failed",
    "no_new_object",
]

TOMBSTONE = "the record is a tombstone, with no value"  # the message of such a record's error, whose code is "empty"


class LPathError(Exception):
    """A check or a run failed."""


class UsageError(LPathError, ValueError):
    """The call itself was wrong."""


class TooFewImagesError(UsageError):
    """A set is too small to fit on."""


class UnreachableError(LPathError):
    """A server doesn't answer, and may again."""


class BundleError(LPathError):
    """A bundle is damaged, incomplete or of a newer format."""


class NewerReleaseError(BundleError):
    """A bundle, a log or a state holds something that this release doesn't know."""

    def __init__(self, unknown: str, where: str = "It") -> None:
        super().__init__(unknown, where)
        self.unknown, self.where = unknown, where

    def __str__(self) -> str:
        return f"{self.where} was made by a newer release; upgrade lpath-stream. This one doesn't know {self.unknown}."


class ImageError(LPathError, ValueError):
    """An input is not a usable image. Programs may rely on `code`."""

    def __init__(self, code: ImageErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


FULL_INSTALL = "the full install: `pip install .` in a clone, or a container built with --build-arg INSTALL=full"


@contextmanager
def naming_missing_packages() -> Iterator[None]:
    """Turns a missing dependency into a `UsageError` that names it.

    It wraps a command, an import of the API and a decoder's job, so that no single import needs its own check.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in ("", __package__):
            raise
        raise UsageError(f"This needs {package}, which this install lacks. Use {FULL_INSTALL}.") from error


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a sentence to append to an error, or an empty string if no known word is close."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
