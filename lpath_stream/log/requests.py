"""The messages of `T.control`."""

import json
from dataclasses import dataclass
from typing import Self

from lpath_stream.common.stored import stored_as, to_stored
from lpath_stream.log.messages import to_json
from lpath_stream.log.schema import SCHEMA_VERSION


@stored_as("source topic_id end_offsets requested_at")
@dataclass(frozen=True)
class AcceptRequest:
    """Asks the workers to accept a camera's current view as normal."""

    source: str | None
    topic_id: str | None  # of the input
    end_offsets: list[int]  # by partition: it takes effect after the records that had been sent by then
    requested_at: int  # in ms

    def encode(self) -> bytes:
        return to_json({"schema_version": SCHEMA_VERSION, "accept": to_stored(self)}).encode()

    @classmethod
    def decode(cls, content: bytes | None) -> Self | None:
        """Parses a request, and returns None for any other message."""
        try:
            stored = json.loads(content or b"")["accept"]
            source, ends, when = stored["source"], list(map(int, stored["end_offsets"])), int(stored["requested_at"])
            return cls(source if source is None else str(source), stored["topic_id"], ends, when)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            return None
