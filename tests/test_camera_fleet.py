"""A partition's cameras: silence by each one's pace whatever its clock says, and their stored state."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from lpath_stream.stream import fleet as fleets
from lpath_stream.stream.fleet import CameraFleet, Frames
from lpath_stream.stream.fleet_pieces import changed_pieces, restore_cameras
from lpath_stream.stream.partition import Interruption
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.source_tests import Records
from tests.camera_streams import camera_monitor, jpegs, told

SECOND, HOUR, DAY = 1000, 3_600_000, 86_400_000
NOW = 1_800_000_000_000
RULES = IncidentRules()


@cache
def descriptors():
    preprocessing = camera_monitor().bundle.preprocessing
    return preprocessing.descriptors(np.array([preprocessing.pixels(frame) for frame in jpegs("pagoda", 96, 48)]))


def feed(fleet, arrivals):
    """Each is a source, its timestamp and the worker's clock. Returns the changes, each at its own offset."""
    changes, known = [], camera_monitor().bundle.scorer.known_cameras
    for source, stamp, wall in arrivals:
        offset, seen = fleet.next_offset, fleet.cameras.get(source)
        records = Records(np.array([offset]), np.array([stamp]), [source], np.ones(1, bool), None, np.zeros(1), None)
        frames = Frames({0: descriptors()[seen.arrivals.records % 48 if seen else 0]}, 0.01, wall)
        changes += [
            c._replace(at=offset) for c in fleet.observe(records, frames, known, IncidentRules(frozen_after=0), [])[1]
        ]
    return changes


def idle(fleet, wall):
    is_due = fleet.has_overdue(wall, RULES)
    changes = fleet.interrupt([Interruption(0, wall, "idle")], fleet.next_offset, RULES)
    assert is_due == bool(changes)
    return changes


