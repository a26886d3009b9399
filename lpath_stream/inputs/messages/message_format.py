"""Finds the image in a Kafka message, and fetches it if the message holds an address."""

import re
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from operator import attrgetter
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self
from uuid import UUID

from lpath_stream.errors import TOMBSTONE, ImageError, UsageError
from lpath_stream.inputs.decode import ImageLike
from lpath_stream.inputs.envelope import DEFAULT_FIELD, USUAL_IMAGES, Payload, open_envelope
from lpath_stream.inputs.fetching.addresses import shown
from lpath_stream.inputs.fetching.rules import FetchRules
from lpath_stream.inputs.limits import check_bytes
from lpath_stream.inputs.messages.frames import FrameLayout, frame_layout
from lpath_stream.inputs.messages.yuv import YuvLayout

if TYPE_CHECKING:
    from lpath_stream.inputs.fetching.fetcher import Fetcher
    from lpath_stream.inputs.messages.registry import Registry

# A prefix's first byte, and its length: a schema's 4-byte id follows a zero, and its GUID a one.
PREFIX_BYTES = {b"\0": 5, b"\1": 17}
PREFIX_HEADER = "__value_schema_id"


class Message(Protocol):
    """The parts of a Kafka record that are needed to find its image."""

    @property
    def value(self) -> bytes | None: ...

    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


class Opened(NamedTuple):
    """Holds the image that one message gave, or the error."""

    image: ImageLike | ImageError  # what to decode, or why there is nothing
    content: bytes = b""  # the image's own bytes
    address: str | None = None  # where they were to be fetched, without any signature
    extra_images: int = 0  # that the message holds besides


