"""Which sources a partition tracks: silence by each one's pace whatever its clock says, limits and forgetting."""

import numpy as np
import pytest

import lpath_stream as api
from lpath_stream.demo.cameras import VIEWS
from lpath_stream.stream.batch import ControlEvent
from lpath_stream.stream.detectors.camera import detector as cameras
from lpath_stream.stream.rules import IncidentRules
from tests.camera_streams import camera_batch, camera_monitor, jpegs, told
from tests.logs import outputs_for
from tests.pictures import encode
from tests.streams import blurred, new_stream, normal, records, step

SECOND, HOUR, DAY = 1000, 3_600_000, 86_400_000
NOW = 1_800_000_000_000


def feed(stream, arrivals, **rules):
    """Each is a source, its timestamp and the worker's clock."""
    sources, times, walls = zip(*arrivals, strict=True)
    rows = normal(len(sources), seed=stream.next_offset)
    batch = records(rows, sources=list(sources), times=times, walls=walls, first_offset=stream.next_offset)
    return step(stream, batch, **rules).incidents


def on_time(source, times):
    return [(source, time, time) for time in times]


def idle(stream, wall):
    overdue = stream.sources.overdue(wall, IncidentRules())
    incidents = stream.idle_step(ControlEvent(0, wall, "idle", source) for source in overdue).incidents
    assert bool(overdue) == bool(incidents)
    return incidents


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
def test_a_dead_source_is_missed_whatever_its_clock_said(clock, is_backlog, names):
    times = [NOW + step * 10 * SECOND for step in range(40)]
    sent = [(name, time) for time in times for name in names if name == "a" or time < times[25]]
    arrivals = [
        (name, time if name == "a" else CLOCKS[clock](time), NOW if is_backlog else time) for name, time in sent
    ]
    (opened,) = feed(new_stream(), arrivals)
    assert told([opened]) == [("dead", "silent", "open")]
    assert sent[opened.at][1] - times[24] in (60 * SECOND, 70 * SECOND)  # a minute, and three times its two turns


@pytest.mark.parametrize("is_backlog", [False, True])
def test_a_stamp_of_the_year_2100_neither_opens_nor_closes_anothers_incident(is_backlog):
    sent = [(name, NOW + step * 10 * SECOND) for step in range(45) for name in "abc" if name != "c" or step < 22]
    far = [NOW + 100 * SECOND, *range(NOW + 350 * SECOND, NOW + 500 * SECOND, 10 * SECOND)]
    arrivals = [
        (n, time + 73 * 365 * DAY * (n == "b" and time in far), NOW if is_backlog else time) for n, time in sent
    ]
    assert told(feed(new_stream(), arrivals)) == [("c", "silent", "open")]


@pytest.mark.parametrize("error", [-NOW, -DAY, DAY, 73 * 365 * DAY])
def test_a_clock_that_keeps_jumping_harms_no_other_source(error):
    stream = new_stream()
    for turn in range(45):
        time = NOW + turn * SECOND
        assert not feed(stream, [("door", time, time), ("yard", time + error * (turn > 20 and turn % 5 == 0), time)])
        assert not idle(stream, time + 500)
    assert ("door", "silent", "open") in told(idle(stream, time + 90 * SECOND))


@pytest.mark.parametrize("is_new", [False, True])
def test_a_source_that_uploads_stored_frames_silences_nobody(is_new):
    stream, hours = new_stream(), range(NOW - 40 * HOUR, NOW, HOUR)
    before, stored = (hours[:0], hours) if is_new else (hours[:5], hours[15:])
    if before:
        feed(stream, on_time("bay", before))
    feed(stream, [("door", time, time) for time in range(NOW - 60 * SECOND, NOW, SECOND)])
    assert not feed(stream, [("bay", time, NOW) for time in stored])
    assert not idle(stream, NOW + SECOND)


