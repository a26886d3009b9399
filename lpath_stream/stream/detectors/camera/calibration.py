"""A camera's p-values: rolling conformal ranks, steered to the rate as in adaptive conformal inference."""

import numpy as np

from lpath_stream.stream.detectors.camera.sketches import Array

_WINDOW = 256
_BUNDLE_WINDOW = 64
_FEWEST = 16
_ONSET = 2  # frames
_STEP_UP, _STEP_DOWN = 0.7, 0.53  # the second is the log of one plus the first
_LEAST_CAUTION, _MOST_CAUTION = 1 / 16, 24
STATE = np.dtype(
    [
        ("scores", "<f2", (_WINDOW,)),  # newest first, and NaN where there is none yet
        ("bundle_scores", "<f4", (_BUNDLE_WINDOW,)),
        ("caution", "<f8"),  # multiplies every p-value
        ("quiet", "<f8"),  # the flags that the rate has expected since the last one
    ]
)


class Calibration:
    def __init__(self) -> None:
        self.state = np.array((np.nan, np.nan, 1, 0), STATE)

    def p_value(self, score: float, is_doubtful: bool) -> float:
        # The first frames of a fault must not excuse the next.
        scores = _present(self.state["scores"][_ONSET * is_doubtful :])
        if len(scores) < _FEWEST:
            scores = np.append(scores, 1.0)
        p_value = (1 + int((scores >= score).sum())) / (1 + max(len(scores), _FEWEST))
        if score > (highest := float(scores.max())):
            # Ranks alone could never reach a rate below one in the window.
            ratio = (highest + 0.01) / (score + 0.01)
            for _ in range(3):
                ratio *= ratio
            p_value *= ratio
        return min(1.0, p_value * float(self.state["caution"]))

    def bundle_excess(self, bundle_score: float) -> float:
        """How far the bundle's score is above this camera's highest of late, in units of their range."""
        scores = _present(self.state["bundle_scores"])
        if len(scores) < _FEWEST or not bundle_score > scores.max():
            return 0.0
        spread = float(scores.max() - scores.min())
        return (bundle_score - float(scores.max())) / spread if spread else 0.0

    def remember(self, score: float, bundle_score: float) -> None:
        largest = float(np.finfo(np.float32).max)
        for name, value in (("scores", score), ("bundle_scores", np.clip(bundle_score, -largest, largest))):
            self.state[name] = np.append(value, self.state[name][:-1])

    def steer(self, is_flagged: bool, rate: float) -> None:
        """A flag makes the next one harder, and a quiet frame easier. The two balance at the rate."""
        caution, quiet = float(self.state["caution"]), float(self.state["quiet"])
        if is_flagged:
            caution *= 1 + _STEP_UP * (1 - rate)
        else:  # ever faster once a flag is overdue, or a stormy week would leave the next month unwatched
            caution /= 1 + _STEP_DOWN * rate * max(1.0, quiet * quiet)
        self.state["quiet"] = 0 if is_flagged else quiet + rate
        self.state["caution"] = min(max(caution, _LEAST_CAUTION), _MOST_CAUTION)

    def forget(self, frames: int) -> None:
        """Takes back the newest frames, which turned out to be the start of a fault."""
        self.state["scores"][:frames] = np.nan
        self.state["caution"] = min(1.0, float(self.state["caution"]))


def _present(values: Array) -> Array:
    return np.array(values[~np.isnan(values)], np.float64)
