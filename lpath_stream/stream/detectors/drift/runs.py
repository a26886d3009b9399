"""Follows the run of images since each test's sum was last zero. It gives an incident's onset, share and examples."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from lpath_stream.scoring.rows import Floats
from lpath_stream.stream.cusum import Grades
from lpath_stream.stream.incidents import Extent

TOP_GRADE, EXAMPLES = 4, 4
# The part of the affected images that reach a grade: typically, and at the least.
TYPICAL_RECALL, LEAST_RECALL = 0.9, 0.6

RUN = np.dtype(
    [
        ("images", "<i8"),
        ("since", "<i8"),  # the time of the first, in ms
        ("first", "<i8", (2,)),  # its partition and offset
        ("reached", "<i8", (TOP_GRADE,)),  # how many reached each grade
        ("examples_seen", "<i8"),
        ("examples", "<i8", (EXAMPLES, 2)),  # the latest, in a ring
    ]
)


class Segments(NamedTuple):
    """Each source's images in one round: from its start, up to and with its end."""

    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    owners: NDArray[np.intp]  # of each image
    is_taken: NDArray[np.bool_]  # false for the images after an end


def advance(
    runs: NDArray[Any],
    segments: Segments,
    is_running: NDArray[np.bool_],
    grades: Grades,
    times: NDArray[np.int64],
    places: NDArray[np.int64],
) -> None:
    """Updates `runs`, which is (sources, runs). `is_running` and `grades` are (runs, images)."""
    starts, ends, owners, is_taken = segments
    indices = np.arange(len(times))
    last_stop = np.maximum.reduceat(np.where(is_taken & ~is_running, indices, -1), starts, axis=1).T
    runs[last_stop >= 0] = 0
    firsts = np.maximum(last_stop + 1, starts[:, None])
    begins = (runs["images"] == 0) & (firsts <= ends[:, None])
    runs["since"][begins], runs["first"][begins] = times[firsts[begins]], places[firsts[begins]]
    runs["images"] += ends[:, None] + 1 - firsts
    which, at = np.nonzero((grades > 0) & is_taken & (indices >= firsts[owners].T))
    np.add.at(runs["reached"], (owners[at], which), grades[which, at][:, None] > np.arange(TOP_GRADE))


def keep_examples(runs: NDArray[Any], segments: Segments, is_example: NDArray[np.bool_], places: NDArray[Any]) -> None:
    """Notes the examples that lie within the runs, which `advance` has brought up to date."""
    for which, at in zip(*np.nonzero(is_example & segments.is_taken), strict=True):
        owner = segments.owners[at]
        run = runs[owner, which]
        if segments.ends[owner] - at < run["images"]:
            run["examples"][run["examples_seen"] % EXAMPLES] = places[at]
            run["examples_seen"] += 1


def extent_of(run: Any, frequencies: Floats, may_be_all: bool) -> Extent:
    """Estimates the share from how much more often than `frequencies` the images reached each grade."""
    count, reached = int(run["images"]), run["reached"]

    def excess(observed: Floats) -> Floats:
        return (observed - frequencies) / np.maximum(1 - frequencies, 1e-9)

    lows = excess(np.where(reached > 0, betaincinv(reached.clip(1), count - reached + 1, 0.05), 0))
    highs = excess(np.where(reached < count, betaincinv(reached + 1, (count - reached).clip(1), 0.95), 1))
    # The lowest grades are the noisiest, so the one that proves the most is taken.
    grade = int(lows.argmax())
    share = float(np.clip(excess(reached / count)[grade] / TYPICAL_RECALL, 1 / count, 1))
    high = 1.0 if may_be_all else float(np.clip(highs[grade] / LEAST_RECALL, share, 1))
    seen = int(run["examples_seen"])
    examples = [run["examples"][number % EXAMPLES].tolist() for number in range(max(0, seen - EXAMPLES), seen)]
    return Extent(
        share=round(share, 3),
        share_range=(round(float(np.clip(lows[grade], 0, share)), 3), round(high, 3)),
        since=int(run["since"]),
        first=tuple(run["first"].tolist()),
        examples=tuple(map(tuple, examples)),
        images=count,
    )
