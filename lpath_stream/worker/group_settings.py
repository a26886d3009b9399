"""How a group watches its topic. Each commit notes it, so that a worker that would watch otherwise is refused."""

from collections.abc import Iterable
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from lpath_stream.errors import UsageError

DETECTOR_WORDS = {"camera": "the profile camera"}


class GroupSettings(NamedTuple):
    since: int  # when the group took these settings, in ms; the newest holds
    detector: str
    source_rule: str | None
    forwards: bool = False

    def __str__(self) -> str:
        return f"{self.since},{self.detector},{quote(self.source_rule or '', safe='')}" + ",forward" * self.forwards

    @classmethod
    def newest(cls, texts: Iterable[str | None]) -> Self | None:
        fields = (text.split(",") for text in texts if text)
        valid = (f for f in fields if len(f) >= 3 and f[0].isdecimal())
        found = [cls(int(f[0]), f[1], unquote(f[2]) or None, "forward" in f[3:]) for f in valid]
        return max(found, key=lambda watch: watch.since, default=None)

    def following(self, theirs: Self | None, others_are_running: bool) -> Self:
        """Returns what this worker should note, or raises if it would lose what the group has learned."""
        if theirs is None:
            return self
        check_same_detector(self.detector, theirs.detector)
        if theirs[1:] == self[1:]:
            return theirs
        if others_are_running and theirs.forwards != self.forwards:
            raise UsageError(
                "Either this worker or the group's running ones have --forward, but not both. The records of some "
                "partitions would never reach the next stage. Give it the same setting. To change it for all, stop "
                "the others first, or pass --take-over once."
            )
        if others_are_running:
            raise UsageError(
                f"The group's running workers have {_flag(theirs.source_rule)}, and this one has "
                f"{_flag(self.source_rule)}. Sources would come and go with their partitions. Give it the same "
                "setting. To change it for all, stop the others first, or pass --take-over once."
            )
        return self._replace(since=max(self.since, theirs.since + 1))


def check_same_detector(ours: str, theirs: str) -> None:
    if ours != theirs:
        this, that = (DETECTOR_WORDS.get(name, "a profile other than camera") for name in (ours, theirs))
        raise UsageError(
            f"The group's state comes from a bundle of {that}, and this bundle is of {this}. It would forget every "
            "source and close the open incidents. Use a bundle like the earlier one. To change for good, start the "
            "worker with --take-over once."
        )


def _flag(source_rule: str | None) -> str:
    return f"--source-from {source_rule}" if source_rule else "no --source-from"
