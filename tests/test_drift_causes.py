"""The cause, share and onset of a drift incident, on made-up rows of ten classes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.incidents.streams import batch_of
from lpath_stream.scoring.embeddings import quantised
from lpath_stream.scoring.scorer_fitting import CrossRows, cross_fit_scorer
from lpath_stream.scoring.view import ViewSpec
from lpath_stream.stream.detectors.drift.detector import DriftDetector
from lpath_stream.stream.state import all_entries
from tests.streams import StoredState, new_stream, step

VIEWS = {"objects": "gap", "style": "distance", "faults": "fault_odds", "damage": "damage_odds", "levels": "mean_grey"}
FAULTS = ("dark", "blur", "vflip")
NAMES = [*VIEWS.values(), *(f"fault_odds_{fault}" for fault in FAULTS), "log_fault_misfit"]
CLASSES = np.random.default_rng(0).normal(size=(11, 64))
NEW_CLASS = 10


def photos(count, seed, classes=range(10), fault=None, share=1.0, new=0.0):
    """Each class has a brightness of its own. A new class is only a little odd, so that hardly any is flagged."""
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random(count) < new, NEW_CLASS, rng.choice(classes, count))
    rows = rng.normal(size=(count, len(NAMES)))
    rows[:, 0] += 1.5 * (labels == NEW_CLASS)
    rows[:, 4] += labels % 10 / 2
    rows[:, 5:8] -= 5
    rows[:, 8] = -1
    if fault:
        is_faulty = rng.random(count) < share
        rows[is_faulty, 5 + FAULTS.index(fault)] += 10
        rows[is_faulty, 2] += 6
    vectors = CLASSES[labels] + 0.7 * rng.normal(size=(count, 64))
    return rows.astype(np.float32), quantised(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def fitted_scorer():
    rows, embeddings = photos(1000, 1)
    specs = [ViewSpec(view, "standard", "one-sided", [name]) for view, name in VIEWS.items()]
    given = CrossRows(rows, np.arange(1000) % 5, np.ones(1000, bool), np.zeros(rows.shape, bool), embeddings)
    return cross_fit_scorer({name: {"high": "more", "low": "less"} for name in NAMES}, specs, given, {}, False)


SCORER = fitted_scorer()
DETECTOR = DriftDetector(SCORER, "m")


def stream_of(*parts, source=None):
    rows, embeddings = map(np.concatenate, zip(*parts, strict=True))
    return replace(batch_of(rows, 0, embeddings), sources=[source] * len(rows))


def observe(*parts, detector=DETECTOR, source=None):
    return step(new_stream(), stream_of(*parts, source=source), detector).incidents


def told(incidents):
    return [(incident.cause, incident.state) for incident in incidents]


def test_a_fault_of_all_images_is_named_at_once_with_its_onset_and_examples():
    opened, closed = observe(photos(300, 2), photos(500, 3, fault="vflip"), photos(600, 4))
    assert told([opened, closed]) == [("vflip", "open"), ("vflip", "closed")]
    assert (opened.at < 315, opened.reasons[0].text) == (True, "all images are upside down")
    assert (opened.extent.first, opened.extent.since, closed.extent) == ((0, 300), 300_000, opened.extent)
    assert len(opened.extent.examples) == 4
    assert all(300 <= offset <= opened.at for _, offset in opened.extent.examples)


@pytest.mark.parametrize(
    ("change", "cause"), [({"fault": "dark", "share": 0.1}, "dark"), ({"new": 0.1}, "new-content")]
)
def test_a_tenth_of_the_images_is_noticed_and_its_share_estimated(change, cause):
    (opened,) = observe(photos(300, 2), photos(1000, 3, **change))
    low, high = opened.extent.share_range
    assert (opened.cause, 0.05 < opened.extent.share < 0.2, low < 0.1 < high) == (cause, True, True)
    assert opened.reasons[0].text.startswith(f"about {opened.extent.share:.0%} of images ")


def test_a_new_class_is_found_only_because_its_images_are_alike():
    rows, _ = photos(1500, 3, new=0.1)
    assert observe((rows, photos(1500, 4)[1])) == []


def test_a_second_cause_opens_a_second_incident_and_each_closes_by_itself():
    both, one = photos(200, 4, new=0.2, fault="blur", share=0.4), photos(900, 5, new=0.2)
    found = observe(photos(900, 3, new=0.2), both, one, photos(1500, 6))
    assert told(found) == [("new-content", "open"), ("blur", "open"), ("blur", "closed"), ("new-content", "closed")]
    assert len({incident.incident_id for incident in found}) == 2


def test_a_change_that_has_a_name_in_only_some_images_pages_once():
    rows, embeddings = photos(1000, 3, fault="blur", share=0.4)
    rows[rows[:, 2] < 3, 3] += 8  # the others are damaged in no way that has a name
    assert [incident.state for incident in observe(photos(300, 2), (rows, embeddings), photos(900, 4))] == [
        "open",
        "closed",
    ]


@pytest.mark.parametrize("only", [0, 9])
def test_another_mix_of_the_known_classes_is_no_drift(only):
    stream = (photos(300, 2), photos(3000, 3, classes=[only]))
    assert observe(*stream) == []
    blind = replace(SCORER, calibration_rows=replace(SCORER.calibration_rows, embeddings=None))
    assert told(observe(*stream, detector=DriftDetector(blind, "m"))) == [("other", "open")]


def test_a_new_source_does_not_learn_a_fault_as_its_habit():
    assert told(observe(photos(400, 3, fault="dark"), source="new customer")) == [("dark", "open")]


def test_a_few_odd_images_that_keep_coming_back_open_nothing():
    (rows, embeddings), (odd, _) = photos(3000, 3), photos(2, 4, fault="dark")
    odd[:, 2] = 0
    rows[::20], rows[10::20] = odd
    assert observe((rows, embeddings)) == []


def test_an_incident_outlasts_a_model_that_cannot_name_its_cause():
    stream, plain = new_stream(), DriftDetector(replace(SCORER, calibration_rows=None), "plain")
    batch = stream_of(photos(100, 3, fault="dark"), photos(900, 4))
    found = step(stream, batch[:50], DETECTOR).incidents + step(stream, batch[50:], plain).incidents
    assert told(found) == [("dark", "open"), ("dark", "closed")]


PARTS = (photos(200, 2), photos(1000, 3, new=0.3), photos(100, 4, fault="dark"), photos(1700, 5))
EVENTFUL = replace(stream_of(*PARTS), sources=["a", "b", "a"] * 1000)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, 2999), max_size=40))
def test_batches_and_restarts_change_nothing(cuts):
    whole, stream, stored, found = new_stream(), new_stream(), StoredState(), []
    expected = step(whole, EVENTFUL, DETECTOR).incidents
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), 3000], strict=True):
        done = step(stream, EVENTFUL[start:end], DETECTOR)
        found += [incident._replace(at=incident.at + start) for incident in done.incidents]
        stored.write(stream, done)
        if end % 2 == 0:
            stream = stored.restore()
    assert {incident.cause for incident in expected} == {"new-content", "dark"}
    assert (found, list(all_entries(stream))) == (expected, list(all_entries(whole)))
