"""Gives each record of a batch its fields, with the types that the log has for them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, TypeAlias

from lpath_stream.common.field_names import FieldValue, as_text
from lpath_stream.common.loggers import get_logger
from lpath_stream.inputs.fields import CONVERTERS, likeliest_type, scalar_of
from lpath_stream.kafka.consumer import Record
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.images import ImageBatch

log = get_logger(__name__)

MISSING, MISTYPED = "missing", "mistyped"
NullFields: TypeAlias = Counter[tuple[str, str]]  # by the field's name, and why it is null
FieldTypes: TypeAlias = dict[str, str | None]


class FieldReader:
    """A field without a declared type takes that of its column in the log, or else that of its first values."""

    def __init__(self, config: WorkerConfig, logged_types: Callable[[], FieldTypes]) -> None:
        self._specs, self._source = config.labels.fields, config.labels.source_field
        self._has_schema, self._logged_types = config.messages.kind != "auto", logged_types
        logged = logged_types() if self._specs else {}
        self.types: FieldTypes = {spec.name: spec.type or logged.get(spec.name) for spec in self._specs}
        for name, kind in self.types.items():
            if logged.get(name) not in (None, kind):
                log.warning("A field gets another type than the log has so far", field=name, was=logged[name], now=kind)

    def read(self, records: Sequence[Record], images: ImageBatch) -> tuple[ImageBatch, NullFields]:
        """Returns the batch with its fields, and counts the nulls among those of its feature rows."""
        nulls: NullFields = Counter()
        if not (self._specs and len(images)):
            return images, nulls
        found, is_scored = self._found(records[: len(images)], images), images.is_scored.tolist()
        self._settle_types(found, is_scored)
        columns: dict[str, list[FieldValue]] = {}
        for name, values in found.items():
            columns[name] = list(map(CONVERTERS[self.types[name] or "text"], values))
            if None in columns[name]:
                lacking = (at for at, value in enumerate(columns[name]) if value is None and is_scored[at])
                nulls.update((name, MISSING if values[at] is None else MISTYPED) for at in lacking)
        images = replace(
            images, fields=[dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        )
        if self._source:
            sources = list(map(as_text, columns[self._source]))
            origins = [origin._replace(source=source) for origin, source in zip(images.origins, sources, strict=True)]
            images = replace(images, sources=sources, origins=origins)
        return images, nulls

    def _found(self, records: Sequence[Record], images: ImageBatch) -> dict[str, list[Any]]:
        in_values = [spec.name for spec in self._specs if spec.header is None]
        unparsed = (None,) * len(in_values)
        columns = zip(*(arrival.fields or unparsed for arrival in images.arrivals), strict=True)
        found = dict(zip(in_values, map(list, columns), strict=True))
        for spec in self._specs:
            if spec.header is not None:
                found[spec.name] = [scalar_of(dict(record.headers).get(spec.header)) for record in records]
        return found

    def _settle_types(self, found: dict[str, list[Any]], is_scored: list[bool]) -> None:
        unknown = (name for name, kind in self.types.items() if kind is None)
        guessed = {
            name: kind
            for name in unknown
            if (kind := likeliest_type(compress(found[name], is_scored), self._has_schema))
        }
        logged = self._logged_types() if guessed else {}  # another worker may have seen a value first
        for name, kind in guessed.items():
            self.types[name] = logged.get(name) or kind
            log.info("A field has its type", field=name, type=self.types[name])
