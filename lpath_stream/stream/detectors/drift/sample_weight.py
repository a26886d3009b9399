"""How much of a new observation an image is. Frames of one scene must not count as many."""

import numpy as np
from numpy.typing import NDArray

from lpath_stream.stream.cusum import FULL_WEIGHT
from lpath_stream.stream.detectors.drift.memory import Memories

FIRST_BLOCK, BLOCK = 8, 256
# Between unrelated images a signal takes its median step half of the time. The margin is for chance.
INDEPENDENT_FROM = 0.42
# Scenes of n frames give a weight of about 1 / (CAUTION n).
CAUTION = 4


def left_in_block(seen: NDArray[np.int64]) -> NDArray[np.int64]:
    size = np.clip(1 << np.frexp(seen)[1].astype(np.int64), FIRST_BLOCK, BLOCK)
    return np.asarray(size - seen % size)


def end_blocks(memories: Memories, which: NDArray[np.intp], can_move: NDArray[np.bool_]) -> None:
    """A weight comes from earlier blocks alone, so it keeps the tests' guarantee."""
    # The slower signals tell: sensor noise moves some even where the scene stands still.
    moves, chances = np.sort(memories["moves"][which][:, can_move]), memories["chances"][which]
    share = np.minimum(1.0, moves[:, moves.shape[1] // 4] / chances / INDEPENDENT_FROM) if moves.size else 1.0
    memories["weight"][which] = FULL_WEIGHT * share / (CAUTION - (CAUTION - 1) * share)
    memories["moves"][which[chances > BLOCK]] //= 2
    memories["chances"][which[chances > BLOCK]] //= 2
