"""Measures the user's model's accuracy from the true classes of a random sample.

The sample is stratified by how likely an error seems. Errors are rare where the model is sure and the image is normal,
so fewer labels go there, and the estimate weighs each stratum by its size.
"""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lpath_stream.audit.pool import RANDOM, pool_of
from lpath_stream.common.field_names import PREDICTION, REQUEST_ID, as_text
from lpath_stream.errors import UsageError
from lpath_stream.log.columns import floats, integers
from lpath_stream.log.labels import MOST_CLASS_CHARACTERS, MOST_SAMPLED, Drawn, ImageKey, RandomSample
from lpath_stream.log.reader.protocol import LogReader
from lpath_stream.log.reader.selection import Selection
from lpath_stream.scoring.rows import Floats

POOL_SIZE, LEAST_SAMPLED = 50_000, 10
STRATA, LARGEST_TO_SMALLEST, WEIGHT_OF_P_VALUE = 5, 4, 0.25
Z = 1.645  # for 90%
# A stratum in which no error was seen may still have some. And a design is never taken to gain more than this.
PRIOR, MOST_GAIN = 0.04, 2.5


@dataclass(frozen=True)
class Accuracy:
    """The model's accuracy on the images that one sample was drawn from."""

    sample_id: str
    scope: str
    images: int  # that it was drawn from
    sampled: int
    labelled: int
    accuracy: float | None  # None until every sampled image has its class
    interval: tuple[float, float]  # of 90%. It allows for an image without a class being right or wrong

    @property
    def interval_text(self) -> str:
        """It is rounded outwards."""
        low, high = (round(100 * end, 6) for end in self.interval)
        return f"{math.floor(low)}% to {math.ceil(high)}%"

    def __str__(self) -> str:
        span = self.interval_text
        if self.accuracy is None:
            return f"{self.scope}: {self.labelled} of {self.sampled} are labelled, which leaves {span}"
        return f"{self.scope}: the model is right on {self.accuracy:.0%} ({span}), by {self.sampled} labels"


def draw_sample(reader: LogReader, selection: Selection, count: int) -> RandomSample:
    if not LEAST_SAMPLED <= count <= MOST_SAMPLED:
        raise UsageError(f"A random sample has {LEAST_SAMPLED} to {MOST_SAMPLED} images. Choose another count.")
    pool = pool_of(reader, selection, {RANDOM: POOL_SIZE}, having=PREDICTION)
    if not len(pool):
        raise UsageError(
            f"None of these images has a prediction. Check any filter, and the worker's --field {PREDICTION}=PATH."
        )
    rng = np.random.default_rng()
    chosen, strata, shares = stratified(pool.confidences, floats(pool.rows, "p_value"), count, rng)
    drawn, times = pool.take(chosen), integers(pool.rows, "timestamp")
    keys = [key and key.decode(errors="backslashreplace") for key in drawn.values("key")]
    columns = (drawn.values("id"), drawn.values("image_sha256"), strata.tolist(), drawn.values(PREDICTION))
    images = [
        Drawn(name, sha256, stratum, class_text(prediction), class_text(request or key) or None)
        for name, sha256, stratum, prediction, request, key in zip(
            *columns, drawn.values(REQUEST_ID), keys, strict=True
        )
    ]
    source = selection.source[0] if selection.source and len(selection.source) == 1 else None
    span = (int(times[times >= 0].min(initial=times.max())), int(times.max()))
    return RandomSample(
        uuid.uuid4().hex[:12], selection.in_words(*span), source, *span, (shares * pool.total).tolist(), images
    )


def class_text(value: object) -> str:
    return (as_text(value) or "").strip()[:MOST_CLASS_CHARACTERS]  # type: ignore[arg-type]


