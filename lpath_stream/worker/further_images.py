"""Chooses the image that stands for a record of several: the first, unless only another is flagged."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.model.monitor import Monitor
from lpath_stream.scoring.calibration import lowest_rate
from lpath_stream.worker.decoding.outcomes import Decoded


class Choice(NamedTuple):
    image: Decoded
    number: int  # of that image in its message
    rate: float  # at which each of the record's images is judged
    row: NDArray[np.float32]
    embedding: NDArray[np.int8]


def choose_image(monitor: Monitor, record: Decoded, source: str | None) -> Choice:
    """The images share the false-alarm rate (Bonferroni), so that the record keeps it however alike they are."""
    images, scorer = (record, *record.others), monitor.bundle.scorer
    rate = monitor.false_alarm_rate / len(images)
    calibration = scorer.norm_of(source if source in scorer.by_source else None).calibration
    if not calibration.extrapolates:  # no p-value is lower, so nothing could be flagged
        rate = min(monitor.false_alarm_rate, max(rate, lowest_rate(len(calibration.scores))))
    pixels = np.frombuffer(b"".join(image.pixels for image in images), np.uint8).reshape(len(images), -1)
    rows, embeddings = monitor.measure(pixels)
    scores, _, is_ood = scorer.judge(rows, rate, [source] * len(images), embeddings)
    number = int(scores.argmax()) if is_ood.any() and not is_ood[0] else 0
    arrival = record.arrival._replace(address=images[number].arrival.address, kept=None) if number else record.arrival
    return Choice(images[number]._replace(arrival=arrival), number, rate, rows[number], embeddings[number])
