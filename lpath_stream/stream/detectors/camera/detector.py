"""The camera detector: each source is a fixed camera, and is judged against its own past."""

import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from lpath_stream.common.fault_names import OTHER
from lpath_stream.scoring.reasons import Reason
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.batch import Batch, Columns, object_column
from lpath_stream.stream.detectors.camera.camera import MOST_PIECES, Camera
from lpath_stream.stream.detectors.camera.findings import Finding, Observation
from lpath_stream.stream.detectors.camera.known import KnownCameras
from lpath_stream.stream.incidents import Transition
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.sources import Source, SourceLimits, Transitions

MOST_CAMERAS = 20_000  # in a partition. Cameras can't usefully share a state, so --max-sources would be too few
# Each camera's first row of a day holds its state from before that row, so that replay can start from any day.
SNAPSHOT, NEW_CAMERA, DAY_MS = "camera_state", b"new", 86_400_000
FLAGS, PART = struct.Struct("<?i"), struct.Struct("<HI")
UNJUDGED = Observation(score=0.0, p_value=1.0, is_ood=False, reasons=(), is_learning=True, changes=())


@dataclass(slots=True)
class CameraState:
    camera: Camera | None = None  # from the source's second record on: a key that never comes again must cost little
    is_learning: bool = True
    day: int = -1  # of its latest snapshot

    @classmethod
    def from_parts(cls, parts: Mapping[int, bytes]) -> Self:
        header = parts[0][FLAGS.size :]
        return cls(Camera.from_pieces({**parts, 0: header}) if header else None, *FLAGS.unpack_from(parts[0]))

    @classmethod
    def from_snapshot(cls, content: bytes) -> Self | None:
        """Returns None if it is damaged."""
        parts, at = {}, 0
        try:
            while at < len(content):
                number, size = PART.unpack_from(content, at)
                at += PART.size + size
                parts[number] = content[at - size : at]
            return cls.from_parts(parts)
        except (ValueError, KeyError, IndexError, struct.error):
            return None

    def snapshot(self) -> bytes:
        return b"".join(PART.pack(number, len(part)) + part for number, part in self.all_parts().items())

    @property
    def most_parts(self) -> int:
        return MOST_PIECES if self.camera else 1

    def changed_parts(self) -> dict[int, bytes]:
        return self._with_flag(self.camera.changed_pieces() if self.camera else {})

    def all_parts(self) -> dict[int, bytes]:
        return self._with_flag(self.camera.all_pieces() if self.camera else {})

    def accept(self) -> list[str]:
        return [closing.kind for closing in self.camera.accept()] if self.camera else []

    def _with_flag(self, pieces: dict[int, bytes]) -> dict[int, bytes]:
        return pieces | {0: FLAGS.pack(self.is_learning, self.day) + pieces.get(0, b"")}


class CameraDetector:
    name = "camera"
    is_adaptive = True
    score_columns: tuple[str, ...] = ("bundle_score",)
    history_columns: tuple[str, ...] = ("score", "p_value", "is_ood", "is_learning")
    input_columns: tuple[str, ...] = ("false_alarm_rate", "look")

    def __init__(self, scorer: Scorer, known: KnownCameras) -> None:
        self.scorer, self._known = scorer, known

    def limits(self, rules: IncidentRules) -> SourceLimits:
        return SourceLimits(MOST_CAMERAS, "cameras", expects_unnamed=True)

    def score(self, batch: Batch) -> Columns:
        return {"bundle_score": self.scorer.scores(batch.rows)}

    def observe(
        self, batch: Batch, scores: Columns, records: dict[Source, list[int]], rules: IncidentRules
    ) -> tuple[Columns, Transitions]:
        seen, transitions = [UNJUDGED] * len(batch), Transitions()
        snapshots, logged = object_column([None] * len(batch)), scores.get(SNAPSHOT)  # only replay gives those
        for source, indices in records.items():
            for at in indices:
                if logged is not None and logged[at]:
                    source.state = None if logged[at] == NEW_CAMERA else CameraState.from_snapshot(logged[at])
                day = batch.not_in_future(int(batch.timestamps[at]), at) // DAY_MS
                if source.state is None:
                    source.state, snapshots[at] = CameraState(day=day if batch.is_scored[at] else -1), NEW_CAMERA
                    continue
                state = cast(CameraState, source.state)
                state.camera = state.camera or Camera()
                if not batch.is_scored[at]:
                    continue
                if day > state.day:
                    state.day = day
                    snapshots[at] = state.snapshot()
                rate, time = float(batch.false_alarm_rates[at]), max(0, int(batch.timestamps[at]))
                seen[at] = state.camera.observe(batch.descriptors[at], self._known, rate, rules.frozen_after, time)
                state.is_learning = seen[at].is_learning
                for change in seen[at].changes:
                    transitions.append((source, Transition(at, change.kind, change.opens, _reasons(change.reasons))))
        verdicts: Columns = {name: np.array([getattr(frame, name) for frame in seen]) for name in self.history_columns}
        verdicts["reasons"] = object_column([_reasons(frame.reasons) for frame in seen])
        return verdicts | {SNAPSHOT: snapshots}, transitions

    def explain(self, batch: Batch, verdicts: Columns) -> Columns:
        """A frame has no named cause: its incident names the fault. Replay has no image, and needs the descriptor."""
        return {
            "cause": object_column([OTHER if is_ood else None for is_ood in verdicts["is_ood"]]),
            "look": object_column([descriptor.tobytes() for descriptor in batch.descriptors]),
        }


def _reasons(findings: Iterable[Finding]) -> tuple[Reason, ...]:
    return tuple(Reason("camera", finding.statistic, "high", finding.words) for finding in findings)
