"""The log's reader, and the rules that its users share."""

import threading
from itertools import takewhile
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from lpath_stream.audit.normal_samples import IncidentSpan, in_like_light, last_normal
from lpath_stream.inputs.previews import THUMBNAIL, heat_map, points_at_a_part, preview
from lpath_stream.log.days import DAY_MS, day_text, days_of
from lpath_stream.log.reader.archive import ArchiveLog
from lpath_stream.log.reader.protocol import CaughtUp, readable_rows
from tests.logs import outputs_for, store
from tests.pictures import normal_images


def offsets_in(entries):
    return [offset for rows in readable_rows(entries, "features") for offset in rows["offset"].to_pylist()]


def test_following_an_archive_yields_each_row_once_as_its_file_grows(monitor, tmp_path, monkeypatch):
    monkeypatch.setattr("lpath_stream.log.reader.archive.ROWS_AT_A_TIME", 3)
    reader = ArchiveLog(store(tmp_path, outputs_for(monitor, normal_images(7))))
    feed = reader.follow(threading.Event(), poll_seconds=0)

    def news():
        return offsets_in(takewhile(lambda entry: not isinstance(entry, CaughtUp), feed))

    assert news() == offsets_in(reader.read()) == list(range(7))
    assert news() == []
    store(tmp_path, outputs_for(monitor, normal_images(5), first_offset=7), offset=2)
    assert news() == list(range(7, 12))


@pytest.mark.parametrize("unit", ["ms", "us"])
def test_a_day_ends_at_utc_midnight_and_a_record_without_a_time_is_of_the_first(unit):
    times = pa.array([None, DAY_MS - 1, DAY_MS, 253_402_300_799_999], pa.timestamp("ms", "UTC"))
    days = days_of(pa.table({"timestamp": times.cast(pa.timestamp(unit, "Asia/Tokyo"))}))
    assert [day_text(day) for day in days] == ["1970-01-01", "1970-01-01", "1970-01-02", "9999-12-31"]


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        (IncidentSpan("blurred", 25, 45), [50, 20, 10]),
        (IncidentSpan("blurred", None, 45), [50]),
        (IncidentSpan("blurred", 25, None), [20, 10]),
        (IncidentSpan("silent", 25, 45), [50, 40, 30, 20, 10]),
    ],
)
def test_pictures_from_before_lie_outside_the_incidents_that_could_show_in_them(earlier, expected):
    samples = [{"time": time, "p_value": 0.5} for time in (50, 40, 30, 20, 10)] + [{"time": 5, "p_value": 0.03}]
    assert [sample["time"] for sample in last_normal(samples, [earlier])] == expected


@pytest.mark.parametrize(("kind", "expected"), [("moved", "yesterday"), ("obstructed", "at dusk")])
def test_a_picture_from_before_has_like_light_unless_the_fault_changes_it(kind, expected):
    def frame(name, hours, grey):
        picture = preview(Image.new("RGB", (32, 32), (grey,) * 3), THUMBNAIL)
        return {"name": name, "time": hours * DAY_MS // 24, "picture": picture}

    candidates = [frame("at dusk", 43, 120), frame("at noon", 36, 200), frame("yesterday", 23, 25)]
    (best,) = in_like_light(frame("opening", 44, 20), kind, candidates, 1, itemgetter("picture"))
    assert best["name"] == expected


def test_a_heat_map_that_is_hot_all_over_points_at_nothing():
    solid = np.random.default_rng(0).uniform(2, 3, (8, 8)).astype(np.float32)
    spot = np.pad(solid[:3, :3], ((0, 5), (0, 5)), constant_values=0.4)
    assert [points_at_a_part(heat_map(heat, (64, 64))) for heat in (solid, spot)] == [False, True]
