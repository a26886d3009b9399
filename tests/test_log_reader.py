"""The log's reader, and the rules that its users share."""

import threading
from itertools import takewhile

import pyarrow as pa
import pytest

from lpath_stream.audit.normal_samples import IncidentSpan, samples_before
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
        (IncidentSpan("blurred", 25, 45), [20, 50]),
        (IncidentSpan("blurred", None, 45), [50]),
        (IncidentSpan("blurred", 25, None), [10, 20]),
        (IncidentSpan("silent", 25, 45), [40, 50]),
    ],
)
def test_pictures_from_before_lie_outside_the_incidents_that_could_show_in_them(earlier, expected):
    samples = [{"time": time, "offset": time} for time in (60, 50, 40, 30, 20, 10)]
    assert [sample["time"] for sample in samples_before((55, 55), samples, [earlier], 2)] == expected


def test_among_records_of_one_timestamp_the_offset_tells_which_came_before():
    samples = [{"time": 7, "offset": offset} for offset in (9, 4, 1)]
    assert [sample["offset"] for sample in samples_before((7, 5), samples, [], 3)] == [1, 4]
