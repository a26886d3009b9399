"""Whether one source's images have changed: more small p-values, or a statistic that has moved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.incidents.cusum import FULL_WEIGHT, Cusum, Evidence, threshold_for
from lpath_stream.scoring.incidents.events import Events, upper_bound
from lpath_stream.scoring.incidents.pace import CAUTION, Pace
from lpath_stream.scoring.rows import Floats

LEARNING_IMAGES = 200
# A camera that stands still adds nothing, unless what it shows is rare; and it must be able to recover.
LEAST_RARE_WEIGHT, LEAST_RECOVERY_WEIGHT = FULL_WEIGHT // 256, FULL_WEIGHT // 32
RARE_TESTS = slice(2)  # of P_VALUE_TESTS


@dataclass
class Look:
    """One camera among many is rarely like their mixture, so its first images say what is usual for it."""

    hits: Evidence  # weighted, for each event of the signals
    count: int = 0
    is_learnt: bool = False
    is_inherited: bool = False  # from another model, until the open incident closes

    def bounds(self) -> Floats:
        if not self.is_learnt:
            return np.ones(len(self.hits))
        return upper_bound(self.hits / FULL_WEIGHT, self.count / FULL_WEIGHT)


class DriftTest:
    def __init__(self, cusum: Cusum, pace: Pace, look: Look | None) -> None:
        self.cusum, self._pace, self._look = cusum, pace, look
        self._evidence: Evidence | None = None

    @classmethod
    def start(cls, events: Events, learns_look: bool, earlier: "DriftTest | None") -> Self:
        """Another model's evidence means nothing to this one, so an open incident must prove its recovery anew."""
        is_open, size = earlier is not None and earlier.cusum.is_open, len(events.usual)
        look = Look(np.zeros(size, np.int64)) if learns_look else None
        if look and is_open and earlier and earlier._look and len(earlier._look.hits) == size:
            look = replace(earlier._look, is_inherited=True)  # or the fault would pass for the source's look
        pace = Pace(np.zeros(len(events.baseline.steps), np.int64))
        return cls(Cusum(np.zeros(events.tests, np.int64), is_open), pace, look)

    def changes(
        self, events: Events, signals: Floats, steps: Floats, scores: Floats, p_values: Floats, images_between: float
    ) -> Iterator[int]:
        """The rows that open or close an incident. `steps` are the signals' differences from the row before."""
        hits, of_p_values, is_far = events.hits(signals), events.of_p_values(p_values), scores > events.far_score
        moved, can_move = steps > events.baseline.steps[:, None], np.isfinite(events.baseline.steps)
        threshold, start = threshold_for(images_between, events.tests), 0
        while start < len(scores):
            was_open, end = self.cusum.is_open, start + self._pace.left_in_block
            evidence = self._weighted(events, of_p_values[:, start:end], hits[:, start:end], is_far[start:end])
            change = self.cusum.advance(evidence, threshold)
            end = end if change is None else start + change + 1
            if not was_open:  # a fault must not teach what is usual
                self._learn(hits[:, start:end], moved[:, start:end], can_move)
            elif change is not None and self._look and self._look.is_inherited:
                self._look, self._evidence = Look(np.zeros_like(self._look.hits)), None
            if change is not None:
                yield end - 1
            start = end

    def state(self) -> dict[str, Any]:
        pace, look = self._pace, self._look
        return {
            "cusum": self.cusum.state(),
            "pace": [pace.moves.tolist(), pace.chances, pace.seen, pace.weight],
            "look": look and [look.hits.tolist(), look.count, look.is_learnt, look.is_inherited],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        pace, look = state["pace"], state["look"]
        return cls(
            Cusum.from_state(state["cusum"]),
            Pace(np.array(pace[0], np.int64), *pace[1:]),
            look and Look(np.array(look[0], np.int64), *look[1:]),
        )

    def _weighted(
        self, events: Events, of_p_values: Evidence, hits: NDArray[np.bool_], is_far: NDArray[np.bool_]
    ) -> Evidence:
        if self._evidence is None:
            self._evidence = events.of_hits(self._look.bounds() if self._look else None)
        weights = np.full(events.tests, self._pace.weight)
        if self.cusum.is_open:
            weights[:] = min(FULL_WEIGHT, max(CAUTION * self._pace.weight, LEAST_RECOVERY_WEIGHT))
        elif self._pace.weight < LEAST_RARE_WEIGHT:
            weights[RARE_TESTS] = LEAST_RARE_WEIGHT
        tests, (miss, hit) = len(of_p_values), self._evidence[:, :, None] * weights[len(of_p_values) :, None]
        evidence = np.empty((events.tests, len(is_far)), np.int64)
        np.multiply(of_p_values, weights[:tests, None], out=evidence[:tests])
        np.multiply(hits, hit - miss, out=evidence[tests:])
        evidence[tests:] += miss
        if is_far.any():
            evidence[:, is_far] = FULL_WEIGHT * np.vstack(
                [of_p_values[:, is_far], np.where(hits[:, is_far], *self._evidence[::-1, :, None])]
            )
        return evidence

    def _learn(self, hits: NDArray[np.bool_], moved: NDArray[np.bool_], can_move: NDArray[np.bool_]) -> None:
        look = self._look if self._look and not self._look.is_learnt else None
        if look:
            look.hits = look.hits + self._pace.weight * hits.sum(axis=1)
            look.count += self._pace.weight * hits.shape[1]
        if self._pace.add(moved, can_move) and look and look.count >= LEARNING_IMAGES * FULL_WEIGHT:
            look.is_learnt, self._evidence = True, None
