"""Finds the images that show one scene: near copies, and neighbouring frames of a video.

Such images are one observation, not several. Every threshold is relative, for the images of a fixed camera
may all be alike and yet independent.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lpath_stream.inputs.sources.items import natural_key
from lpath_stream.model.fitting import similarity
from lpath_stream.model.fitting.similarity import Distances, Indices, Thumbnails

BETWEEN_SCENES = -1
READ_AT_ONCE = 256
# An image's step to the next is compared with its distance to the nearest of some that are further off.
FAR_LAG, LAGS = 32, 8
# Where most steps are short the source is video, and longer steps count too. Products of one batch look
# alike as well, but come in no such runs.
STRICT_RATIO, VIDEO_MEDIAN_RATIO, VIDEO_RATIO = 0.25, 0.45, 0.7
# The closest tenth of all pairs tell how alike unrelated images can be.
UNRELATED_QUANTILE, SAMPLED_PAIRS = 0.1, 8192
STILL_RATIO, MOVED_ON_RATIO = 0.1, 0.65
SENSOR_NOISE = 2.5  # grey levels
# A run of frames that is longer than both is cut wherever it has moved on, or one video would be one scene.
LONGEST_CLIP, LARGEST_CLIP_SHARE = 64, 1 / 40
SHORTEST_STRETCH = 12  # a quick pan looks new at every frame, yet shows the same things for a while
RECURRING_SHARE, RECURRING_TIMES_MEDIAN = 0.02, 10


def in_natural_order(names: Sequence[str]) -> Indices:
    keys = [natural_key(name) for name in names]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def find_scenes(read: Callable[[Indices], NDArray[np.uint8]], order: Indices) -> Indices:
    """Returns a scene label, from 0 up, for each image. The frames that keep two scenes apart get BETWEEN_SCENES."""
    count = len(order)
    thumbnails = np.empty((count, similarity.THUMBNAIL_SIDE**2), np.uint8)
    steps = np.empty(count - 1, np.float32)
    for start in range(0, count - 1, READ_AT_ONCE):
        pictures = read(order[start : start + READ_AT_ONCE + 1])
        thumbnails[start : start + len(pictures)] = similarity.thumbnails_of(pictures)
        steps[start : start + READ_AT_ONCE] = similarity.steps(pictures)
    return scenes_of(thumbnails, steps, order)


def scenes_of(thumbnails: Thumbnails, steps: Distances, order: Indices) -> Indices:
    """Takes the thumbnails in that `order`, and the distance from each to the next."""
    count, rng = len(order), np.random.default_rng(0)
    first = rng.integers(count, size=SAMPLED_PAIRS)
    second = (first + rng.integers(1, count, size=SAMPLED_PAIRS)) % count
    unrelated = float(np.quantile(similarity.distances(thumbnails, first, second), UNRELATED_QUANTILE))
    joins_next = _are_frames(thumbnails, steps) | (steps < STILL_RATIO * unrelated)
    between = np.zeros(count, bool)
    for start, cut in list(_stretches(thumbnails, joins_next, MOVED_ON_RATIO * unrelated)):
        joins_next[cut - 1] = False
        between[cut - (cut - start + 2) // 3 : cut] = True

    frames = np.flatnonzero(joins_next)
    copies = similarity.near_copies(thumbnails, min(STILL_RATIO * unrelated, SENSOR_NOISE), rng)
    links = np.concatenate([np.stack([frames, frames + 1]), copies], axis=1)
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    components = connected_components(graph, directed=False)[1]
    labels = np.full(count, BETWEEN_SCENES)
    labels[order[~between]] = np.unique(components[~between], return_inverse=True)[1]
    return labels


def recurring(sizes: Indices) -> NDArray[np.bool_]:
    """Returns which scenes have far more images than the others, as an empty conveyor does."""
    return np.asarray(sizes > max(RECURRING_SHARE * sizes.sum(), RECURRING_TIMES_MEDIAN * np.median(sizes)))


def _are_frames(thumbnails: Thumbnails, steps: Distances) -> NDArray[np.bool_]:
    """Returns whether each image and the next are consecutive frames of a video."""
    count = len(thumbnails)
    indices = np.arange(count)
    lags = min(FAR_LAG, count // 4) + np.arange(LAGS)
    far = np.min(
        [similarity.distances(thumbnails, indices, (indices + lag) % count) for lag in [*lags, *-lags]], axis=0
    )
    ratios: Distances = steps / np.minimum(far[:-1], far[1:])
    return ratios < (VIDEO_RATIO if np.median(ratios) < VIDEO_MEDIAN_RATIO else STRICT_RATIO)


def _stretches(thumbnails: Thumbnails, joins_next: NDArray[np.bool_], limit: float) -> Iterator[tuple[int, int]]:
    """Cuts each long run of frames into stretches.

    It yields the first frame of each, and the first that is `limit` away.
    """
    starts = np.flatnonzero(np.append(True, ~joins_next)).tolist()
    longest = max(LONGEST_CLIP, LARGEST_CLIP_SHARE * len(thumbnails))
    for anchor, end in zip(starts, [*starts[1:], len(thumbnails)], strict=True):
        searched = anchor + SHORTEST_STRETCH if end - anchor > longest else end
        while searched < end:
            ahead = np.arange(searched, min(searched + LONGEST_CLIP, end))
            beyond = ahead[similarity.distances(thumbnails, np.full(len(ahead), anchor), ahead) >= limit].tolist()
            if beyond:
                yield anchor, beyond[0]
                anchor = beyond[0]
            searched = anchor + SHORTEST_STRETCH if beyond else searched + len(ahead)
