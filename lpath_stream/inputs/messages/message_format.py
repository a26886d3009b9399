"""Finds the image or the vector in a Kafka message, and the user's fields. It fetches an image from its address."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import islice
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self
from uuid import UUID

from lpath_stream.errors import TOMBSTONE, ImageError, UsageError
from lpath_stream.inputs.decode import ImageLike
from lpath_stream.inputs.envelope import DEFAULT_FIELD, USUAL_IMAGES, json_in, open_envelope
from lpath_stream.inputs.fetching.addresses import is_address, shown
from lpath_stream.inputs.fetching.rules import FetchRules
from lpath_stream.inputs.fields import scalar_of
from lpath_stream.inputs.json_values import value_at
from lpath_stream.inputs.limits import check_bytes, check_images
from lpath_stream.inputs.messages.frames import FrameLayout, frame_layout
from lpath_stream.inputs.messages.settings import is_field_numbers
from lpath_stream.inputs.messages.yuv import YuvLayout
from lpath_stream.inputs.sources.pages import pictures_in

if TYPE_CHECKING:
    from lpath_stream.inputs.fetching.fetcher import Fetcher
    from lpath_stream.inputs.messages.registry import Registry

# A prefix's first byte, and its length: a schema's 4-byte id follows a zero, and its GUID a one.
PREFIX_BYTES = {b"\0": 5, b"\1": 17}
PREFIX_HEADER = "__value_schema_id"
DEFAULT_VECTOR_FIELD = "embedding"


class Message(Protocol):
    """The parts of a Kafka record that are needed to find its image."""

    @property
    def value(self) -> bytes | None: ...

    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


class Record(Protocol):
    """A message's value, parsed. Each method takes a dotted path."""

    def images(self, field: str) -> list[Any]:
        """Returns what may hold an image, with the one to score first, or raises `ImageError`."""

    def value(self, path: str) -> Any: ...

    def vector(self, path: str) -> Any: ...


class JsonRecord(NamedTuple):
    content: Any  # parsed; or the message's bytes, if those are not JSON

    def images(self, field: str) -> list[Any]:
        return [self.content]  # `open_envelope` looks further

    def value(self, path: str) -> Any:
        return value_at(self.content, path)

    def vector(self, path: str) -> Any:
        content = self.content
        has_fields = isinstance(content[0] if isinstance(content, list) and content else content, dict)
        return self.value(path) if has_fields else content


class Opened(NamedTuple):
    """Holds the first image or the vector that one message gave, or the error."""

    image: ImageLike | ImageError  # what to decode, or why there is nothing
    content: bytes = b""  # the image's own bytes
    address: str | None = None  # where they were to be fetched, without any signature
    others: tuple["Opened", ...] = ()  # the message's further images
    fields: tuple[Any, ...] = ()  # the scalar at each of `field_paths`, unless the message can't be parsed
    unopened: int = 0  # further images that were only counted

    def pictures(self) -> Iterator["Opened"]:
        """Yields each of the message's images, with the pages and frames of their files."""
        for part in (self._replace(others=()), *self.others):
            yield from (part._replace(image=picture) for _, picture in pictures_in(part.image))


