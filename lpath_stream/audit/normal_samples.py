"""The one rule for which pictures show a source as it normally is. The report and the review page both use it."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from lpath_stream.inputs.previews import light_of
from lpath_stream.log.days import DAY_MS

Sample: TypeAlias = dict[str, Any]  # a row of the evidence, with its "time" in ms
KINDS_WITHOUT_A_VISIBLE_FAULT = ("silent", "dead_letters", "unwatched", "mixed_bundles", "accepted")
KINDS_THAT_KEEP_THE_LIGHT = ("moved", "blurred", "frozen")
TYPICAL_P_VALUE = 0.2  # an image that is odder may be a fault that was missed
CANDIDATES = 150  # about a day's samples
# Each of these counts alike against a picture from before.
HOURS_ON_THE_CLOCK, DAYS_OF_AGE, GREY_LEVELS = 4, 4, 10


class IncidentSpan(NamedTuple):
    """Says when an incident was open, from its onset if it has one. An end that the log doesn't hold is None."""

    kind: str
    opened: int | None
    closed: int | None

    def may_show_at(self, time: int) -> bool:
        """Tells whether a picture of this time may show the fault, as even an image that was not flagged can."""
        if self.kind in KINDS_WITHOUT_A_VISIBLE_FAULT:
            return False
        has_opened = time > (-1 if self.opened is None else self.opened)
        return has_opened and (self.closed is None or time < self.closed)


def is_normal(sample: Sample, incidents: Iterable[IncidentSpan]) -> bool:
    """Tells whether a sample is typical, and lies outside all the incidents of its source."""
    is_typical = sample["p_value"] is None or sample["p_value"] >= TYPICAL_P_VALUE
    return is_typical and not any(incident.may_show_at(sample["time"]) for incident in incidents)


def last_normal(newest_first: Iterable[Sample], incidents: list[IncidentSpan]) -> list[Sample]:
    """Returns the candidates for an incident's "before", given the samples that arrived up to its opening."""
    return list(islice((sample for sample in newest_first if is_normal(sample, incidents)), CANDIDATES))


def in_like_light(
    opening: Sample, kind: str, candidates: list[Sample], count: int, picture_of: Callable[[Sample], object]
) -> list[Sample]:
    """Returns those that compare best with the picture that opened an incident, the best last.

    There are several, since a fault begins before it is noticed. Where it changes the light, the time of day stands in.
    """
    light = light_of(picture_of(opening)) if kind in KINDS_THAT_KEEP_THE_LIGHT else None

    def difference(sample: Sample) -> float:
        days = abs(opening["time"] - sample["time"]) / DAY_MS
        found = 24 * abs(days - round(days)) / HOURS_ON_THE_CLOCK + days / DAYS_OF_AGE
        if light and (own := light_of(picture_of(sample))):
            found += sum(abs(one - other) for one, other in zip(light, own, strict=True)) / GREY_LEVELS
        return float(found)

    return sorted(candidates, key=difference)[:count][::-1]