CLOCKS = {
    "right": lambda time: time,
    "45 minutes ahead": lambda time: time + 45 * 60 * SECOND,
    "a year behind": lambda time: time - 365 * DAY,
    "unset": lambda time: -1,
    "stuck": lambda time: 0,
    "in seconds": lambda time: time // 1000,
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("is_backlog", [False, True])
@pytest.mark.parametrize("names", [("a", "dead"), ("dead", "a")])
def test_a_dead_camera_is_missed_whatever_its_clock_said(clock, is_backlog, names):
    times = [NOW + step * 10 * SECOND for step in range(40)]
    sent = [(name, time) for time in times for name in names if name == "a" or time < times[25]]
    arrivals = [
        (name, time if name == "a" else CLOCKS[clock](time), NOW if is_backlog else time) for name, time in sent
    ]
    (opened,) = feed(CameraFleet("t", 0), arrivals)
    assert told([opened]) == [("dead", "silent", "open")]
    assert sent[opened.at][1] - times[24] in (60 * SECOND, 70 * SECOND)  # a minute, and three times its two turns


@pytest.mark.parametrize("is_backlog", [False, True])
def test_a_stamp_of_the_year_2100_neither_opens_nor_closes_anothers_incident(is_backlog):
    sent = [(name, NOW + step * 10 * SECOND) for step in range(45) for name in "abc" if name != "c" or step < 22]
    far = [NOW + 100 * SECOND, *range(NOW + 350 * SECOND, NOW + 500 * SECOND, 10 * SECOND)]
    arrivals = [
        (n, time + 73 * 365 * DAY * (n == "b" and time in far), NOW if is_backlog else time) for n, time in sent
    ]
    assert told(feed(CameraFleet("t", 0), arrivals)) == [("c", "silent", "open")]


@pytest.mark.parametrize("error", [-NOW, -DAY, DAY, 73 * 365 * DAY])
def test_a_clock_that_keeps_jumping_harms_no_other_camera(error):
    fleet = CameraFleet("t", 0)
    for step in range(45):
        time = NOW + step * SECOND
        assert not feed(fleet, [("door", time, time), ("yard", time + error * (step > 20 and step % 5 == 0), time)])
        assert not idle(fleet, time + 500)
    assert ("door", "silent", "open") in told(idle(fleet, time + 90 * SECOND))


@pytest.mark.parametrize("is_new", [False, True])
def test_a_camera_that_uploads_stored_frames_silences_nobody(is_new):
    fleet, hours = CameraFleet("t", 0), range(NOW - 40 * HOUR, NOW, HOUR)
    before, stored = (hours[:0], hours) if is_new else (hours[:5], hours[15:])
    feed(fleet, [("bay", time, time) for time in before])
    feed(fleet, [("door", time, time) for time in range(NOW - 60 * SECOND, NOW, SECOND)])
    assert not feed(fleet, [("bay", time, NOW) for time in stored])
    assert not idle(fleet, NOW + SECOND)


def test_a_camera_alone_is_missed_at_its_own_pace_and_is_welcomed_back():
    fleet, last = CameraFleet("t", 0), NOW + 24 * HOUR
    assert not feed(fleet, [("a", -1, time) for time in range(NOW, last + 1, HOUR)])
    assert not idle(fleet, last + 2 * HOUR)
    (opened,) = idle(fleet, last + 4 * HOUR)
    assert opened.reasons[0].text == "no frame has come for 4 hours; it usually sends at least every 60 minutes"
    assert not idle(fleet, last + 5 * HOUR)
    assert told(feed(fleet, [("a", -1, last + 6 * HOUR)])) == [("a", "silent", "closed")]


def test_a_nightly_pause_becomes_usual_and_one_outage_does_not():
    by_day = [NOW + day * DAY + hour * HOUR for day in range(3) for hour in range(14)]
    feed(nightly := CameraFleet("t", 0), [("a", time, time) for time in by_day])
    assert not idle(nightly, by_day[-1] + 11 * HOUR)
    hourly = [NOW + hour * HOUR for hour in (*range(20), *range(30, 40))]
    feed(once := CameraFleet("t", 0), [("a", time, time) for time in hourly])
    assert idle(once, hourly[-1] + 4 * HOUR)


def test_the_workers_own_outage_silences_nobody():
    sent = [(name, NOW + step * SECOND) for step in range(60) for name in "abc"]
    arrivals = [(name, time, time if time < NOW + 30 * SECOND else NOW + DAY) for name, time in sent]
    assert not feed(CameraFleet("t", 0), arrivals)


def test_a_camera_that_stays_away_is_forgotten_with_all_its_pieces():
    feed(fleet := CameraFleet("t", 0), [("a", -1, NOW + step) for step in range(25)])
    written = changed_pieces(fleet, "run")
    assert told(idle(fleet, NOW + DAY) + idle(fleet, NOW + 31 * DAY)) == [
        ("a", "silent", "open"),
        ("a", "silent", "closed"),
    ]
    assert set((written | changed_pieces(fleet, "run")).values()) == {None}


def test_keys_that_never_come_again_cost_little_and_are_bounded(monkeypatch):
    monkeypatch.setattr(fleets, "MOST_CAMERAS", 300)
    feed(fleet := CameraFleet("t", 0), [(str(key), -1, NOW) for key in range(400)])
    assert list(fleet.cameras) == [str(key) for key in range(100, 400)]
    assert not any(watched.camera for watched in fleet.cameras.values())


def test_a_batch_stores_only_its_own_cameras_and_a_restored_fleet_goes_on_alike():
    fleet, stored = CameraFleet("t", 0), defaultdict(dict)
    for step in range(25):
        feed(fleet, [(name, -1, NOW + step * SECOND) for name in (["a", "b", None] if step < 24 else ["a"])])
        for (source, number), piece in (pieces := changed_pieces(fleet, "run")).items():
            stored[source][number] = piece
    assert {source for source, _ in pieces} == {"a"}
    assert sum(map(len, pieces.values())) < 10_000
    restored = CameraFleet("t", 0, fleet.next_offset, replace(fleet.clock))
    restore_cameras(restored, "run", stored | {"earlier": {-1: b'{"run": "another"}'}})
    later = [("a", -1, NOW + step * SECOND) for step in range(25, 100, 5)]
    assert (
        told(feed(restored, later)) == told(feed(fleet, later)) == [("b", "silent", "open"), (None, "silent", "open")]
    )
    assert changed_pieces(restored, "run") == changed_pieces(fleet, "run")
