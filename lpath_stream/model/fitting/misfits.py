"""The given images that look most out of place. Left in, they teach the model that faults are normal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer

LISTED = 10


def list_misfits(scorer: Scorer, ids: Sequence[str], rows: NDArray[np.float32], scores: Floats) -> list[dict[str, Any]]:
    worst = np.argsort(-scores, kind="stable")[:LISTED]
    diagnoses = scorer.diagnose(rows[worst], np.ones(len(worst), bool))
    return [
        {"id": ids[index], "score": float(scores[index]), "reason": found.reasons[0].text}
        for index, found in zip(worst, diagnoses, strict=True)
    ]
