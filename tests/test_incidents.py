"""The sequential tests, on rows alone."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.scorer_fitting import Reference, fit_scorer
from lpath_stream.scoring.view import ViewSpec
from lpath_stream.stream import sample_weight
from lpath_stream.stream.partition import PartitionIncidents
from lpath_stream.stream.partition_pieces import pieces_of
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.source_tests import Records
from lpath_stream.worker.state.journal import Journal, read_journal

NAMES = ["detail", "residual", "mean_red", "mean_green", "mean_blue"]
DAY_MS = 86_400_000


def normal(count, seed=1):
    """The channels share their brightness, so that a swap moves none of them far."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, 5))
    rows[:, 2:] = rng.normal(size=(count, 1)) + 0.15 * rows[:, 2:] + [0.1, 0, -0.1]
    return rows.astype(np.float32)


def blurred(count, seed=2):
    return normal(count, seed) - np.float32([4.5, 0, 0, 0, 0])


WORDING = {name: {"high": f"more {name}", "low": f"less {name}"} for name in NAMES}
REFERENCE = Reference(normal(2000, seed=10), np.arange(2000) % 5)
SCORER = fit_scorer(
    WORDING, [ViewSpec("all", "standard", "mahalanobis", NAMES[:2])], REFERENCE, normal(2000, seed=11)
).scorer


def records(*parts, sources=None, times=None, scorer=SCORER):
    """A row of NaN stands for a dead letter."""
    rows = np.concatenate(parts)
    offsets, is_scored = np.arange(len(rows)), ~np.isnan(rows[:, 0])
    times = offsets * 1000 if times is None else np.asarray(times)
    return Records(offsets, times, sources, is_scored, rows, *scorer.judge(rows, 0.01)[:2])


def observe(stream, scorer=SCORER, **rules):
    return PartitionIncidents("t", 0).observe(stream, scorer, "m", IncidentRules(**rules))


def told(incidents):
    return [(incident.kind, incident.state, incident.source) for incident in incidents]


def dead(count):
    return np.full((count, 5), np.nan, np.float32)


def test_a_change_opens_one_incident_that_names_it_and_closes_on_recovery():
    opened, closed = observe(records(normal(1000), blurred(3000), normal(1000, seed=3)))
    assert told([opened, closed]) == [("drift", "open", None), ("drift", "closed", None)]
    assert 1000 < opened.at < 1015
    assert 4000 < closed.at < 4600
    assert (opened.incident_id, opened.reasons[0].text) == (closed.incident_id, "less detail than normal")


def test_a_few_strange_images_among_normal_ones_are_noticed():
    mixed = np.where(np.random.default_rng(0).random((1000, 1)) < 0.1, blurred(1000), normal(1000, seed=3))
    (opened,) = observe(records(normal(500), mixed))
    assert (opened.reasons[0].statistic, opened.reasons[0].direction) == ("detail", "low")


def test_swapped_colours_are_noticed_though_no_image_is_odd():
    (opened,) = observe(records(normal(500), normal(500, seed=3)[:, [0, 1, 4, 3, 2]]))
    assert {(reason.statistic, reason.direction) for reason in opened.reasons} == {
        ("mean_red", "low"),
        ("mean_blue", "high"),
    }


def test_a_small_calibration_keeps_the_rate_only_because_its_error_is_allowed_for(monkeypatch):
    def false_incidents():
        found = 0
        for seed in range(20, 40):
            rows = normal(19, seed)
            scorer = replace(
                SCORER, calibration=Calibration(np.sort(SCORER.scores(rows))), baseline=Baseline.fit(rows, NAMES)
            )
            found += len(observe(records(normal(5000), scorer=scorer), scorer, images_between_false_incidents=1e6))
        return found

    assert false_incidents() == 0
    monkeypatch.setattr("lpath_stream.scoring.baseline.DOUBT", 0.5)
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


def test_a_covered_lens_is_noticed_at_once_in_video():
    (opened,) = observe(records(video(normal(20), 100), video(normal(1) - 30, 100)))
    assert opened.at < 2010


def test_each_source_has_its_own_test_and_its_own_look():
    rows = normal(9000)
    rows[0::3, 2:] += 0.8  # a brighter camera, from the start
    rows[3001::3], rows[6002::3, 1] = blurred(2000), rows[6002::3, 1] + 1
    incidents = observe(records(rows, sources=["bright", "a", "b"] * 3000))
    assert told(incidents) == [("drift", "open", "a"), ("drift", "open", "b")]


def test_sources_past_the_bound_share_a_test():
    watch, stream = (
        PartitionIncidents("t", 0),
        records(normal(500), blurred(50), sources=[str(index) for index in range(550)]),
    )
    assert told(watch.observe(stream, SCORER, "m", IncidentRules(max_sources=10))) == [("drift", "open", None)]
    assert (len(watch.table.members), watch.untracked) == (10, 540)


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


