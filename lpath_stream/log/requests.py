"""The messages of `T.control`."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from lpath_stream.log.messages import to_json
from lpath_stream.log.schema import SCHEMA_VERSION


@dataclass(frozen=True)
class Request:
    """Asks the workers to accept a source's current view as normal, or to erase its state."""

    source: str | None
    topic_id: str | None  # of the input
    end_offsets: list[int]  # by partition: it takes effect after the records that had been sent by then
    requested_at: int  # in ms
    erases: bool = False

    def encode(self) -> bytes:
        content = {name: value for name, value in asdict(self).items() if name != "erases"}
        return to_json({"schema_version": SCHEMA_VERSION, "erase" if self.erases else "accept": content}).encode()

    @classmethod
    def decode(cls, content: bytes | None) -> Self | None:
        """Parses a request, and returns None for any other message."""
        try:
            message = json.loads(content or b"")
            stored = message["erase" if (erases := "erase" in message) else "accept"]
            source, ends, when = stored["source"], list(map(int, stored["end_offsets"])), int(stored["requested_at"])
            return cls(source if source is None else str(source), stored["topic_id"], ends, when, erases)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            return None