@dataclass(frozen=True)
class MessageFormat:
    kind: Literal["auto", "avro", "protobuf"] = "auto"
    field: str = DEFAULT_FIELD
    frame: FrameLayout | YuvLayout | None = None
    registry: "Registry | None" = None
    fetching: FetchRules | None = None

    @classmethod
    def of(cls, settings: SimpleNamespace) -> Self:
        from lpath_stream.inputs.messages.registry import Registry  # its HTTP client would take 4 MB in every decoder

        registry = settings.schema_registry_url and Registry(
            settings.schema_registry_url, settings.schema_registry_username, settings.schema_registry_password
        )
        limits = (settings.fetch_max_bytes, settings.fetch_timeout, settings.fetch_grace, settings.fetch_concurrency)
        fetching = FetchRules(tuple(settings.fetch_from), *limits) if settings.fetch_from else None
        return cls(settings.message_format, settings.image_field, frame_layout(settings), registry, fetching)

    def check(self) -> None:
        """Validates the settings at start-up, so that a mistake shows before the first message."""
        if self.fetching:
            _fetcher(self.fetching).check()
        if self.kind == "auto":
            if self.registry:
                raise UsageError("--schema-registry-url needs --message-format avro or protobuf.")
            return
        self._records()
        if self._needs_schemas:
            if self.registry is None:
                instead = ", or the field's number as --image-field" if self.kind == "protobuf" else ""
                raise UsageError(f"--message-format {self.kind} needs --schema-registry-url{instead}.")
            self.registry.check()

    def images(self, records: Iterable[Message]) -> Generator[Opened, None, None]:
        """Yields one result for each record, in order. Raises UnreachableError if a registry or a store is down."""
        return self.open_all(map(self.value_of, records), may_be_late=False)

    def value_of(self, record: Message) -> bytes | None:
        """Returns the record's value with its schema prefix, which newer serializers put in a header."""
        if self.kind == "auto" or record.value is None:
            return record.value
        return (dict(record.headers).get(PREFIX_HEADER) or b"") + record.value

    def open_all(self, values: Iterable[bytes | None], may_be_late: bool) -> Generator[Opened, None, None]:
        found = map(self._open, values)
        if self.fetching is None:
            yield from found
            return
        grace = self.fetching.grace if may_be_late else 0
        for opened, file in _fetcher(self.fetching).in_order(found, attrgetter("address"), grace):
            if file is not None:
                fetched = file if isinstance(file, ImageError) else file.read()
                opened = self._opened(fetched, opened.extra_images, shown(str(opened.address)))
            yield opened

    def open(self, value: bytes | None) -> tuple[bytes, ImageLike]:
        """Returns one message's image as its original bytes and as a value to decode."""
        (opened,) = self.open_all([value], may_be_late=False)
        if isinstance(opened.image, ImageError):
            raise opened.image
        return opened.content, opened.image

    def image_of(self, content: bytes) -> ImageLike:
        return self.frame.array(content) if self.frame else content

    def explained(self, error: ImageError) -> str:
        """Returns the error's message, adding the settings that might make such bytes readable."""
        if error.code != "not_an_image" or "convert it" not in error.message:  # the others have their own advice
            return error.message
        may_be_record = self.kind == "auto" and "--message-format" not in error.message
        records = ", and for Avro or Protobuf, --message-format" if may_be_record else ""
        return f"{error.message}; for raw frames, set --frame-shape{records}"

    def _opened(self, content: bytes | ImageError, extra_images: int, address: str | None = None) -> Opened:
        if isinstance(content, ImageError):
            return Opened(content, b"", address, extra_images)
        try:
            return Opened(self.image_of(content), content, address, extra_images)
        except ImageError as error:
            return Opened(error, content, address, extra_images)

    def _open(self, value: bytes | None) -> Opened:
        """Unwraps one value. For an image that has yet to be fetched, the result has the full address and no bytes."""
        if value and value.startswith(USUAL_IMAGES) and self.kind == "auto" and not self.frame:
            return Opened(value, value)
        try:
            content, extra_images = self._payload(value)
        except ImageError as error:
            return Opened(error)
        if isinstance(content, str):
            return Opened(b"", b"", content, extra_images)
        return self._opened(content, extra_images)

    def _payload(self, value: bytes | None) -> Payload:
        if value is None:
            raise ImageError("empty", TOMBSTONE)
        check_bytes(len(value))
        raw_size = self.frame.size if self.frame else None
        start = PREFIX_BYTES.get(value[:1], 0)
        found = [value]
        if self.kind != "auto" and value:
            found = self._from_record(value, start)
        elif start and value[start : start + 1] in (b"{", b"[", b'"') and len(value) != raw_size:
            found = [value[start:]]  # JSON needs no schema to be read
        payload = open_envelope(found[0], self.field, raw_size, self.fetching is not None)
        return Payload(payload.content, payload.extra_images + len(found) - 1) if len(found) > 1 else payload

    @property
    def _needs_schemas(self) -> bool:
        return self.kind == "avro" or not re.fullmatch(r"[0-9]+(\.[0-9]+)*", self.field)

    def _from_record(self, value: bytes, start: int) -> list[Any]:
        if not 0 < start < len(value):
            raise ImageError(
                "bad_record", "it has no schema-registry prefix or header; check its producer and --message-format"
            )
        schema_id = UUID(bytes=value[1:start]) if value[0] else int.from_bytes(value[1:start])
        registry = self.registry if self._needs_schemas else None
        found: list[Any] = self._records().images_in(value[start:], schema_id, self.field, registry)
        return found

    def _records(self) -> ModuleType:
        try:
            return import_module(f"lpath_stream.inputs.messages.{self.kind}_records")
        except ImportError as error:
            raise UsageError(f"Reading {self.kind} needs an extra: pip install 'lpath-stream[registry]'") from error


@cache
def _fetcher(rules: FetchRules) -> "Fetcher":
    """Returns the process's one fetcher, which keeps its threads and connections between batches."""
    from lpath_stream.inputs.fetching.fetcher import Fetcher  # a worker without references needs no client

    return Fetcher(rules)
