"""Learns what is usual for each source: how often its signals cross their limits, and how fast its scenes change."""

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.baseline import upper_bound
from lpath_stream.scoring.rows import Floats
from lpath_stream.stream.cusum import FULL_WEIGHT, Evidence
from lpath_stream.stream.detectors.drift.events import Events
from lpath_stream.stream.detectors.drift.memory import Memories
from lpath_stream.stream.detectors.drift.sample_weight import end_blocks, left_in_block

LEARNING_IMAGES = 200


class SourceBaselines:
    """Only the signals' tests use a source's own baseline, so it never excuses a named cause."""

    def __init__(self, events: Events, memories: Memories, evidence: list[Evidence | None]) -> None:
        """`evidence` holds each source's `Events.of_hits`, which is slow to work out, or None."""
        self._events, self.memories = events, memories
        self.evidence = [self._evidence_of(s) if known is None else known for s, known in enumerate(evidence)]

    def learn(
        self,
        live: NDArray[np.intp],
        starts: NDArray[np.intp],
        teaches: NDArray[np.bool_],
        hits: NDArray[np.bool_],
        steps: Floats,
    ) -> None:
        def counted(events: NDArray[np.bool_]) -> NDArray[np.int64]:
            return np.add.reduceat(events & teaches, starts, axis=-1, dtype=np.int64).T

        memories, usual_steps, taught = self.memories, self._events.norm.baseline.steps, counted(teaches)
        is_learning = memories["has_baseline"] & ~memories["is_learnt"]
        if (weights := np.where(is_learning[live], memories["weight"][live], 0)).any():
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

    def set_open(self, source: int, is_open: bool) -> None:
        """Notes whether any drift incident is open. A baseline from another model is dropped once none is."""
        memory = self.memories[source]
        memory["drift_open"] = is_open
        if not is_open and memory["is_inherited"]:
            memory["baseline_hits"] = memory["baseline_count"] = memory["is_learnt"] = memory["is_inherited"] = 0
            self.evidence[source] = self._evidence_of(source)

    def _evidence_of(self, source: int) -> Evidence:
        memory = self.memories[source]
        if not memory["has_baseline"]:
            return self._events.of_hits()
        if not memory["is_learnt"]:
            return self._events.while_learning
        hits, count = memory["baseline_hits"] / FULL_WEIGHT, memory["baseline_count"] / FULL_WEIGHT
        return self._events.of_hits(upper_bound(hits, count))
