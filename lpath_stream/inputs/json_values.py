"""Finds an image in a JSON value or a record, and reads the common JSON forms of bytes, pixels and S3 events."""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_plus

import numpy as np

from lpath_stream.common.wording import plain
from lpath_stream.errors import ImageError
from lpath_stream.inputs.arrays import is_stack, npy_from_array
from lpath_stream.inputs.fetching.addresses import is_address

LEAST_IMAGE_LENGTH = 64  # of text, bytes or a list that advice takes for an image
MOST_SEARCHED = 10_000

# Not ObjectCreated:*, under which MinIO also reports changes of tags and retention.
S3_WRITE_EVENTS = tuple(f"ObjectCreated:{how}" for how in ("Put", "Post", "Copy", "CompleteMultipartUpload"))


def images_at(record: Any, field: str) -> list[Any]:
    """Returns the values at a dotted path through records and lists. A name that contains dots is tried first.

    Every entry of a list on the way may hold an image. The one that a number chooses comes first.
    """
    if isinstance(record, Mapping) and field in record:
        return [] if record[field] is None else [record[field]]
    name, _, rest = field.partition(".")
    if isinstance(record, Mapping):
        return images_at(record[name], rest) if rest and name in record else []
    if not isinstance(record, list):
        return []
    if not (name.isdecimal() and int(name) < len(record)):
        return [found for entry in record if isinstance(entry, Mapping) for found in images_at(entry, field)]
    if rest:
        each = [images_at(entry, rest) for entry in record]
    else:
        each = [[] if entry is None else [entry] for entry in record]
    chosen = each.pop(int(name))
    return chosen and chosen + [found for others in each for found in others]


def value_at(record: Any, path: str) -> Any:
    """Returns the value at a dotted path, or None. A list on the way gives its first entry, unless a number chooses."""
    if type(record) is dict and path in record:  # the usual case, for which the rest would be slow
        return record[path]
    found = images_at(record, path)
    return found[0] if found else None


def inside_wrapper(value: Mapping[str, Any]) -> Any:
    """Returns the content of an object that only wraps bytes or a tensor, and None for any other object."""
    match value:
        case {"type": "Buffer", "data": list(inner)}:  # Node.js
            return inner
        case {"0": int(), "1": int()}:  # JavaScript's Uint8Array
            return [value.get(str(index)) for index in range(len(value))]
        case {"b64": str(inner)}:  # TensorFlow Serving and KServe
            return inner
        case {"$binary": {"base64": str(inner)} | str(inner)}:  # MongoDB
            return inner
        case {"datatype": "BYTES", "data": list(inner)}:  # Triton and KServe's version 2
            return inner
        case {"datatype": str(), "shape": list(shape), "data": list(inner)}:
            try:
                return np.reshape(inner, shape).tolist()
            except (ValueError, TypeError, OverflowError):
                raise ImageError("bad_array", "the tensor's data doesn't fill its shape; send it whole") from None
    return None


def new_objects(message: Mapping[str, Any]) -> list[str]:
    """Returns the addresses of the new objects in a notification of S3, of a store like it, or of Google's.

    The list is empty if the message is not a notification.
    """
    match message:
        case {"Type": "Notification", "Message": str(inner)}:  # as SNS wraps one
            with suppress(ValueError, RecursionError):
                message = unwrapped if isinstance(unwrapped := json.loads(inner), dict) else message
    if message.get("Event") == "s3:TestEvent":
        raise ImageError("no_new_object", "it is the bucket's test event, which can be ignored")
    events = list(_events_in(message))
    addresses = [address for _, is_write, address in events if is_write and not address.endswith("/")]
    if events and not addresses:
        raise ImageError(
            "no_new_object",
            f"the event {plain(events[-1][0])[:60]} names no new file; have the bucket notify only of s3:ObjectCreated",
        )
    return addresses


def _events_in(message: Mapping[str, Any]) -> Iterator[tuple[str, bool, str]]:
    """Yields each event's name, whether it wrote its object, and that object's address."""
    match message:
        case {
            "source": "aws.s3",
            "detail-type": str(event),
            "detail": {"bucket": {"name": str(bucket)}, "object": {"key": str(key)}},
        }:
            yield event, event == "Object Created", f"s3://{bucket}/{key}"  # EventBridge doesn't encode the key
        case {"kind": "storage#object", "bucket": str(bucket), "name": str(key)}:
            is_deleted = "timeDeleted" in message
            yield "deleted" if is_deleted else "finalized", not is_deleted, f"gs://{bucket}/{key}"
        case {"Records": list(records)}:
            for record in records:
                match record:
                    case {
                        "eventName": str(event),
                        "s3": {"bucket": {"name": str(bucket)}, "object": {"key": str(key)}},
                    }:
                        key = key if record.get("eventSource") == "ceph:s3" else unquote_plus(key)  # nor does Ceph
                        yield event, event.endswith(S3_WRITE_EVENTS), f"s3://{bucket}/{key}"


def bytes_of_numbers(values: list[Any]) -> bytes | None:
    """Converts a flat list to a file's bytes, and nested lists of pixels to .npy. Returns None for a list of images."""
    shape: list[int] = []
    first: Any = values
    while isinstance(first, list) and first:
        shape = [*shape, len(first)]
        first = first[0]
    if not isinstance(first, int | float) or is_stack(tuple(shape)):
        return None
    try:
        array = np.array(values, np.float32)
    except (ValueError, TypeError, OverflowError):
        raise ImageError("bad_array", "its rows differ in length, or hold more than numbers; send it whole") from None
    is_whole = (array == np.rint(array)).all()
    low = array.min()
    high = array.max()
    if array.ndim > 1:
        is_unsigned = is_whole and low >= 0 and 1 < high < 2**16
        return npy_from_array(array.astype(np.min_scalar_type(int(high))) if is_unsigned else array)
    if not (is_whole and low >= -128 and high <= 255):  # Java's bytes have a sign
        raise ImageError("bad_array", "a flat list must be bytes; nest pixels by rows, as HxW or HxWxC")
    return array.astype(np.int16).astype(np.uint8).tobytes()


def advice_on_field(record: Any, prefix: str = "") -> str:
    """Returns the end of an error message, which lists the record's fields and suggests the likeliest one."""
    names = f", only {[str(name)[:40] for name in list(record)[:10]]}" if isinstance(record, Mapping) else ""
    if likely := _likeliest_field(record):
        return f"{names}; set --image-field {plain(prefix + likely)[:200]}"
    return f"{names}; put the image there in base64, or name its field with --image-field"


def _likeliest_field(record: Any) -> str | None:
    waiting = deque([("", record)])
    found = list[tuple[int, str]]()
    for _ in range(MOST_SEARCHED):
        if not waiting:
            break
        path, value = waiting.popleft()
        if isinstance(value, Mapping):
            waiting += ((f"{path}.{name}", inner) for name, inner in value.items())
        elif isinstance(value, list) and value and isinstance(value[0], Mapping | str | bytes):
            waiting.append((f"{path}.0", value[0]))
        elif isinstance(value, list) and value and isinstance(value[0], list):
            found.append((MOST_SEARCHED, path))
        elif isinstance(value, str) and is_address(value):
            found.append((LEAST_IMAGE_LENGTH + len(value), path))
        elif isinstance(value, str | bytes | list) and len(value) >= LEAST_IMAGE_LENGTH:
            found.append((len(value), path))
    return max(found)[1].removeprefix(".") if found else None
