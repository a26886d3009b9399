"""Rows of the feature log, column by column, before they are encoded."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.field_names import Fields
from lpath_stream.log.messages import Origin

ALWAYS_IN_ALERTS = ("score", "p_value", "is_ood", "reasons", "false_alarm_rate", "image_sha256")
IN_ALERTS_IF_SET = ("cause", "region", "address", "unscored_images")


@dataclass(frozen=True)
class FeatureRows:
    origins: list[Origin]
    statistics: list[str]
    rows: NDArray[np.float32]
    columns: dict[str, list[Any]]  # the remaining columns of the schema, with their stored values
    field_types: dict[str, str | None] = field(default_factory=dict)  # of those that are the user's fields

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, part: slice) -> Self:
        columns = {name: values[part] for name, values in self.columns.items()}
        return replace(self, origins=self.origins[part], rows=self.rows[part], columns=columns)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Concatenates rows. A column that a part lacks is null in that part's rows."""
        names = dict.fromkeys(name for part in parts for name in part.columns)
        return replace(
            parts[0],
            origins=[origin for part in parts for origin in part.origins],
            rows=np.concatenate([part.rows for part in parts]),
            columns={
                name: [value for part in parts for value in part.columns.get(name) or [None] * len(part)]
                for name in names
            },
        )

    def without(self, *names: str) -> Self:
        return replace(
            self, columns=self.columns | {name: [None] * len(self) for name in names if name in self.columns}
        )

    def values_at(self, index: int, names: tuple[str, ...]) -> dict[str, Any]:
        """Returns those of a row's values that are set."""
        return {name: self.columns[name][index] for name in names if name in self.columns and self.columns[name][index]}

    def fields_at(self, index: int) -> Fields:
        return {name: self.columns[name][index] for name in self.field_types}

    def alert_fields(self, index: int) -> dict[str, Any]:
        has_several = self.values_at(index, ("image_count",)).get("image_count", 1) > 1
        names = (*ALWAYS_IN_ALERTS, "image_count", "image_index") if has_several else ALWAYS_IN_ALERTS
        return {name: self.columns[name][index] for name in names} | self.values_at(index, IN_ALERTS_IF_SET)
