"""Follows a dotted path through a Protobuf schema, to the numbers and types of its fields."""

import base64
from typing import NamedTuple, TypeVar

from google.protobuf.descriptor_pb2 import DescriptorProto, EnumDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.message import DecodeError

from lpath_stream.errors import ImageError
from lpath_stream.inputs.messages.registry import Registry, SchemaId, cached_lookup

Declared = TypeVar("Declared", DescriptorProto, EnumDescriptorProto)


class Step(NamedTuple):
    number: int
    key: bytes | None = None  # then the field is a map, and only the entry with this key counts


class Route(NamedTuple):
    steps: list[Step]
    type: int | None = None  # of the last field; None without a schema
    has_default: bool = False  # then a zero or an empty text is left out of the message
    enum_names: dict[int, str] | None = None


def bad_prefix() -> ImageError:
    return ImageError("bad_record", "its prefix names no Protobuf message of its schema; check its producer")


@cached_lookup
def route_to(registry: Registry, schema_id: SchemaId, indexes: tuple[int, ...], path: str, flag: str) -> Route:
    """`indexes` select the schema's message type, and `flag` is the setting that gave the path."""
    text = registry.schema(schema_id, "PROTOBUF")["schema"]
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError):
        raise ImageError(
            "bad_record", f"the registry gives schema {schema_id} in no readable form; give {flag} as numbers"
        ) from None
    siblings = file.message_type
    for index in indexes:
        if index >= len(siblings):
            raise bad_prefix()
        siblings = (message := siblings[index]).nested_type
    steps: list[Step] = []
    field = Field()
    for name in path.split("."):
        if steps:
            message = _message_named(file, field.type_name, f"{flag} {path}")
        if message.options.map_entry:
            steps[-1] = steps[-1]._replace(key=name.encode())
            name = "value"
        fields = {member.name: member for member in message.field}
        if name not in fields:
            raise ImageError("bad_record", f"{message.name} has no field {name!r}, only {list(fields)}; set {flag}")
        steps.append(Step((field := fields[name]).number))
    is_optional = field.proto3_optional or field.HasField("oneof_index") or field.label == Field.LABEL_REPEATED
    enums = [(scope, enum) for scope, holder in _scopes(file) for enum in holder.enum_type]
    enum = _named(enums, field.type_name)
    kind = Field.TYPE_ENUM if enum else field.type if field.HasField("type") else None
    names = {value.number: value.name for value in enum.value} if enum else None
    return Route(steps, kind, file.syntax == "proto3" and not is_optional, names)


def _scopes(file: FileDescriptorProto) -> list[tuple[str, FileDescriptorProto | DescriptorProto]]:
    """Lists the file and every message in it, each with its full name."""
    found: list[tuple[str, FileDescriptorProto | DescriptorProto]] = [(f".{file.package}".rstrip("."), file)]
    for scope, holder in found:
        found += [(f"{scope}.{message.name}", message) for message in _messages_in(holder)]
    return found


def _messages_in(holder: FileDescriptorProto | DescriptorProto) -> list[DescriptorProto]:
    return list(holder.message_type if isinstance(holder, FileDescriptorProto) else holder.nested_type)


def _named(candidates: list[tuple[str, Declared]], type_name: str) -> Declared | None:
    """A registry may give a type's name in full, or as the .proto file spelled it."""
    ending = "." + type_name.lstrip(".")
    return next((found for scope, found in candidates if type_name and f"{scope}.{found.name}".endswith(ending)), None)


def _message_named(file: FileDescriptorProto, type_name: str, setting: str) -> DescriptorProto:
    messages = [(scope, message) for scope, holder in _scopes(file) for message in _messages_in(holder)]
    if message := _named(messages, type_name):
        return message
    raise ImageError(
        "bad_record",
        f"{setting} leads through {type_name or 'a plain value'}, which is no message of the schema's "
        "own file; give the fields' numbers instead, such as 2.1",
    )
