"""Scored images in order, column by column."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import to_stored
from lpath_stream.log.messages import Origin
from lpath_stream.scoring.reasons import Reason
from lpath_stream.scoring.scorer import Verdicts

IN_ALERTS = ("cause", "region", "address", "unscored_images")  # of the optional columns


@dataclass(frozen=True)
class Scored:
    origins: list[Origin]
    image_sha256s: list[str]
    statistics: list[str]
    rows: NDArray[np.float32]
    verdicts: Verdicts
    reasons: list[tuple[Reason, ...]]
    false_alarm_rate: float
    previews: list[dict[str, str]]  # "thumbnail" and "heat_map", where it has them
    optional: dict[str, list[Any]] = field(default_factory=dict)  # of `OPTIONAL_COLUMNS`

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, part: slice) -> Self:
        return replace(
            self,
            origins=self.origins[part],
            image_sha256s=self.image_sha256s[part],
            rows=self.rows[part],
            verdicts=Verdicts(self.verdicts.scores[part], self.verdicts.p_values[part], self.verdicts.is_ood[part]),
            reasons=self.reasons[part],
            previews=self.previews[part],
            optional={name: values[part] for name, values in self.optional.items()},
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        first, names = parts[0], dict.fromkeys(name for part in parts for name in part.optional)
        return replace(
            first,
            origins=[origin for part in parts for origin in part.origins],
            image_sha256s=[digest for part in parts for digest in part.image_sha256s],
            rows=np.concatenate([part.rows for part in parts]),
            verdicts=Verdicts(*map(np.concatenate, zip(*(part.verdicts for part in parts), strict=True))),
            reasons=[reasons for part in parts for reasons in part.reasons],
            previews=[preview for part in parts for preview in part.previews],
            optional={
                name: [value for part in parts for value in part.optional.get(name) or [None] * len(part)]
                for name in names
            },
        )

    def alert_fields(self, index: int) -> dict[str, Any]:
        added = {name: self.optional[name][index] for name in IN_ALERTS if name in self.optional}
        return {
            "score": float(self.verdicts.scores[index]),
            "p_value": float(self.verdicts.p_values[index]),
            "is_ood": bool(self.verdicts.is_ood[index]),
            "reasons": [to_stored(reason) for reason in self.reasons[index]],
            "false_alarm_rate": self.false_alarm_rate,
            "image_sha256": self.image_sha256s[index],
            **{name: value for name, value in added.items() if value},
        }
