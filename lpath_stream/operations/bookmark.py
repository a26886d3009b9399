"""A file that remembers how far `alerts` has read, so that a restart misses nothing."""

import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lpath_stream.common.durable import write_durably
from lpath_stream.errors import UsageError
from lpath_stream.kafka.consumer import Partition
from lpath_stream.kafka.topic_admin import TopicInfo

SAVE_SECONDS = 1


class Bookmark:
    """Keeps the next offset to read in each partition. Without a path it saves nothing."""

    def __init__(self, path: Path | None, topics: list[TopicInfo]) -> None:
        self._path, self._ids = path, {topic.name: topic.id for topic in topics}
        self._offsets: dict[str, int] = {}
        self._saved_at = 0.0
        if path and path.exists():
            try:
                self._offsets = {name: int(offset) for name, offset in json.loads(path.read_bytes())["offsets"].items()}
            except (ValueError, KeyError, TypeError, AttributeError):
                raise UsageError(f"{str(path)!r} is not a bookmark. Give --bookmark a new file.") from None
        self.is_new = not self._offsets

    def among(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {
            partition: self._offsets[self._name(*partition)]
            for partition in partitions
            if self._name(*partition) in self._offsets
        }

    def move(self, offsets: Mapping[Any, int], at_once: bool) -> None:
        """Updates offsets, which are keyed by topic and partition. Unless `at_once`, it saves at most once a second."""
        self._offsets |= {self._name(*partition): offset for partition, offset in offsets.items()}
        if self._path and (at_once or time.monotonic() - self._saved_at > SAVE_SECONDS):
            draft = self._path.with_name(f".{self._path.name}.new")
            write_durably(draft, json.dumps({"offsets": self._offsets}).encode())
            draft.replace(self._path)
            self._saved_at = time.monotonic()

    def _name(self, topic: str, partition: int) -> str:
        return f"{topic}/{self._ids[topic]}/{partition}"
