"""The sequential tests, on rows alone."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration
from lpath_stream.stream.detectors.drift import sample_weight
from lpath_stream.stream.detectors.drift.detector import DriftDetector
from lpath_stream.stream.state import all_entries
from tests.streams import NAMES, SCORER, StoredState, blurred, new_stream, normal, records, step, told


def observe(batch, scorer=SCORER, **rules):
    return step(new_stream(), batch, DriftDetector(scorer, "m"), **rules).incidents


def follow_models(steps, source=None):
    """Returns the states of the incident messages of each step, which is a model's id and its rows."""
    stream, found = new_stream(), []
    for model_id, rows in steps:
        batch = records(rows, sources=[source] * len(rows), first_offset=stream.next_offset)
        found.append([incident.state for incident in step(stream, batch, DriftDetector(SCORER, model_id)).incidents])
    return found


def dead(count):
    return np.full((count, 5), np.nan, np.float32)


def test_a_change_opens_one_incident_that_names_it_and_closes_on_recovery():
    opened, closed = observe(records(normal(1000), blurred(3000), normal(1000, seed=3)))
    assert told([opened, closed]) == [("drift", "open", None), ("drift", "closed", None)]
    assert 1000 < opened.at < 1015
    assert 4000 < closed.at < 4600
    assert (opened.incident_id, opened.reasons[0].text) == (
        closed.incident_id,
        "all images differ from the normal ones",
    )
    assert (opened.cause, opened.reasons[1].text) == ("other", "less detail than normal")


def test_a_few_strange_images_among_normal_ones_are_noticed():
    mixed = np.where(np.random.default_rng(0).random((1000, 1)) < 0.1, blurred(1000), normal(1000, seed=3))
    (opened,) = observe(records(normal(500), mixed))
    assert (opened.reasons[1].statistic, opened.reasons[1].direction) == ("detail", "low")
    assert 0.05 < opened.extent.share < 0.2


def test_swapped_colours_are_noticed_though_no_image_is_odd():
    (opened,) = observe(records(normal(500), normal(500, seed=3)[:, [0, 1, 4, 3, 2]]))
    assert {(reason.statistic, reason.direction) for reason in opened.reasons[1:]} == {
        ("mean_red", "low"),
        ("mean_blue", "high"),
    }


@pytest.mark.long
def test_a_small_calibration_keeps_the_rate_only_because_its_error_is_allowed_for(monkeypatch):
    def false_incidents():
        found = 0
        for seed in range(20, 40):
            rows = normal(19, seed)
            scorer = replace(
                SCORER, calibration=Calibration(np.sort(SCORER.scores(rows))), baseline=Baseline.fit(rows, NAMES)
            )
            found += len(observe(records(normal(5000)), scorer, images_between_false_incidents=1e6))
        return found

    assert false_incidents() == 0
    monkeypatch.setattr("lpath_stream.scoring.baseline.DOUBT", 0.5)
    for module in ("events", "signs"):
        monkeypatch.setattr(f"lpath_stream.stream.detectors.drift.{module}.FEW_EVENTS", 1)
    assert false_incidents() > 5


def test_false_incidents_are_rarer_than_set_and_follow_the_setting():
    stream = records(normal(200_000))
    often, seldom = (len(observe(stream, images_between_false_incidents=between)) / 2 for between in (100, 10_000))
    assert 0 < often <= 2000
    assert seldom <= min(20, often / 5)


def video(scenes, frames):
    rows = np.repeat(scenes, frames, axis=0)
    return rows + 0.02 * normal(len(rows), seed=5)


def test_frames_of_one_scene_do_not_count_as_many(monkeypatch):
    quiet = video(normal(1000), 50)
    (opened,) = observe(records(quiet, video(blurred(100), 50)))
    assert opened.at > len(quiet)
    monkeypatch.setattr(sample_weight, "INDEPENDENT_FROM", 1e-9)
    assert len(observe(records(quiet))) > 10


