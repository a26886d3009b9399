"""Whether sources' images have changed: more small p-values, or a statistic that has moved."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.baseline import upper_bound
from lpath_stream.scoring.rows import Floats
from lpath_stream.stream.cusum import FULL_WEIGHT, Evidence, are_changes, running_sums, sums_after_change
from lpath_stream.stream.detectors.drift.events import Events
from lpath_stream.stream.detectors.drift.memory import Memories
from lpath_stream.stream.detectors.drift.sample_weight import CAUTION, end_blocks, left_in_block

LEARNING_IMAGES = 200
# A camera that stands still adds nothing, unless what it shows is rare; and it must be able to recover.
LEAST_RARE_WEIGHT, LEAST_RECOVERY_WEIGHT = FULL_WEIGHT // 256, FULL_WEIGHT // 32
RARE_TESTS = slice(2)  # of P_VALUE_TESTS


class Images(NamedTuple):
    """Source by source, along the last axis."""

    signals: Floats
    steps: Floats  # the signals' differences from the image before
    scores: Floats
    p_values: Floats


class DriftTests:
    """Of several sources. `evidence` holds each one's `Events.of_hits`, which is slow to work out, or None."""

    def __init__(self, events: Events, memories: Memories, evidence: list[Evidence | None], threshold: int) -> None:
        self._events, self._memories, self._threshold = events, memories, threshold
        self.evidence = [self._evidence_of(s) if known is None else known for s, known in enumerate(evidence)]

    def changes(self, images: Images, counts: NDArray[np.intp]) -> Iterator[tuple[int, int]]:
        """Each source and image that opens or closes an incident. `counts` are the images of each source."""
        stops = counts.cumsum()
        nexts = stops - counts
        while len(live := np.flatnonzero(nexts < stops)):  # a round takes each to its block's end, or to a change
            lengths = np.minimum(stops[live] - nexts[live], left_in_block(self._memories["seen"][live]))
            starts = lengths.cumsum() - lengths
            chosen = np.repeat(nexts[live] - starts, lengths) + np.arange(lengths.sum())
            ends, is_change = self._round(Images(*(part.take(chosen, -1) for part in images)), live, starts, lengths)
            nexts[live] += ends + 1 - starts
            yield from zip(live[is_change].tolist(), chosen[ends[is_change]].tolist(), strict=True)

    def _round(
        self, images: Images, live: NDArray[np.intp], starts: NDArray[np.intp], lengths: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The last image that each source took, and whether that one was a change."""
        memories, hits, places = self._memories, self._events.hits(images.signals), np.arange(len(images.scores))
        was_open = memories["drift_open"][live]
        sums = running_sums(memories["sums"][live].T, self._weighted(images, hits, live, lengths), starts)
        is_change = are_changes(sums, np.repeat(was_open, lengths), self._threshold)
        ends = np.minimum(np.minimum.reduceat(np.where(is_change, places, len(places)), starts), starts + lengths - 1)
        memories["sums"][live] = sums[:, ends].T
        teaches = places <= np.repeat(np.where(was_open, -1, ends), lengths)  # a fault must not teach what is usual
        self._learn(live, starts, teaches, hits, images.steps)
        for source in live[is_change[ends]].tolist():
            self._turn(source)
        return ends, is_change[ends]

    def _weighted(
        self, images: Images, hits: NDArray[np.bool_], live: NDArray[np.intp], lengths: NDArray[np.intp]
    ) -> Evidence:
        """For recovery, where an incident is open."""
        is_open, weights = (np.repeat(self._memories[name][live], lengths) for name in ("drift_open", "weight"))
        weights = np.where(images.scores > self._events.far_score, FULL_WEIGHT, weights)
        recovery = -np.clip(CAUTION * weights, LEAST_RECOVERY_WEIGHT, FULL_WEIGHT)
        miss, hit = np.array([self.evidence[source] for source in live.tolist()]).transpose(1, 2, 0)
        if len(live) > 1:
            miss, hit = np.repeat(miss, lengths, axis=1), np.repeat(hit, lengths, axis=1)
        evidence: Evidence = np.vstack([self._events.of_p_values(images.p_values), miss + hits * (hit - miss)])
        evidence[RARE_TESTS] *= np.where(is_open, recovery, np.maximum(weights, LEAST_RARE_WEIGHT))
        evidence[RARE_TESTS.stop :] *= np.where(is_open, recovery, weights)
        return evidence

    def _learn(
        self,
        live: NDArray[np.intp],
        starts: NDArray[np.intp],
        teaches: NDArray[np.bool_],
        hits: NDArray[np.bool_],
        steps: Floats,
    ) -> None:
        def counted(events: NDArray[np.bool_]) -> NDArray[np.int64]:
            return np.add.reduceat(events & teaches, starts, axis=-1, dtype=np.int64).T

        memories, usual_steps, taught = self._memories, self._events.baseline.steps, counted(teaches)
        is_learning = memories["has_baseline"] & ~memories["is_learnt"]
        if (weights := memories["weight"][live] * is_learning[live]).any():
            memories["baseline_hits"][live] += weights[:, None] * counted(hits)
            memories["baseline_count"][live] += weights * taught
        ending = live[taught == left_in_block(memories["seen"][live])]
        memories["moves"][live] += counted(steps > usual_steps[:, None])
        memories["chances"][live] += taught
        memories["seen"][live] += taught
        if len(ending):
            end_blocks(memories, ending, np.isfinite(usual_steps))
            has_enough = memories["baseline_count"][ending] >= LEARNING_IMAGES * FULL_WEIGHT
            for source in ending[is_learning[ending] & has_enough].tolist():
                memories["is_learnt"][source] = True
                self.evidence[source] = self._evidence_of(source)

    def _turn(self, source: int) -> None:
        memory = self._memories[source]
        memory["drift_open"] = opens = not memory["drift_open"]
        memory["sums"] = sums_after_change(memory["sums"], opens, self._threshold)
        if not opens and memory["is_inherited"]:
            memory["baseline_hits"] = memory["baseline_count"] = memory["is_learnt"] = memory["is_inherited"] = 0
            self.evidence[source] = self._evidence_of(source)

    def _evidence_of(self, source: int) -> Evidence:
        memory = self._memories[source]
        if not memory["has_baseline"]:
            return self._events.of_hits()
        if not memory["is_learnt"]:
            return self._events.while_learning
        hits, count = memory["baseline_hits"] / FULL_WEIGHT, memory["baseline_count"] / FULL_WEIGHT
        return self._events.of_hits(upper_bound(hits, count))
