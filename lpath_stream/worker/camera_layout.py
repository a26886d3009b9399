"""Notices an input in which the cameras can't be told apart, or in which a camera's frames are out of order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from lpath_stream.errors import UsageError
from lpath_stream.kafka.consumer import Record
from lpath_stream.log.messages import Origin
from lpath_stream.worker.origins import SENT_FROM

MOST_KEYS, LEAST_RETURNS, MOST_SOURCES = 256, 10, 50_000
SPREAD_CURE = (
    "A camera's frames must be in one partition, in order. Key each record by its camera (for `send`, with --key), "
    "and go on from the end of the topic."
)


class CameraLayout:
    """Follows the records that one worker reads. It remembers nothing across restarts, and decides no incident."""

    def __init__(self, source_rule: str | None) -> None:
        self._rule = source_rule
        self._returns: dict[int, Counter[bytes]] = defaultdict(Counter)  # by partition
        self._last_keys: dict[int, bytes | None] = {}
        self._times: dict[str, dict[int, list[int]]] = {}  # by source and partition: the first and the last
        self._spread: set[str] = set()

    def rewind(self) -> None:
        """Forgets the keys, since records that are read again would count twice."""
        self._returns.clear()

    def check(self, records: Sequence[Record], origins: Iterable[Origin]) -> list[str]:
        """Raises if the whole input is laid out wrongly. Otherwise it returns the cameras that are newly spread."""
        if self._rule is None:
            self._check_keys(record for record in records if SENT_FROM not in dict(record.headers))
            return []
        found = {origin.source for origin in origins if origin.source and self._is_spread(origin)} - self._spread
        self._spread |= found
        if found and 2 * len(self._spread) > len(self._times):
            raise UsageError(f"The frames of {min(found)!r} come in several partitions at once. {SPREAD_CURE}")
        return sorted(found)

    def _check_keys(self, records: Iterable[Record]) -> None:
        """Counts how often each key comes back after another. A camera whose key was changed once is still one."""
        for record in records:
            returns, is_new_turn = self._returns[record.partition], self._last_keys.get(record.partition) != record.key
            self._last_keys[record.partition] = record.key
            if record.key is None or not is_new_turn or (len(returns) >= MOST_KEYS and record.key not in returns):
                continue
            returns[record.key] += 1
            if returns[record.key] >= LEAST_RETURNS and len(returns) > 1:
                raise UsageError(
                    f"Partition {record.partition} has several keys that take turns, such as {record.key!r}. They "
                    "would be taken for one camera, whose faults would be missed. No input was skipped. Give "
                    "--source-from key; or, if each partition really is one camera, --source-from partition."
                )

    def _is_spread(self, origin: Origin) -> bool:
        """A camera that has moved to another partition is not spread, since its times there don't overlap."""
        if origin.source is None or origin.timestamp is None:
            return False
        if origin.source not in self._times and len(self._times) >= MOST_SOURCES:
            return False
        spans = self._times.setdefault(origin.source, {})
        own = spans.setdefault(origin.partition, [origin.timestamp] * 2)
        own[1] = origin.timestamp
        others = (span for span in spans.values() if span is not own)
        return any(max(own[0], first) < min(own[1], last) for first, last in others)
