"""The event notifications of S3, and of stores that copy them, such as MinIO."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus

from lpath_stream.common.wording import plain
from lpath_stream.errors import ImageError

# Not ObjectCreated:*, under which MinIO also reports changes of tags and retention.
S3_WRITE_EVENTS = tuple(f"ObjectCreated:{how}" for how in ("Put", "Post", "Copy", "CompleteMultipartUpload"))


def new_objects(message: Mapping[str, Any]) -> list[str]:
    """Returns the addresses of the new objects in an event notification of S3 or a compatible store such as MinIO.

    The list is empty if the message is not a notification.
    """
    if message.get("Event") == "s3:TestEvent":
        raise ImageError("no_new_object", "it is the bucket's test event, which can be ignored")
    addresses, event = [], ""
    records = message.get("Records")
    for record in records if isinstance(records, list) else ():
        match record:
            case {"eventName": str(event), "s3": {"bucket": {"name": str(bucket)}, "object": {"key": str(key)}}}:
                if event.endswith(S3_WRITE_EVENTS) and not (key := unquote_plus(key)).endswith("/"):
                    addresses.append(f"s3://{bucket}/{key}")
    if event and not addresses:
        raise ImageError(
            "no_new_object",
            f"the event {plain(event)[:60]} names no new file; have the bucket notify only of s3:ObjectCreated",
        )
    return addresses