def test_one_odd_scene_opens_nothing_though_it_scores_far_above_every_normal_one():
    scores, shifts = SCORER.calibration.scores, np.linspace(0, 30, 3000, dtype=np.float32)
    candidates = normal(1) - np.outer(shifts, np.float32([1, 0, 0, 0, 0]))
    odd = candidates[SCORER.scores(candidates) > scores[-1] + 2 * (scores[-1] - np.median(scores))][:1]
    assert observe(records(video(normal(20), 100), video(odd, 300), video(normal(20, seed=3), 100))) == []


def test_a_covered_lens_is_noticed_at_once_in_video():
    (opened,) = observe(records(video(normal(20), 100), video(normal(1) - 30, 100)))
    assert opened.at < 2010


def test_each_source_has_its_own_test_and_its_own_baseline():
    rows = normal(9000)
    rows[0::3, 2:] += 0.8  # a brighter camera, from the start
    rows[3001::3], rows[6002::3, 1] = blurred(2000), rows[6002::3, 1] + 1
    incidents = observe(records(rows, sources=["bright", "a", "b"] * 3000))
    assert told(incidents) == [("drift", "open", "a"), ("drift", "open", "b")]


def test_a_frozen_feed_is_one_incident_even_if_its_image_is_odd():
    stuck = np.repeat(blurred(1), 100, axis=0)
    stream = records(normal(100), stuck, normal(1, seed=4), stuck, normal(50, seed=3))
    assert [(incident.kind, incident.at) for incident in observe(stream)] == [("frozen", 119), ("frozen", 303)]
    assert {incident.kind for incident in observe(stream, frozen_after=0)} == {"drift"}


def test_a_surge_of_dead_letters_is_an_incident_and_a_trickle_is_none():
    trickle = normal(5000)
    trickle[::50] = np.nan
    incidents = observe(records(trickle, dead(40), normal(300, seed=3)))
    assert told(incidents) == [("dead_letters", "open", None), ("dead_letters", "closed", None)]
    assert 5000 < incidents[0].at < 5020


def test_an_incident_stays_open_across_a_new_model_until_it_recovers():
    steps = [("old", blurred(100)), ("new", blurred(500, seed=4)), ("new", normal(600))]
    assert follow_models(steps) == [["open"], [], ["closed"]]


def test_a_new_model_does_not_take_a_sources_fault_for_its_baseline():
    swapped = normal(3000, seed=4)[:, [0, 1, 4, 3, 2]]
    steps = [("old", normal(500)), ("old", swapped[:1000]), ("new", swapped[1000:]), ("new", normal(2000, seed=3))]
    assert follow_models(steps, "a") == [[], ["open"], [], ["closed"]]


PARTS = [
    normal(700),
    blurred(60),
    dead(50),
    np.repeat(normal(1), 70, axis=0),
    video(normal(9), 20),
    normal(1440, seed=3),
]
SOURCES = [None] * 100 + ["a", "b", None, "a"] * 475 + ["a"] * 400 + ["c", "b"] * 50
EVENTFUL = records(*PARTS, sources=SOURCES, walls=1 + 7000 * (np.arange(2500) // 7))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, 2499), max_size=40))
def test_batches_and_restarts_change_nothing(cuts):
    whole, stream, stored, found = new_stream(), new_stream(), StoredState(), []
    expected = step(whole, EVENTFUL).incidents
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), 2500], strict=True):
        done = step(stream, EVENTFUL[start:end])
        found += [incident._replace(at=incident.at + start) for incident in done.incidents]
        stored.write(stream, done)
        if end % 3 == 0:
            stream = stored.restore()
    assert {incident.kind for incident in expected} == {"drift", "frozen", "silent", "dead_letters"}
    assert (found, list(all_entries(stream))) == (expected, list(all_entries(whole)))


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e38])
def test_rows_that_are_not_finite_open_an_incident_and_keep_the_state_whole(value):
    rows = normal(30)
    rows[:, 1] = value
    assert told(observe(records(normal(100, seed=3), rows, normal(600, seed=4)))) == [
        ("drift", "open", None),
        ("drift", "closed", None),
    ]
