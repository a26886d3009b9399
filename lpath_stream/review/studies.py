"""The page's questions that need the log to be read again: what is new, and the samples that measure accuracy."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import asdict
from typing import Any

import numpy as np

from lpath_stream.audit.accuracy import accuracy_of, is_same_class
from lpath_stream.audit.new_groups import POOL_SIZES, what_is_new
from lpath_stream.audit.pool import pool_of, rows_of_sample
from lpath_stream.log.labels import ImageKey, RandomSample
from lpath_stream.log.reader.protocol import LogReader
from lpath_stream.log.reader.selection import Selection
from lpath_stream.model.bundle import Bundle
from lpath_stream.review.alerts import Filter, members
from lpath_stream.review.index import Index

WAIT_SECONDS, MOST_KEPT, EXAMPLES = 3, 32, 8
CLASS_OF = "SELECT label FROM classes WHERE (id, image_sha256) = (?, ?)"


class Studies:
    """Works on one question at a time, in the background. An answer is None until it is ready."""

    def __init__(self, index: Index, reader: LogReader, bundles: list[Bundle]) -> None:
        self._index, self._reader, self._bundles = index, reader, bundles
        self._jobs: dict[Hashable, Future[Any]] = {}
        self._lock, self._turn = threading.Lock(), threading.Lock()

    def news(self, selection: Selection, images: int) -> dict[str, Any] | None:
        """`images` is how many the log had when the page asked, so that the answer stays until it asks again."""
        if (found := self._answer((repr(selection), images), lambda: self._find_news(selection))) is None:
            return None
        groups = []
        for group in found["groups"]:
            listed = members(self._index, Filter(set=group["set"]), EXAMPLES)
            groups.append(group | {"examples": listed["items"], "labels": listed["group"]})
        return dict(found, groups=groups)

    def sample(self, sample: RandomSample) -> dict[str, Any] | None:
        if not self._answer(sample.id, lambda: self._find_rows(sample)):
            return None
        images, query = [], "SELECT number, picture, source, time FROM images WHERE (id, image_sha256) = (?, ?)"
        for drawn in sample.images:
            true_class = self._index.value(CLASS_OF, drawn.image)
            # Seeing the prediction first would lead a person to agree with it.
            judged = (
                {"prediction": drawn.prediction, "is_right": is_same_class(true_class, drawn.prediction)}
                if true_class
                else {}
            )
            row = next(iter(self._index.rows(query, drawn.image)), {})
            images.append(
                row | judged | {"id": drawn.id, "sha": drawn.image_sha256, "name": drawn.name, "true_class": true_class}
            )
        return self.accuracy(sample) | {"items": images}

    def accuracy(self, sample: RandomSample) -> dict[str, Any]:
        classes: dict[ImageKey, str] = {one.image: self._index.value(CLASS_OF, one.image) for one in sample.images}
        found = accuracy_of(sample, classes)
        return asdict(found) | {"range": found.interval_text}

    def known_classes(self) -> list[str]:
        with self._index.lock:
            predicted = {image.prediction for sample in self._index.samples.values() for image in sample.images}
        given = self._index.rows("SELECT DISTINCT label FROM classes WHERE label IS NOT NULL LIMIT 2000")
        return sorted(predicted | {row["label"] for row in given})

    def _find_news(self, selection: Selection) -> dict[str, Any]:
        pool = pool_of(self._reader, selection, POOL_SIZES)
        news = what_is_new(pool, self._bundles)
        groups = [
            vars(group)
            | {"set": self._index.add_set(pool.take(np.asarray(group.members)).rows), "members": len(group.members)}
            | {"over_time": group.over_time and group.over_time._asdict()}
            for group in news.groups
        ]
        return {"groups": groups, "note": news.note, "images": pool.total}

    def _find_rows(self, sample: RandomSample) -> bool:
        if len(pool := rows_of_sample(self._reader, sample)):
            self._index.add_images(pool.rows)
        return True

    def _answer(self, question: Hashable, work: Callable[[], Any]) -> Any:
        with self._lock:
            if question not in self._jobs:
                self._jobs[question] = Future()
                # An executor's thread would hold up the exit until a long log was read.
                threading.Thread(target=self._run, args=(self._jobs[question], work), daemon=True).start()
            job = self._jobs[question] = self._jobs.pop(question)
            if len(self._jobs) > MOST_KEPT:
                self._jobs.pop(next(iter(self._jobs))).cancel()
        if not wait([job], WAIT_SECONDS).done or job.cancelled():
            return None
        if job.exception():
            with self._lock:
                self._jobs.pop(question, None)  # so that the next request tries again
        return job.result()

    def _run(self, job: Future[Any], work: Callable[[], Any]) -> None:
        with self._turn:
            if job.set_running_or_notify_cancel():
                try:
                    job.set_result(work())
                except Exception as error:
                    job.set_exception(error)
