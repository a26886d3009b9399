"""Tells which incidents of an older log today's rules may not reproduce. It holds none of the older rules.

Version 2 changed the drift tests, when a source is silent and when it is forgotten, all of a camera's checks, and
whether tombstones page. Version 1 forgot no source that had been absent for under an hour.
"""

from lpath_stream.stream.batch import Batch
from lpath_stream.stream.step import Step

SHORTEST_LAPSE_MS = 3_600_000


class EarlierRules:
    """Follows one stream's state through the records that earlier rules judged. Their effects outlast an upgrade."""

    def __init__(self) -> None:
        self.has_diverged = False  # then any source may have been given another state than today
        self._changed_kinds: set[str] = set()
        self._latest = -1
        self._last_seen: dict[str | None, int] = {}
        self._lapsed: set[str | None] = set()

    def follow(self, batch: Batch, step: Step) -> None:
        self.has_diverged |= bool("is_learning" in step.verdicts or step.untracked.total())
        self._changed_kinds |= {"silent", "drift"}
        if not (batch.is_scored | batch.is_faulty).all():
            self._changed_kinds.add("dead_letters")
        if self.has_diverged:
            return
        if batch.sources.count(None) == len(batch) and self._last_seen.keys() <= {None}:
            self._last_seen[None] = self._latest = max(self._latest, int(batch.timestamps.max()))
            return
        for source, time in zip(batch.sources, batch.timestamps.tolist(), strict=True):
            self._latest = max(self._latest, time)
            if self._is_absent(source):
                self._lapsed.add(source)
            self._last_seen[source] = time

    def may_explain(self, kind: str, source: str | None) -> bool:
        """Whether the change of rules may be why an incident differs."""
        if not (self._last_seen or self.has_diverged):
            return False
        is_shared = source is None and len(self._last_seen) > 1  # it was forgotten by a count of records
        has_lapsed = source in self._lapsed or self._is_absent(source)
        return kind in self._changed_kinds or self.has_diverged or is_shared or has_lapsed

    def _is_absent(self, source: str | None) -> bool:
        return 0 <= self._last_seen.get(source, -1) <= self._latest - SHORTEST_LAPSE_MS
