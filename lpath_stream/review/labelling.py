"""Marks images, takes that back, and gives them their true classes. A label is shown only once it is stored."""

import threading
from collections import defaultdict, deque
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from lpath_stream.log.labels import (
    ImageKey,
    Judgement,
    RandomSample,
    decode_labels,
    encode_classes,
    encode_labels,
    encode_sample,
)
from lpath_stream.log.messages import EPOCH
from lpath_stream.log.reader.protocol import LogReader
from lpath_stream.review.alerts import Filter
from lpath_stream.review.index import Index

MOST_UNDONE, MOST_TABS = 100, 50
COLUMNS = "id, image_sha256, label, (SELECT max(version) FROM changes WHERE image = number) AS version"
LABEL_OF = "SELECT label, labelled_at FROM {} WHERE (id, image_sha256) = (?, ?)"


class OutOfDateError(Exception):
    """What the page showed is no longer so."""


class Shown(NamedTuple):
    """What a page showed of the images that it asks to mark."""

    size: int
    version: int


class Outcome(NamedTuple):
    changed: int
    left: int  # by an undo
    versions: tuple[int, int]  # before and after, were there no other change between them


class _Marking(NamedTuple):
    label: Judgement
    earlier: dict[ImageKey, Judgement]


class Labeller:
    def __init__(self, index: Index, reader: LogReader, reviewer: str) -> None:
        self._index, self._reader, self._reviewer = index, reader, reviewer
        self._lock, self._last_at = threading.Lock(), EPOCH
        self._done: dict[str, deque[_Marking]] = {}  # by tab

    def mark(self, chosen: Filter, label: Judgement, shown: Shown, tab: str) -> Outcome:
        """Marks exactly the selected images."""
        with self._lock:
            before, rows = self._index.version, chosen.select(self._index, COLUMNS)
            if len(rows) != shown.size or any((row["version"] or 0) > shown.version for row in rows):
                raise OutOfDateError("These images were changed elsewhere since they were shown. Look again.")
            earlier = {ImageKey(row["id"], row["image_sha256"]): row["label"] for row in rows if row["label"] != label}
            if earlier:
                self._mark(list(earlier), label)
                self._done[tab] = self._done.pop(tab, deque(maxlen=MOST_UNDONE))
                self._done[tab].append(_Marking(label, earlier))
                if len(self._done) > MOST_TABS:
                    del self._done[next(iter(self._done))]
            return self._outcome(before, len(earlier))

    def undo(self, tab: str) -> Outcome:
        """Takes back a tab's last marking, but for the images that others have marked since."""
        with self._lock:
            before = self._index.version
            if not (done := self._done.get(tab)):
                return self._outcome(before, 0)
            restored: dict[Judgement, list[ImageKey]] = defaultdict(list)
            for image, earlier in done[-1].earlier.items():
                if self._stored("labels", image).get("label") == done[-1].label:
                    restored[earlier].append(image)
            for label, images in restored.items():
                self._mark(images, label)
            count = sum(map(len, restored.values()))
            return self._outcome(before, count, len(done.pop().earlier) - count)

    def classify(self, image: ImageKey, true_class: str | None, shown: str | None) -> None:
        with self._lock:
            if (now := self._stored("classes", image).get("label")) not in (shown, true_class):
                raise OutOfDateError("Its class was changed elsewhere since it was shown. Look again.")
            if now != true_class:
                self._store(list(encode_classes({image: true_class}, self._reviewer, self._time("classes", [image]))))

    def add_sample(self, sample: RandomSample) -> None:
        with self._lock:
            self._store([encode_sample(sample, self._reviewer, datetime.now(UTC))])

    def _outcome(self, before: int, changed: int, left: int = 0) -> Outcome:
        after = self._index.version
        return Outcome(changed, left, (before if after == before + changed else after, after))

    def _mark(self, images: list[ImageKey], label: Judgement) -> None:
        self._store(list(encode_labels(images, label, self._reviewer, self._time("labels", images))))

    def _stored(self, table: str, image: ImageKey) -> dict[str, Any]:
        return next(iter(self._index.rows(LABEL_OF.format(table), image)), {})

    def _time(self, table: str, images: list[ImageKey]) -> datetime:
        """The newest label counts, and another reviewer's clock may be ahead."""
        newest = EPOCH + timedelta(microseconds=max(self._stored(table, one).get("labelled_at", 0) for one in images))
        self._last_at = max(datetime.now(UTC), max(self._last_at, newest) + timedelta(microseconds=1))
        return self._last_at

    def _store(self, messages: list[bytes]) -> None:
        self._reader.write_labels(messages)
        stored = [decode_labels(message) for message in messages]
        with self._index.lock:
            for labels in stored:
                self._index.add_labels(labels)
