"""Gathers what the user's model has said over time: its confidence, and the share of each predicted class."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.audit.report.timeline import Timeline
from lpath_stream.common.field_names import CONFIDENCE, PREDICTION
from lpath_stream.log.columns import floats
from lpath_stream.scoring.rows import Floats

MOST_CLASSES, SHOWN_CLASSES, PERIODS = 200, 10, 8
CLASS = "class "  # before a class's name, among the timeline's columns


class PredictionTable(NamedTuple):
    starts: list[int]  # of the periods, in ms
    images: list[int]
    confidences: list[float | None]
    shares: dict[str, list[float]]  # by class; those whose share has moved most come first


class Predictions:
    def __init__(self) -> None:
        self._timeline, self._classes = Timeline(), set[str]()

    def add(self, rows: pa.Table, times: NDArray[np.int64]) -> None:
        columns: dict[str, Floats] = {}
        if CONFIDENCE in rows.column_names:
            confidences = floats(rows, CONFIDENCE)
            columns |= {CONFIDENCE: np.nan_to_num(confidences), "rated": np.isfinite(confidences).astype(np.float64)}
        if PREDICTION in rows.column_names:
            names = rows[PREDICTION].cast(pa.string()).to_numpy()
            for name, _ in Counter(names.tolist()).most_common():
                if name is not None and (name in self._classes or len(self._classes) < MOST_CLASSES):
                    self._classes.add(name)
                    columns[CLASS + name] = (names == name).astype(np.float64)
        if columns:
            self._timeline.add(times, columns | {"images": np.ones(len(rows))})

    def table(self) -> PredictionTable | None:
        starts, sums = self._timeline.shown(PERIODS)
        if not len(starts):
            return None
        images, zeros = sums["images"], np.zeros(len(starts))
        totals = zip(sums.get(CONFIDENCE, zeros).tolist(), sums.get("rated", zeros).tolist(), strict=True)
        shares = {name: sums.get(CLASS + name, zeros) / images for name in sorted(self._classes)}

        def movement(name: str) -> float:
            return float(images @ np.square(shares[name] - np.average(shares[name], weights=images)))

        shown = sorted(shares, key=lambda name: (-movement(name), -shares[name].sum()))[:SHOWN_CLASSES]
        confidences = [total / rated if rated else None for total, rated in totals]
        return PredictionTable(
            starts.tolist(), images.astype(int).tolist(), confidences, {n: shares[n].tolist() for n in shown}
        )