@dataclass(frozen=True)
class MessageFormat:
    kind: Literal["auto", "avro", "protobuf"] = "auto"
    field: str = DEFAULT_FIELD
    frame: FrameLayout | YuvLayout | None = None
    registry: "Registry | None" = None
    fetching: FetchRules | None = None
    vector_field: str | None = None
    field_paths: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: SimpleNamespace, field_paths: Iterable[str] = ()) -> Self:
        from lpath_stream.inputs.messages.registry import Registry  # its HTTP client would take 4 MB in every decoder

        registry = settings.schema_registry_url and Registry(
            settings.schema_registry_url, settings.schema_registry_username, settings.schema_registry_password
        )
        limits = (settings.fetch_max_bytes, settings.fetch_timeout, settings.fetch_grace, settings.fetch_concurrency)
        fetching = FetchRules(tuple(settings.fetch_from), *limits) if settings.fetch_from else None
        for_images = (settings.message_format, settings.image_field, frame_layout(settings), registry, fetching)
        return cls(*for_images, settings.vector_field, tuple(field_paths))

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
                instead = (
                    ", or the field's number in --image-field and any other path" if self.kind == "protobuf" else ""
                )
                raise UsageError(f"--message-format {self.kind} needs --schema-registry-url{instead}.")
            self.registry.check()

    def images(self, records: Iterable[Message]) -> Generator[Opened, None, None]:
        """Yields one result for each record, in order. Raises UnreachableError if a registry or a store is down."""
        return self.open_all(map(self.value_of, records), may_be_late=False)

    def vectors(self, records: Iterable[Message]) -> Generator[Opened, None, None]:
        return self.open_vectors(map(self.value_of, records), None)

    def open_vectors(self, values: Iterable[bytes | None], size: int | None) -> Generator[Opened, None, None]:
        """Yields one result for each value. A bare vector may start with any bytes, so it is known by its `size`."""
        return (self._open_vector(value, size) for value in values)

    def value_of(self, record: Message) -> bytes | None:
        """Returns the record's value with its schema prefix, which newer serializers put in a header."""
        if self.kind == "auto" or record.value is None:
            return record.value
        return (dict(record.headers).get(PREFIX_HEADER) or b"") + record.value

    def open_all(
        self, values: Iterable[bytes | None], may_be_late: bool, only_first: bool = False
    ) -> Generator[Opened, None, None]:
        found = (self._open(value, only_first) for value in values)
        if self.fetching is None:
            yield from found
            return
        grace, parts = self.fetching.grace if may_be_late else 0, list[Opened]()
        each = ((part, len(opened.others)) for opened in found for part in (opened, *opened.others))
        for (part, others), file in _fetcher(self.fetching).in_order(each, lambda entry: entry[0].address, grace):
            if file is not None:
                image, content, *_ = self._opened(file if isinstance(file, ImageError) else file.read())
                part = part._replace(image=image, content=content, address=shown(str(part.address)))
            parts.append(part)
            if len(parts) > others:
                yield parts[0]._replace(others=tuple(parts[1:]))
                parts = []

    def open(self, value: bytes | None, index: int = 0) -> tuple[bytes, ImageLike]:
        """Returns one image of a message, as the original bytes of its file and as a value to decode."""
        (opened,) = self.open_all([value], may_be_late=False, only_first=not index)
        if index:
            gone = Opened(ImageError("empty", "its file has lost that image"))
            opened = next(islice(opened.pictures(), index, None), gone)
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

    def _opened(self, content: bytes | str | ImageError) -> Opened:
        """For an image that has yet to be fetched, the result has the full address and no bytes."""
        if isinstance(content, str):
            return Opened(b"", b"", content)
        if isinstance(content, ImageError):
            return Opened(content)
        try:
            return Opened(self.image_of(content), content)
        except ImageError as error:
            return Opened(error, content)

    def _open(self, value: bytes | None, only_first: bool) -> Opened:
        if value and value.startswith(USUAL_IMAGES) and self.kind == "auto" and not self.frame:
            return Opened(value, value)
        raw_size, fields = self.frame.size if self.frame else None, tuple[Any, ...]()
        parts: list[Opened] = []
        try:
            record = self._parse(value, raw_size)
            fields = self._fields_in(record)
            wrapped = record.images(self.field)
            while wrapped and not (parts and only_first):
                try:
                    content, others = open_envelope(wrapped[0], self.field, raw_size, self.fetching is not None)
                except ImageError as error:
                    raise about_image(error, len(parts)) from None
                wrapped = [*others, *wrapped[1:]]
                check_images(1 if only_first else len(parts) + 1 + len(wrapped))
                parts.append(self._opened(content))
        except ImageError as error:
            return Opened(error, fields=fields)
        return parts[0]._replace(others=tuple(parts[1:]), fields=fields, unopened=len(wrapped))

    def _open_vector(self, value: bytes | None, size: int | None) -> Opened:
        path, fields = self.vector_field or DEFAULT_VECTOR_FIELD, tuple[Any, ...]()
        try:
            record = self._parse(value, size, may_be_json=True)
            fields = self._fields_in(record)
            if (vector := record.vector(path)) is None:
                raise ImageError("bad_vector", f"it has no vector in {path!r}; name its field with --vector-field")
        except ImageError as error:
            return Opened(error, fields=fields)
        return Opened(vector, b"", self._address_in(record) if self.fetching else None, fields=fields)

    def _address_in(self, record: Record) -> str | None:
        """Returns the address of the picture beside a vector, which is fetched only when someone is to see it."""
        found = self._scalar_at(record, self.field)
        return shown(found) if isinstance(found, str) and is_address(found) else None

    def _fields_in(self, record: Record) -> tuple[Any, ...]:
        return tuple([self._scalar_at(record, path) for path in self.field_paths])

    @staticmethod
    def _scalar_at(record: Record, path: str) -> Any:
        try:
            return scalar_of(record.value(path))
        except ImageError:  # its schema has no such field
            return None

    def _parse(self, value: bytes | None, raw_size: int | None, may_be_json: bool = False) -> Record:
        """A value of `raw_size` is taken as it is; or, if it `may_be_json`, only when it is not."""
        if value is None:
            raise ImageError("empty", TOMBSTONE)
        check_bytes(len(value))
        start = PREFIX_BYTES.get(value[:1], 0)
        if self.kind != "auto" and value:
            return self._record_with_schema(value, start)
        body = value[start:] if value[start : start + 1] in (b"{", b"[", b'"') else value  # JSON needs no schema
        if len(value) != raw_size:
            return JsonRecord(body if (parsed := json_in(body)) is None else parsed)
        if may_be_json and value.rstrip().endswith((b"}", b"]")):
            with suppress(ImageError):
                return JsonRecord(json_in(body) or value)
        return JsonRecord(value)

    @property
    def _needs_schemas(self) -> bool:
        return self.kind == "avro" or not all(
            map(is_field_numbers, (self.vector_field or self.field, *self.field_paths))
        )

    def _record_with_schema(self, value: bytes, start: int) -> Record:
        if not 0 < start < len(value):
            raise ImageError(
                "bad_record", "it has no schema-registry prefix or header; check its producer and --message-format"
            )
        schema_id = UUID(bytes=value[1:start]) if value[0] else int.from_bytes(value[1:start])
        record: Record = self._records().Record(value[start:], schema_id, self.registry)
        return record

    def _records(self) -> ModuleType:
        try:
            return import_module(f"lpath_stream.inputs.messages.{self.kind}_records")
        except ImportError as error:
            raise UsageError(f"Reading {self.kind} needs an extra: pip install 'lpath-stream[registry]'") from error


def about_image(error: ImageError, index: int) -> ImageError:
    """Says which of a message's images is to blame, unless it is the first."""
    return ImageError(error.code, f"at its image {index} (from 0), {error.message}") if index else error


@cache
def _fetcher(rules: FetchRules) -> "Fetcher":
    """Returns the process's one fetcher, which keeps its threads and connections between batches."""
    from lpath_stream.inputs.fetching.fetcher import Fetcher  # a worker without references needs no client

    return Fetcher(rules)