def stratified(
    confidences: Floats, p_values: Floats, count: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """Returns the sampled indices in a random order, the stratum of each, and each stratum's share of the images."""
    risks = WEIGHT_OF_P_VALUE * ranks_of(-p_values) + (1 - WEIGHT_OF_P_VALUE) * ranks_of(-confidences)
    shuffled = rng.permutation(len(risks))
    ordered = shuffled[np.argsort(risks[shuffled], kind="stable")]
    if count >= len(ordered):
        return shuffled, np.zeros(len(ordered), np.intp), np.ones(1)
    # Without a confidence, the p-value alone says too little to take labels away from any stratum.
    widths = np.geomspace(LARGEST_TO_SMALLEST if np.isfinite(confidences).any() else 1, 1, STRATA)
    strata = np.split(ordered, np.rint(len(ordered) * widths.cumsum()[:-1] / widths.sum()).astype(int))
    chosen, left = [], count
    for index, stratum in enumerate(strata[::-1]):  # what a small stratum can't take goes to the larger ones
        chosen.append(rng.permutation(stratum)[: left // (STRATA - index)])
        left -= len(chosen[-1])
    numbers = np.repeat(np.arange(STRATA)[::-1], [len(part) for part in chosen])
    order = rng.permutation(len(numbers))
    return np.concatenate(chosen)[order], numbers[order], np.array([len(stratum) for stratum in strata]) / len(ordered)


def ranks_of(values: Floats) -> Floats:
    """Returns ranks from 0 to 1. Ties share theirs, and NaN has the middle."""
    known = np.sort(values[~np.isnan(values)])
    ranks = (np.searchsorted(known, values) + np.searchsorted(known, values, "right")) / max(2 * len(known), 1)
    return np.where(np.isnan(values), 0.5, ranks)


def accuracy_of(sample: RandomSample, true_classes: Mapping[ImageKey, str]) -> Accuracy:
    """Only the sample's own images count, since those that people choose to label are not typical."""
    truths = [true_classes.get(image.image) for image in sample.images]
    is_right = np.array(
        [
            truth is not None and is_same_class(truth, one.prediction)
            for truth, one in zip(truths, sample.images, strict=True)
        ]
    )
    is_open = np.array([truth is None for truth in truths])
    strata, sizes = np.array([image.stratum for image in sample.images]), np.array(sample.sizes)
    (accuracy, low, _), (_, _, high) = (estimate(right, strata, sizes) for right in (is_right, is_right | is_open))
    labelled = int((~is_open).sum())
    return Accuracy(
        sample.id,
        sample.scope,
        round(sizes.sum()),
        len(truths),
        labelled,
        None if is_open.any() else accuracy,
        (low, high),
    )


def is_same_class(one: str, other: str) -> bool:
    return one.strip().casefold() == other.strip().casefold()


def estimate(is_right: NDArray[np.bool_], strata: NDArray[np.intp], sizes: Floats) -> tuple[float, float, float]:
    """Returns the accuracy, and Wilson's interval for the design's effective sample size."""
    counts, weights = np.bincount(strata), sizes / sizes.sum()
    right = np.bincount(strata, is_right)
    accuracy, unsampled = float(weights @ (right / counts)), np.clip(1 - counts / sizes, 0, 1)
    if weights @ unsampled < 1e-9:
        return accuracy, accuracy, accuracy
    smoothed = (right + PRIOR) / (counts + 2 * PRIOR)
    variance = weights**2 @ (unsampled * smoothed * (1 - smoothed) / np.maximum(counts - 1, 1))
    mean = float(weights @ smoothed)
    size = float(np.clip(mean * (1 - mean) / variance, 1, MOST_GAIN * counts.sum() / (weights @ unsampled)))
    return accuracy, *wilson(accuracy, size)


def wilson(share: float, size: float) -> tuple[float, float]:
    centre, scale = share + Z**2 / (2 * size), 1 + Z**2 / size
    margin = Z * math.sqrt(max(share * (1 - share), 0) / size + (Z / (2 * size)) ** 2)
    return max((centre - margin) / scale, 0), min((centre + margin) / scale, 1)
