"""Reads a Protobuf message. Its fields are found by number, so no generated code is needed."""

from typing import Any, NamedTuple

import numpy as np
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from lpath_stream.errors import ImageError
from lpath_stream.inputs.messages.protobuf_paths import Route, Step, bad_prefix, route_to
from lpath_stream.inputs.messages.registry import Registry, SchemaId
from lpath_stream.inputs.messages.settings import is_field_numbers

MAX_NESTING = 32
MAX_VARINT_BYTES = 5
VARINT, FIXED_64, BYTES, FIXED_32 = 0, 1, 2, 5  # the wire types
WIDTHS = {FIXED_32: 4, FIXED_64: 8}
MAP_KEY = 1
FLOATS = (Field.TYPE_FLOAT, Field.TYPE_DOUBLE)
UNSIGNED = (Field.TYPE_UINT32, Field.TYPE_UINT64, Field.TYPE_FIXED32, Field.TYPE_FIXED64)


class Encoded(NamedTuple):
    wire_type: int
    data: Any  # bytes, or an unsigned integer


class Record:
    def __init__(self, body: bytes, schema_id: SchemaId, registry: Registry | None) -> None:
        self._indexes, content = _split_indexes(body)
        self._schema_id, self._registry, self._fields = schema_id, registry, _fields_of(content)

    def images(self, field: str) -> list[Any]:
        found = [each.data for each in self._at(self._route(field, "--image-field")) if each.wire_type == BYTES]
        if not found:
            raise ImageError("bad_record", f"it has no bytes or text in {field!r}; check --image-field")
        return found

    def value(self, path: str) -> Any:
        """Returns the first value at the path."""
        route = self._route(path, "--field")
        if found := self._at(route):
            return _scalar(found[0], route)
        parents = route.steps[:-1]
        if (
            not route.has_default
            or route.type in (None, Field.TYPE_MESSAGE)
            or (parents and not self._at(Route(parents)))
        ):
            return None
        return b"" if route.type in (Field.TYPE_STRING, Field.TYPE_BYTES) else _scalar(Encoded(VARINT, 0), route)

    def vector(self, path: str) -> Any:
        """Returns bytes, or the numbers of a repeated float or double, whether they are packed or not."""
        route = self._route(path, "--vector-field")
        if not (found := self._at(route)):
            return None
        if found[0].wire_type != BYTES:
            return [_scalar(each, route) for each in found]
        content = b"".join(each.data for each in found if each.wire_type == BYTES)
        if route.type == Field.TYPE_STRING:
            return content.decode(errors="replace")
        return np.frombuffer(content, "<f8") if route.type == Field.TYPE_DOUBLE and len(content) % 8 == 0 else content

    def _route(self, path: str, flag: str) -> Route:
        if is_field_numbers(path):
            return Route([Step(int(part)) for part in path.split(".")])
        if self._registry is None:
            raise ImageError("bad_record", f"{path!r} can't be found without a registry; give {flag} as numbers")
        return route_to(self._registry, self._schema_id, self._indexes, path, flag)

    def _at(self, route: Route) -> list[Encoded]:
        messages, found = [self._fields], list[Encoded]()
        for index, (number, key) in enumerate(route.steps):
            if index:
                messages = [_fields_of(each.data) for each in found if each.wire_type == BYTES]
            found = [each for fields in messages for each in fields.get(number, ())]
            if key is not None:
                entries = (each for each in found if each.wire_type == BYTES)
                found = [each for each in entries if _fields_of(each.data).get(MAP_KEY) == [Encoded(BYTES, key)]]
        return found


def _fields_of(message: bytes) -> dict[int, list[Encoded]]:
    """Returns the values of each field, by its number. A repeated field has several."""
    try:
        fields: Any = UnknownFieldSet(Empty.FromString(message))
    except DecodeError as error:
        raise ImageError("bad_record", "it is no whole Protobuf message; check its producer") from error
    found: dict[int, list[Encoded]] = {}
    for field in fields:
        found.setdefault(field.field_number, []).append(Encoded(field.wire_type, field.data))
    return found


def _scalar(encoded: Encoded, route: Route) -> Any:
    """Without a schema, a value of a fixed width is taken for a float, and a varint for a signed integer."""
    wire_type, data = encoded
    if wire_type == BYTES and route.type in (None, Field.TYPE_STRING, Field.TYPE_BYTES):
        return data
    if not isinstance(data, int):
        return [data]  # a message or a packed list
    width = WIDTHS.get(wire_type, 8)
    if route.type in FLOATS or (route.type is None and wire_type != VARINT):
        return np.frombuffer(data.to_bytes(width, "little"), f"<f{width}")[0].item()
    if route.type == Field.TYPE_BOOL:
        return bool(data)
    if route.type in (Field.TYPE_SINT32, Field.TYPE_SINT64):
        return (data >> 1) ^ -(data & 1)
    number = data if route.type in UNSIGNED else int.from_bytes(data.to_bytes(width), signed=True)
    return route.enum_names.get(number, number) if route.enum_names else number


def _split_indexes(body: bytes) -> tuple[tuple[int, ...], bytes]:
    """Splits off the message indexes, which select one of the schema's message types.

    A count of 0 selects the first.
    """
    count, place = _zigzag(body, 0)
    if count > MAX_NESTING:
        raise bad_prefix()
    indexes = []
    for _ in range(count):
        index, place = _zigzag(body, place)
        indexes.append(index)
    return tuple(indexes) or (0,), body[place:]


def _zigzag(body: bytes, start: int) -> tuple[int, int]:
    value = 0
    for position, byte in enumerate(body[start : start + MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * position
        if byte < 0x80 and value % 2 == 0:
            return value // 2, start + position + 1
        if byte < 0x80:
            break
    raise bad_prefix()
