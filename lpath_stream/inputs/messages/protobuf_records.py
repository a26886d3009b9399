"""Extracts the images from a Protobuf message. The field is found by number, so no generated code is needed."""

import base64
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from lpath_stream.errors import ImageError
from lpath_stream.inputs.messages.registry import Registry, SchemaId, cached_lookup

MAX_NESTING = 32
MAX_VARINT_BYTES = 5


def images_in(body: bytes, schema_id: SchemaId, field: str, registry: Registry | None) -> list[bytes]:
    """Returns the values of `field`. Without a registry, its path must consist of field numbers."""
    indexes, content = _split_indexes(body)
    numbers = (
        [int(part) for part in field.split(".")] if registry is None else _look_up(registry, schema_id, indexes, field)
    )
    found = [content]
    for number in numbers:
        found = [value for message in found for value in _values(message, number)]
    if not found:
        raise ImageError("bad_record", f"it has no bytes or text in {field!r}; check --image-field")
    return found


def _values(message: bytes, number: int) -> list[bytes]:
    """Returns every bytes value of a field. A repeated field has several."""
    try:
        fields: Any = UnknownFieldSet(Empty.FromString(message))
    except DecodeError as error:
        raise ImageError("bad_record", "it is no whole Protobuf message; check its producer") from error
    return [field.data for field in fields if field.field_number == number and isinstance(field.data, bytes)]


def _split_indexes(body: bytes) -> tuple[tuple[int, ...], bytes]:
    """Splits off the message indexes, which select one of the schema's message types.

    A count of 0 selects the first.
    """
    count, place = _zigzag(body, 0)
    if count > MAX_NESTING:
        raise _bad_prefix()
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
    raise _bad_prefix()


def _bad_prefix() -> ImageError:
    return ImageError("bad_record", "its prefix names no Protobuf message of its schema; check its producer")


@cached_lookup
def _look_up(registry: Registry, schema_id: SchemaId, indexes: tuple[int, ...], field: str) -> list[int]:
    text = registry.schema(schema_id, "PROTOBUF")["schema"]
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError):
        raise ImageError(
            "bad_record", f"the registry gives schema {schema_id} in no readable form; give --image-field as numbers"
        ) from None
    siblings = file.message_type
    for index in indexes:
        if index >= len(siblings):
            raise _bad_prefix()
        siblings = (message := siblings[index]).nested_type
    path: list[FieldDescriptorProto] = []
    for name in field.split("."):
        if path:
            message = _message_named(file, path[-1].type_name, field)
        fields = {member.name: member for member in message.field}
        if name not in fields:
            raise ImageError(
                "bad_record", f"{message.name} has no field {name!r}, only {list(fields)}; set --image-field"
            )
        path.append(fields[name])
    return [step.number for step in path]


def _message_named(file: FileDescriptorProto, type_name: str, field: str) -> DescriptorProto:
    """Finds a message type by name. A registry may give the name in full, or as the .proto file spelled it."""
    waiting = [(f".{file.package}".rstrip("."), message) for message in file.message_type]
    for scope, message in waiting:
        if type_name and f"{scope}.{message.name}".endswith("." + type_name.lstrip(".")):
            return message
        waiting += [(f"{scope}.{message.name}", nested) for nested in message.nested_type]
    raise ImageError(
        "bad_record",
        f"--image-field {field} leads through {type_name or 'a plain value'}, which is no message of the schema's "
        "own file; give the fields' numbers instead, such as 2.1",
    )
