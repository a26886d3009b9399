"""Sums statistics that are distances already, so that only a high value is unusual."""

from dataclasses import dataclass
from typing import Self

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, sum_columns


@stored_as("")
@dataclass(frozen=True)
class OneSided:
    @classmethod
    def fit(cls, rows: Floats) -> Self:
        return cls()

    def score(self, rows: Floats) -> Floats:
        return sum_columns(rows)
