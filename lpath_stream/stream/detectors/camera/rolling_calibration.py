"""Gives a camera's p-values as ranks in a rolling window, adjusted to the rate by adaptive conformal inference."""

import numpy as np

from lpath_stream.stream.detectors.camera.summaries import Array

_WINDOW = 256
_FEWEST = 16
_ONSET = 2  # frames
_STEP_UP, _STEP_DOWN = 3.0, 1.39  # the second is the log of one plus the first
_LEAST_CAUTION, _MOST_CAUTION = 1 / 4, 64
_FIRST_CAUTION = 2
_AIM = 0.7  # of the rate, since flags come in bursts, and each burst overshoots
STATE = np.dtype(
    [
        ("scores", "<f2", (_WINDOW,)),  # newest first, and NaN where there is none yet
        ("caution", "<f8"),  # multiplies every p-value
        ("quiet", "<f8"),  # the flags that the rate has expected since the last one
    ]
)


class RollingCalibration:
    def __init__(self) -> None:
        self.state = np.array((np.nan, _FIRST_CAUTION, 0), STATE)

    def p_value(self, score: float, suspects_fault: bool) -> float:
        skipped = _ONSET if suspects_fault else 0  # the first frames of a fault must not make the next seem normal
        scores = _present(self.state["scores"][skipped:])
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

    def remember(self, score: float) -> None:
        self.state["scores"][1:] = self.state["scores"][:-1]
        self.state["scores"][0] = score

    def adapt(self, is_flagged: bool, rate: float) -> None:
        """Makes the next flag harder after a flag, and easier after a quiet frame. The two balance at the aim."""
        rate *= _AIM
        caution, quiet = float(self.state["caution"]), float(self.state["quiet"])
        if is_flagged:
            caution *= 1 + _STEP_UP * (1 - rate)
        else:  # ever faster once a flag is overdue, or a week of many flags would silence the next month
            caution /= 1 + _STEP_DOWN * rate * max(1.0, quiet * quiet)
        self.state["quiet"] = 0 if is_flagged else quiet + rate
        self.state["caution"] = min(max(caution, _LEAST_CAUTION), _MOST_CAUTION)

    def forget(self, frames: int) -> None:
        """Takes back the newest frames, which turned out to be the start of a fault."""
        self.state["scores"][:frames] = np.nan
        self.state["caution"] = min(_FIRST_CAUTION, float(self.state["caution"]))


def _present(values: Array) -> Array:
    return np.array(values[~np.isnan(values)], np.float64)
