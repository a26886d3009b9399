"""Reads an Avro record."""

import io
import json
from contextlib import suppress
from typing import Any

import fastavro

from lpath_stream.errors import ImageError, LPathError
from lpath_stream.inputs.json_values import advice_on_field, images_at, value_at
from lpath_stream.inputs.messages.registry import Registry, SchemaId, cached_lookup


class Record:
    def __init__(self, body: bytes, schema_id: SchemaId, registry: Registry | None) -> None:
        assert registry is not None
        schema = _schema(registry, schema_id)
        self._content: Any
        if schema in ("bytes", {"type": "bytes"}):
            self._content = _bare_bytes(body)
            return
        try:
            self._content = fastavro.schemaless_reader(io.BytesIO(body), schema, None, handle_unicode_errors="replace")
        except Exception as error:  # a length that lies raises MemoryError or OverflowError
            raise ImageError(
                "bad_record", f"it is no Avro record of schema {schema_id} ({type(error).__name__}); check its producer"
            ) from error

    def images(self, field: str) -> list[Any]:
        record = self._content
        found = [record] if isinstance(record, bytes | str) else images_at(record, field)
        if not (found and isinstance(found[0], bytes | str | list)):
            advice = advice_on_field(found[0], f"{field}.") if found else advice_on_field(record)
            raise ImageError("bad_record", f"it has no bytes or text in {field!r}{advice}")
        return found

    def value(self, path: str) -> Any:
        return value_at(self._content, path)

    def vector(self, path: str) -> Any:
        return self.value(path) if isinstance(self._content, dict) else self._content


def _bare_bytes(body: bytes) -> bytes:
    """Reads a value of the schema `bytes`.

    Confluent's serializers write it as it is, and Avro's own put the length first.
    """
    file = io.BytesIO(body)
    with suppress(EOFError, IndexError, OverflowError):
        if fastavro.schemaless_reader(file, "long", None) == len(body) - file.tell():
            return file.read()
    return body


@cached_lookup
def _schema(registry: Registry, schema_id: SchemaId) -> Any:
    found = registry.schema(schema_id, "AVRO")
    named: dict[str, Any] = {}
    try:
        for text in dict.fromkeys(part["schema"] for part in registry.referenced(found)):
            fastavro.parse_schema(_plain(text), named)
        return fastavro.parse_schema(_plain(found["schema"]), named)
    except LPathError:
        raise
    except Exception as error:  # fastavro raises whatever a wrong shape leads to
        cause = f"{type(error).__name__}: {str(error)[:100]!r}"
        raise ImageError(
            "bad_record", f"schema {schema_id} can't be read as Avro ({cause}); register it anew"
        ) from None


def _plain(schema: str) -> Any:
    """Parses a schema without logical types and defaults, so that an out-of-range date can't reject an image."""
    return json.loads(schema, object_hook=lambda o: {k: v for k, v in o.items() if k not in ("logicalType", "default")})