def test_a_source_alone_is_missed_at_its_own_pace_and_is_welcomed_back():
    stream, last = new_stream(), NOW + 24 * HOUR
    assert not feed(stream, [("a", -1, time) for time in range(NOW, last + 1, HOUR)])
    assert not idle(stream, last + 2 * HOUR)
    (opened,) = idle(stream, last + 4 * HOUR)
    assert opened.reasons[0].text == "nothing has come for 4 hours; it usually sends at least every 60 minutes"
    assert not idle(stream, last + 5 * HOUR)
    assert told(feed(stream, [("a", -1, last + 6 * HOUR)])) == [("a", "silent", "closed")]


def test_a_nightly_pause_becomes_usual_and_one_outage_does_not():
    by_day = [NOW + day * DAY + hour * HOUR for day in range(3) for hour in range(14)]
    feed(nightly := new_stream(), [("a", time, time) for time in by_day])
    assert not idle(nightly, by_day[-1] + 11 * HOUR)
    hourly = [NOW + hour * HOUR for hour in (*range(20), *range(30, 40))]
    feed(once := new_stream(), [("a", time, time) for time in hourly])
    assert idle(once, hourly[-1] + 4 * HOUR)


def test_the_workers_own_outage_silences_nobody():
    sent = [(name, NOW + step * SECOND) for step in range(60) for name in "abc"]
    arrivals = [(name, time, time if time < NOW + 30 * SECOND else NOW + DAY) for name, time in sent]
    assert not feed(new_stream(), arrivals)


def test_a_source_that_stays_away_is_forgotten():
    feed(stream := new_stream(), on_time("a", range(NOW, NOW + 25)))
    changes = idle(stream, NOW + DAY) + idle(stream, NOW + 31 * DAY)
    assert told(changes) == [("a", "silent", "open"), ("a", "silent", "closed")]
    assert ("forgotten" in changes[1].reasons[0].text, stream.sources.by_name) == (True, {})


def test_random_arrivals_page_nobody_until_they_stop():
    rng, stream = np.random.default_rng(0), new_stream()
    times = NOW + rng.exponential(20 * SECOND, 60_000).cumsum().astype(np.int64)
    assert not feed(stream, list(zip(rng.choice(list("abc"), len(times)).tolist(), times, times, strict=True)))
    assert len(idle(stream, times[-1] + 2 * HOUR)) == 3


def test_bursts_are_a_pace():
    stream, pages = new_stream(), []
    for start in range(NOW, NOW + 8 * 224 * SECOND, 224 * SECOND):
        pages.append(len(idle(stream, start)))
        feed(stream, on_time("a", range(start, start + 20 * SECOND, 100)))
    assert pages == [0, 1, 1, 0, 0, 0, 0, 0]
    assert idle(stream, start + 700 * SECOND)


def test_a_pause_of_all_sources_silences_none_under_a_backlog():
    times = np.arange(400) * SECOND + HOUR * (np.arange(400) >= 200)
    assert not feed(new_stream(), [("abcd"[at % 4], time, NOW) for at, time in enumerate(times)])


def test_records_without_a_source_are_missed_only_as_a_camera():
    feed(photos := new_stream(), on_time(None, range(NOW, NOW + 30)))
    detector = camera_monitor().bundle.detector
    frames = new_stream(detector)
    for turn in range(30):
        step(frames, camera_batch(frames, [None], turn, NOW + turn), detector)
    assert (idle(photos, NOW + HOUR), told(idle(frames, NOW + HOUR))) == ([], [(None, "silent", "open")])


def test_sources_past_the_bound_share_a_state():
    stream = new_stream()
    done = step(stream, records(normal(500), blurred(50), sources=list(map(str, range(550)))), max_sources=10)
    assert told(done.incidents) == [(None, "drift", "open")]
    assert (len(stream.sources.by_name), done.untracked) == (11, {"sources": 540})


