"""Compares successive frames, to tell whether the picture has frozen and whether the source is video.

Sensor noise never gives the same pixels twice. A frozen picture does: every time, or whenever it is encoded as before.
"""

import numpy as np

from lpath_stream.inputs.descriptors import TILES
from lpath_stream.stream.detectors.camera.findings import Finding, Reading
from lpath_stream.stream.detectors.camera.summaries import REGIONS, Array, Summaries, upper_median

_RETURNS_NEEDED = 3
_HISTORY = 32
_STILL = 4  # levels, summed over a region's channels
_STUCK_AFTER = 2
_BEFORE_REPEATS = 10
_RUN = 6  # of identical frames; a source that only pads its frame rate has shorter ones
_PACE_WINDOW = 256
STATE = np.dtype(
    [
        ("checksums", np.uint8, (_HISTORY, TILES * TILES)),  # newest first
        ("is_return", bool, (_HISTORY,)),  # to an earlier picture than the last
        ("colour", np.uint8, (REGIONS, 3)),  # of the last frame
        ("held", np.uint8, (REGIONS,)),  # frames for which a region kept its colour while the scene changed
        ("still", "<i8"),  # frames in a row with next to no change
        ("repeats", "<i8"),  # frames in a row with none at all
        ("usual_repeats", "<i8"),
        ("steps", "<i8"),
        ("steadiness", "<f8"),  # the running share of new frames that were still
    ]
)


class Motion:
    def __init__(self) -> None:
        self.state = np.zeros((), STATE)

    @property
    def is_video(self) -> bool:
        return bool(self.state["steadiness"] > 0.8)

    @property
    def may_be_video(self) -> bool:
        """Also holds after a fade of a few seconds, whose frames all differ."""
        return bool(self.state["steadiness"] > 0.6)

    @property
    def is_repeating(self) -> bool:
        return bool(self.state["repeats"] > 1 or self.state["is_return"].any())

    @property
    def is_stuck(self) -> Array:
        """Returns which regions no longer follow changes in the light."""
        return np.array(self.state["held"] >= _STUCK_AFTER)

    def accept_still_picture(self) -> None:
        """Stops the picture from counting as frozen until it has changed."""
        self.state["still"] = self.state["repeats"] = -(2**62)

    def follow(self, summary: Summaries, checksums: Array, *, is_normal: bool, is_learning: bool) -> None:
        state = self.state
        is_same = _same(checksums, state["checksums"])
        change = np.abs(summary["colour"].astype(np.int32) - state["colour"]).sum(axis=1)
        is_still = bool(is_same[0] or upper_median(change) <= _STILL)
        if is_normal and not is_same[0]:
            state["steps"] += 1
            is_steady = bool(upper_median(change) <= 2)
            state["steadiness"] += (is_steady - state["steadiness"]) / min(int(state["steps"]), _PACE_WINDOW)
        if is_learning and not is_same[0]:
            # Compressed video of a still scene repeats itself from one key frame to the next.
            state["usual_repeats"] = max(state["usual_repeats"], state["repeats"])
        has_light_changed = np.sort(change)[REGIONS * 2 // 3] > 2 * _STILL
        held = state["held"] + 1 if has_light_changed else state["held"]
        state["held"] = np.where(change <= _STILL, np.minimum(held, _STUCK_AFTER), 0)
        # A live scene can be still too, so the count hardly rises until some picture has come twice.
        has_repeats = is_still and (is_same.any() or state["is_return"].any() or _repeats_in(state["checksums"]).any())
        still = int(state["still"]) + 1 if is_still else 1
        state["still"] = still if has_repeats else min(still, _BEFORE_REPEATS)
        state["repeats"] = state["repeats"] + 1 if is_same[0] else 1
        # Frames that come again in their order are one return: a producer's retry, or a matter for `Loops`.
        is_return = is_same.any() and not is_same[0]
        is_return = is_return and not (is_same[:-1] & _same(state["checksums"][0], state["checksums"][1:])).any()
        state["is_return"] = np.append(is_return, state["is_return"][:-1]) & is_still
        state["checksums"] = np.vstack([checksums, state["checksums"][:-1]])
        state["colour"] = summary["colour"]

    def freezing(self, frozen_after: int, is_open: bool) -> Reading:
        """Checks whether the picture has frozen. With `frozen_after` 0, it never counts as frozen."""
        state = self.state
        is_reencoded = state["is_return"].sum() >= _RETURNS_NEEDED and state["is_return"][: _HISTORY // 3].any()
        frames = int(state["still" if is_reencoded or self._is_between_key_frames(is_open) else "repeats"])
        is_frozen = frozen_after > 0 and frames >= max(frozen_after, 2 * int(state["usual_repeats"]))
        finding = Finding("frames_unchanged", frames, f"the picture has not changed for {frames} frames")
        return Reading(2 if is_frozen else 0, finding)

    def _is_between_key_frames(self, is_open: bool) -> bool:
        """A codec refreshes a frozen picture at each key frame, and repeats it exactly for most of the others."""
        state = self.state
        if state["usual_repeats"] >= _RUN or state["still"] < _RUN:
            return False
        is_repeat = _repeats_in(state["checksums"])
        if is_open:
            return bool(4 * is_repeat.sum() >= _HISTORY)
        return bool(2 * is_repeat.sum() >= _HISTORY and b"\1" * _RUN in is_repeat.tobytes())


def _repeats_in(checksums: Array) -> Array:
    return _same(checksums[:-1], checksums[1:])


def _same(checksums: Array, earlier: Array) -> Array:
    """Returns which earlier frames are identical to this one, apart from a clock along the top or the bottom."""
    differs = earlier != checksums
    matches = (~differs & (checksums > 0)).sum(axis=1)
    return np.array((matches >= 3) & (differs.sum(axis=1) <= TILES) & ~differs[:, TILES:-TILES].any(axis=1))