def test_a_source_that_falls_silent_while_others_go_on():
    sources = ["a", "b"] * 100 + ["a"] * 200 + ["a", "b"] * 10
    opened, closed = observe(records(normal(420), sources=sources))
    assert told([opened, closed]) == [("silent", "open", "b"), ("silent", "closed", "b")]
    assert (260 <= opened.at < 290, closed.at) == (True, 401)
    assert observe(records(normal(420), sources=sources), silent_after=0) == []


def test_a_pause_of_all_sources_silences_none():
    times = np.arange(400) * 1000 + 3_600_000 * (np.arange(400) >= 200)
    assert observe(records(normal(400), sources=list("abcd") * 100, times=times)) == []


def test_a_source_that_is_gone_for_a_day_is_forgotten():
    times = np.arange(500) * 1000 + DAY_MS * (np.arange(500) >= 400)
    watch, stream = (
        PartitionIncidents("t", 0),
        records(normal(500), sources=["a", "b"] * 100 + ["a"] * 300, times=times),
    )
    _, closed = watch.observe(stream, SCORER, "m", IncidentRules())
    assert "no longer tracked" in closed.reasons[0].text
    assert (list(watch.table.members), watch.open) == (["a"], {})


def test_an_incident_stays_open_across_a_new_model_until_it_recovers():
    watch = PartitionIncidents("t", 0)
    steps = [("old", blurred(100)), ("new", blurred(500, seed=4)), ("new", normal(600))]
    states = [
        [incident.state for incident in watch.observe(records(rows), SCORER, model, IncidentRules())]
        for model, rows in steps
    ]
    assert states == [["open"], [], ["closed"]]


def test_a_new_model_does_not_take_a_sources_fault_for_its_look():
    watch, swapped = PartitionIncidents("t", 0), normal(3000, seed=4)[:, [0, 1, 4, 3, 2]]
    steps = [("old", normal(500)), ("old", swapped[:1000]), ("new", swapped[1000:]), ("new", normal(2000, seed=3))]
    found = [
        watch.observe(records(rows, sources=["a"] * len(rows)), SCORER, name, IncidentRules()) for name, rows in steps
    ]
    assert [[incident.state for incident in incidents] for incidents in found] == [[], ["open"], [], ["closed"]]


@pytest.mark.parametrize("rules", [{"silent_after": 0}, {"max_sources": 1}])
def test_changed_settings_leave_no_incident_open_for_ever(rules):
    watch = PartitionIncidents("t", 0)
    before = records(blurred(50), normal(400), sources=[None] * 50 + ["a", "b"] * 100 + ["a"] * 200)
    assert len(watch.observe(before, SCORER, "m", IncidentRules())) == 2
    after = watch.observe(records(normal(10_000), sources=["a"] * 10_000), SCORER, "m", IncidentRules(**rules))
    assert told(after) == [("silent", "closed", "b"), ("drift", "closed", None)]


PARTS = [
    normal(700),
    blurred(60),
    dead(50),
    np.repeat(normal(1), 70, axis=0),
    video(normal(9), 20),
    normal(1440, seed=3),
]
EVENTFUL = records(*PARTS, sources=["a", "b", None, "a"] * 500 + ["a"] * 400 + ["c", "b"] * 50)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, 2499), max_size=40))
def test_batches_and_restarts_change_nothing(cuts):
    whole, watch, found = PartitionIncidents("t", 0), PartitionIncidents("t", 0), []
    journal, messages = Journal(), []
    expected = whole.observe(EVENTFUL, SCORER, "m", IncidentRules())
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), 2500], strict=True):
        incidents = watch.observe(Records(*(column[start:end] for column in EVENTFUL)), SCORER, "m", IncidentRules())
        found += [incident._replace(at=incident.at + start) for incident in incidents]
        messages += [message for _, message in journal.write(watch, end, 2000)]
        if end % 3 == 0:
            watch, journal = read_journal(journal.last, "t", end, messages), Journal()
    assert {incident.kind for incident in expected} == {"drift", "frozen", "silent", "dead_letters"}
    assert (found, [*pieces_of(watch, True, 2**20)]) == (expected, [*pieces_of(whole, True, 2**20)])


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e38])
def test_rows_that_are_not_finite_open_an_incident_and_keep_the_state_whole(value):
    rows = normal(30)
    rows[:, 1] = value
    assert told(observe(records(normal(100, seed=3), rows, normal(600, seed=4)))) == [
        ("drift", "open", None),
        ("drift", "closed", None),
    ]