def test_a_full_partition_forgets_passers_by_after_an_hour_and_keeps_the_established():
    stream = new_stream()
    feed(stream, [("once", NOW, NOW), *on_time("paused", range(NOW, NOW + 30))], max_sources=3)
    feed(stream, on_time("busy", range(NOW + SECOND, NOW + 2 * HOUR, 60 * SECOND)), max_sources=3)
    feed(stream, on_time("new", [NOW + 2 * HOUR]), max_sources=3)
    assert list(stream.sources.by_name) == ["paused", "busy", "new"]


def test_keys_that_never_come_again_cost_little_and_displace_no_camera(monkeypatch):
    monkeypatch.setattr(cameras, "MOST_CAMERAS", 300)
    detector = camera_monitor().bundle.detector
    stream = new_stream(detector)
    done = step(stream, camera_batch(stream, ["door", "door", *map(str, range(310))], 0, NOW), detector)
    assert (len(stream.sources.by_name), done.untracked) == (301, {"cameras": 11})
    assert [name for name, source in stream.sources.by_name.items() if source.state.camera] == ["door", None]


@pytest.mark.parametrize("rules", [{"silent_after": 0}, {"max_sources": 1}])
def test_changed_settings_leave_no_incident_open_for_ever(rules):
    stream = new_stream()
    before = records(blurred(50), normal(400), sources=[None] * 50 + ["a", "b"] * 100 + ["a"] * 200)
    assert told(step(stream, before).incidents) == [(None, "drift", "open"), ("b", "silent", "open")]
    after = step(stream, records(normal(10_000), sources=["a"] * 10_000, first_offset=450), **rules)
    assert told(after.incidents) == [("b", "silent", "closed"), (None, "drift", "closed")]


def test_our_outages_teach_no_pace():
    stream, times = new_stream(), [NOW + second * SECOND for second in range(900)]
    for start in (0, 300, 600):  # each time it is down for four minutes, and then works off the backlog
        stream.sources.clock.resume()
        feed(stream, [("a", time, max(time, times[start + 240])) for time in times[start : start + 300]])
    assert told(idle(stream, times[-1] + 61 * SECOND)) == [("a", "silent", "open")]


def test_a_stream_whose_records_name_no_source_says_so_until_they_do():
    stream = new_stream()
    (opened,) = feed(stream, on_time(None, range(NOW, NOW + 200)), expects_names=True)
    assert (opened.kind, opened.at, "--source-from" in opened.reasons[0].text) == ("unwatched", 49, True)
    assert told(feed(stream, on_time("a", range(NOW, NOW + 5)), expects_names=True)) == [(None, "unwatched", "closed")]
    assert feed(new_stream(), on_time(None, range(NOW, NOW + 200))) == []


@pytest.mark.parametrize(("seconds", "expected"), [(1, []), (10, [(None, "unwatched", "open")])])
def test_a_new_camera_for_each_frame_pages_and_a_fleets_first_round_does_not(seconds, expected):
    stream, detector, found = new_stream(camera_monitor().bundle.detector), camera_monitor().bundle.detector, []
    for turn in range(200):
        batch = camera_batch(
            stream, [f"frame-{turn}" if turn % 20 else "a real one"], turn, NOW + turn * seconds * SECOND
        )
        found += step(stream, batch, detector, expects_names=True).incidents
    assert told(found) == expected


def test_a_new_camera_that_is_black_pages_and_learns_only_its_picture():
    monitor = camera_monitor()
    images = [encode(np.zeros((120, 160, 3), np.uint8), "JPEG")] * 200 + jpegs(list(VIEWS)[2], 0, 130)
    found = api.backtest(monitor, images)
    assert [(change.kind, change.state) for change in found.changes] == [("exposure", "open"), ("exposure", "closed")]
    assert found.learning >= 200 + 96


def test_tombstones_page_nobody(monitor):
    def incidents(value):
        return sum(output.topic == "t.incidents" for output in outputs_for(monitor, [value] * 20))

    assert (incidents(None), incidents(b"")) == (0, 1)
