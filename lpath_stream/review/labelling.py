"""Marks alerts, and takes that back. A label is shown only once it is stored."""

import threading
from collections import defaultdict, deque
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from lpath_stream.log.labels import ImageKey, Judgement, Label, encode_labels
from lpath_stream.log.messages import EPOCH
from lpath_stream.log.reader.protocol import LogReader
from lpath_stream.review.alerts import Filter
from lpath_stream.review.index import Index

MOST_UNDONE = 100
COLUMNS = """id, image_sha256, label,
    (SELECT labelled_at FROM labels WHERE (labels.id, labels.image_sha256) = (alerts.id, alerts.image_sha256)) AS at"""


class Labeller:
    def __init__(self, index: Index, reader: LogReader, reviewer: str) -> None:
        self._index, self._reader, self._reviewer = index, reader, reviewer
        self._lock, self._last_at = threading.Lock(), EPOCH
        self._done: deque[dict[Judgement, list[ImageKey]]] = deque(maxlen=MOST_UNDONE)  # by their earlier label

    def mark(self, chosen: Filter, label: Judgement) -> int:
        """Labels the selected alerts, and counts those that changed.

        Alerts that have a label already are taken for exceptions and keep it, unless all of them have the same one.
        """
        with self._lock:
            unmarked = replace(chosen, label="unmarked") if label and chosen.label is None else chosen
            rows = unmarked.select(self._index, COLUMNS)
            if not rows and len(chosen.select(self._index, "DISTINCT label")) == 1:
                rows = chosen.select(self._index, COLUMNS)
            earlier: dict[Judgement, list[ImageKey]] = defaultdict(list)
            for row in rows:
                if row["label"] != label:
                    earlier[row["label"]].append(ImageKey(row["id"], row["image_sha256"]))
            if images := [image for alike in earlier.values() for image in alike]:
                # The newest label counts, and another reviewer's clock may be ahead.
                self._last_at = max(self._last_at, EPOCH + timedelta(microseconds=max(row["at"] or 0 for row in rows)))
                self._store(images, label)
                self._done.append(earlier)
            return len(images)

    def undo(self) -> int:
        with self._lock:
            if not self._done:
                return 0
            for label, images in self._done[-1].items():
                self._store(images, label)
            return sum(map(len, self._done.pop().values()))

    def _store(self, images: list[ImageKey], label: Judgement) -> None:
        self._last_at = at = max(datetime.now(UTC), self._last_at + timedelta(microseconds=1))
        self._reader.write_labels(encode_labels(images, label, self._reviewer, at))
        self._index.add_labels([Label(*image, label, self._reviewer, at) for image in images])
