"""Rows for the stream core, and a changelog that is kept in memory."""

from dataclasses import replace

import numpy as np

from benchmarks.incidents.streams import batch_of
from lpath_stream.kafka.consumer import Commit, Record
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.scoring.scorer_fitting import Reference, fit_scorer
from lpath_stream.scoring.view import ViewSpec
from lpath_stream.stream.detectors.drift.detector import DriftDetector
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.step import Stream
from lpath_stream.worker.changelog import Changelog
from lpath_stream.worker.commits import OffsetMetadata

NAMES = ["detail", "residual", "mean_red", "mean_green", "mean_blue"]


def normal(count, seed=1):
    """The channels share their brightness, so that a swap moves none of them far."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, 5))
    rows[:, 2:] = rng.normal(size=(count, 1)) + 0.15 * rows[:, 2:] + [0.1, 0, -0.1]
    return rows.astype(np.float32)


def blurred(count, seed=2):
    return normal(count, seed) - np.float32([4.5, 0, 0, 0, 0])


WORDING = {name: {"high": f"more {name}", "low": f"less {name}"} for name in NAMES}
REFERENCE = Reference(normal(2000, seed=10), np.arange(2000) % 5)
SCORER = fit_scorer(
    WORDING, [ViewSpec("all", "standard", "mahalanobis", NAMES[:2])], REFERENCE, normal(2000, seed=11)
).scorer
DETECTOR = DriftDetector(SCORER, "m")


def records(*parts, sources=None, times=None, walls=None, first_offset=0):
    """A row of NaN stands for a dead letter."""
    rows = np.concatenate(parts)
    batch, is_scored = batch_of(rows, first_offset), ~np.isnan(rows[:, 0])
    return replace(
        batch,
        rows=np.where(is_scored[:, None], rows, 0),
        is_scored=is_scored,
        is_faulty=~is_scored,
        sources=sources or batch.sources,
        timestamps=batch.timestamps if times is None else np.asarray(times),
        observed_at=batch.observed_at if walls is None else np.asarray(walls),
    )


def new_stream(detector=DETECTOR):
    return Stream("t/id/0", detector.name, since=0)


def step(stream, batch, detector=DETECTOR, **rules):
    """Leaves out the reasons of the verdicts, which are slow."""
    return stream.follow(batch, detector.score(batch), detector, IncidentRules(**rules), ())


def told(incidents):
    return [(incident.kind, incident.state, incident.source) for incident in incidents]


class StoredState:
    """Stands for `T.state` and for the commits that point into it."""

    name, partitions = "t.state", 1

    def __init__(self):
        self.written, self.commit, self.records_read = [], None, 0
        self._changelog, self._snapshot_at = Changelog(self, TopicInfo("t", "id", 1)), None

    def write(self, stream, step, is_committed=True):
        outputs = self._changelog.write(0, stream, step)
        if is_committed and outputs[0].snapshot_of is not None:
            self._snapshot_at = len(self.written)
        self.written += [Record(self.name, 0, at, 0, o.key, o.value) for at, o in enumerate(outputs, len(self.written))]
        if is_committed:
            noted = OffsetMetadata("t", (0, len(self.written) - 1), self._snapshot_at)
            self.commit = Commit(stream.next_offset, str(noted))
        return outputs

    def restore(self):
        """As another worker does."""
        self._changelog, streams = Changelog(self, TopicInfo("t", "id", 1)), {}
        self._changelog.restore(streams, {0: self.commit})
        return streams.get(0)

    def compact(self):
        latest = {record.key: record for record in self.written}
        self.written = [r if latest[r.key] is r and r.value else r._replace(key=None, value=None) for r in self.written]

    def message(self, index, offset):
        return self.written[offset].value

    def records(self, index, offsets):
        self.records_read = len(offsets)
        return self.written[offsets.start : offsets.stop]
