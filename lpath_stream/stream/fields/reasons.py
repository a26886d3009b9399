"""Says what the model makes of the images that an incident is about, and which fields' values came with it."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from lpath_stream.common.field_names import CONFIDENCE, MODEL_VERSION, PREDICTION, FieldValue, as_text
from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.fields.history import Recent
from lpath_stream.stream.fields.signs import grades_of
from lpath_stream.stream.incidents import Extent

VIEW = "fields"
MOST_FROM = 0.55  # from this share on, an incident is taken to be about all the images since its onset
LEAST_IMAGES = 5
JUST_BEFORE = 100  # images; a value that was common among them did not come with the onset
COINCIDES_FROM, CHANCE, MOST_NAMED = 0.7, 1e-3, 3
NEW_BELOW = 0.1  # the onset is an estimate, so a new value may show a little before it

Mask = NDArray[np.bool_]


def of_drift(recent: Recent, cause: str, extent: Extent, usual_confidence: float | None) -> tuple[Reason, ...]:
    if not len(recent.signs):
        return ()
    is_affected = is_since = _since_onset(recent, extent)
    if (share := extent.share or 1) < MOST_FROM:  # those that show it most, since weak signs also come by chance
        grades = np.where(is_since, grades_of(recent.signs, cause), 0)
        enough = min(max(LEAST_IMAGES, round(share * is_since.sum() / 3)), len(grades))
        is_affected = grades >= max(1, np.sort(grades)[-enough])
    is_usual, confidences = _usual(is_since, is_affected), _confidences(recent)
    mean, calls = _mean(confidences[is_affected]), _calls(recent, is_affected, is_usual)
    found = []
    if mean is not None:
        usual = _mean(confidences[is_usual]) if usual_confidence is None else usual_confidence
        text = f"the model's mean confidence on them is {mean:.2f}"
        text += "" if usual is None else f", against {usual:.2f} usually"
        text += f", and it {calls}" if calls else ""
        found.append(Reason(VIEW, CONFIDENCE, "high" if usual is not None and mean > usual else "low", text))
    elif calls:
        found.append(Reason(VIEW, PREDICTION, "high", f"the model {calls}"))
    return (*found, *_coincidences(recent, is_since, is_affected))


def of_fall(recent: Recent, extent: Extent, usual: float, limit: float) -> tuple[Reason, ...]:
    """Describes a fall in confidence. The images below `limit` are those that it is about."""
    is_since, confidences = _since_onset(recent, extent), _confidences(recent)
    mean = _mean(confidences[is_since])
    found = [Reason(VIEW, CONFIDENCE, "low", f"the model's mean confidence is {mean:.2f}, against {usual:.2f} usually")]
    is_affected = is_since & (confidences < limit)
    if (share := is_affected.sum() / np.isfinite(confidences[is_since]).sum()) < MOST_FROM:
        found.append(Reason(VIEW, CONFIDENCE, "low", f"it is below {limit:.2f} on {share:.0%} of images"))
    if calls := _calls(recent, is_affected, _usual(is_since, is_affected)):
        found.append(Reason(VIEW, PREDICTION, "high", f"where it is unsure, it {calls}"))
    return (*found, *_coincidences(recent, is_since, is_affected))


def _since_onset(recent: Recent, extent: Extent) -> Mask:
    return np.arange(len(recent.signs)) >= len(recent.signs) - max(extent.images, 1)


def _usual(is_since: Mask, is_affected: Mask) -> Mask:
    """Marks the images before the onset, or the unaffected ones if the history holds too few of those."""
    return ~is_since if (~is_since).sum() >= LEAST_IMAGES else ~is_affected


def _confidences(recent: Recent) -> NDArray[np.float64]:
    return np.array(recent.fields.get(CONFIDENCE) or [None] * len(recent.signs), np.float64)


def _mean(values: NDArray[np.float64]) -> float | None:
    known = values[~np.isnan(values)]
    return float((known / len(known)).sum()) if len(known) else None


def _counts(values: list[FieldValue], chosen: Mask) -> Counter[str | None]:
    return Counter(as_text(values[at]) for at in np.flatnonzero(chosen).tolist())


def _calls(recent: Recent, is_affected: Mask, is_usual: Mask) -> str | None:
    if PREDICTION not in recent.fields:
        return None
    affected, usual = (_counts(recent.fields[PREDICTION], chosen) for chosen in (is_affected, is_usual))
    del affected[None], usual[None]
    if not affected:
        return None
    ((name, count),) = affected.most_common(1)
    usually = f" ({usual[name] / usual.total():.0%} usually)" if usual else ""
    return f"calls {count / affected.total():.0%} of them {name!r}{usually}"


def _coincidences(recent: Recent, is_since: Mask, is_affected: Mask) -> Iterator[Reason]:
    """Names the values that most of the affected images have, and far fewer had just before the onset."""
    is_before = _usual(is_since, is_affected)
    is_just_before = is_before & (is_before[::-1].cumsum()[::-1] <= JUST_BEFORE)
    if min(is_affected.sum(), is_before.sum()) < LEAST_IMAGES:
        return
    named = 0
    for name in sorted(recent.fields.keys() - {CONFIDENCE, PREDICTION}, key=lambda name: (name != MODEL_VERSION, name)):
        affected, before = (_counts(recent.fields[name], chosen) for chosen in (is_affected, is_just_before))
        ((value, count),) = affected.most_common(1)
        if value is None or before[None] == before.total():  # as when the field itself is new
            continue
        share, earlier = count / affected.total(), before[value] / before.total()
        is_chance = bdtrc(count - 1, affected.total(), (before[value] + 1) / (before.total() + 2)) > CHANCE
        if share < COINCIDES_FROM or share - earlier < 1 - COINCIDES_FROM or is_chance:
            if name == MODEL_VERSION:
                yield Reason(VIEW, name, "low", f"no new {MODEL_VERSION} came with it")
        elif named < MOST_NAMED:
            named += 1
            text = f"{share:.0%} of them have {name} {value!r}, against {earlier:.0%} of the images before"
            if _is_new(recent.fields[name], value, is_since):
                text = f"it began with the new {name} {value!r}"
            yield Reason(VIEW, name, "high", text)


def _is_new(values: list[FieldValue], value: str, is_since: Mask) -> bool:
    first, before = [as_text(each) for each in values].index(value), int((~is_since).sum())
    return before >= LEAST_IMAGES and first >= before - NEW_BELOW * min(before, JUST_BEFORE)
