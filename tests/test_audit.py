import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lpath_stream import ImageError, LPathError, Monitor
from lpath_stream.audit import checkpoint
from lpath_stream.audit.archive import Archive
from lpath_stream.audit.messages import Author, Origin, ScoredImage, dead_letter_message
from lpath_stream.audit.segments import decode_segment, encode_segments
from tests.pictures import normal_images, static_images

DAY_MS = 86_400_000
IMAGES = [*normal_images(95, seed=7), *static_images(5)]
FORMAT_1 = Path(__file__).parent / "fixtures/format-1"


def origin(offset):
    timestamp = None if offset == 0 else offset * DAY_MS // 60
    return Origin("t", None, 0, offset, offset - 1 if offset else None, timestamp, b"\xff", {"h": None}, None, False)


def segments(monitor, max_bytes=2**20):
    rate = monitor.false_alarm_rate
    scored = [ScoredImage(origin(index), v, "0" * 64, rate) for index, v in enumerate(monitor.score(IMAGES))]
    return encode_segments(Author("g", monitor.model_id), scored, max_bytes)


def store(folder, contents, offset=1):
    with Archive(folder) as archive:
        for content in contents:
            archive.add_segment(content, "name")
        archive.flush({"t": offset})
    return folder


@pytest.fixture
def log(monitor, tmp_path):
    return store(tmp_path / "log", segments(monitor))


@pytest.fixture
def replay(cli, bundle):
    def run(log, *flags, bundle=bundle):
        status, out, _ = cli("replay", bundle, log, "--json", *flags)
        return status, json.loads(out)

    return run


def test_segments_are_split_to_fit_their_topic(monitor):
    parts = segments(monitor, max_bytes=9000)
    assert len(parts) > 1
    assert max(map(len, parts)) <= 9000
    assert pa.concat_tables(map(decode_segment, parts))["offset"].to_pylist() == list(range(100))


def test_an_archive_is_a_data_set_partitioned_by_day(log):
    rows = pq.read_table(log / "features").sort_by("offset")
    assert rows["date"].to_pylist() == ["1970-01-01"] * 60 + ["1970-01-02"] * 40
    assert rows.schema.field("mean_red").type == pa.float32()


def test_dead_letters_keep_their_bytes_and_strays_are_set_aside(tmp_path):
    with Archive(tmp_path) as archive:
        archive.add_dead_letter(dead_letter_message(Author("g", "m"), origin(3), ImageError("empty", "why")), "a")
        archive.add_dead_letter(b"[1]", "b")
        archive.add_segment(b"stray", "c")
        archive.flush({})
    (row,) = pq.read_table(tmp_path / "dead-letters").to_pylist()
    assert (row["key"], row["headers"], row["error"]) == (b"\xff", [("h", None)], "empty")
    assert row["timestamp"].timestamp() * 1000 == origin(3).timestamp_ms
    assert [path.read_bytes() for path in sorted(tmp_path.glob("_unreadable/*"))] == [b"[1]", b"stray"]


@pytest.mark.parametrize("failing_step", range(11))
def test_an_archive_cut_off_at_any_step_resumes_with_each_row_once(monitor, tmp_path, monkeypatch, failing_step):
    steps = iter(range(100))

    def or_crash(step):
        def run(*arguments):
            step(*arguments)
            if next(steps) == failing_step:
                raise SystemExit("cut off")

        return run

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "write_durably", or_crash(checkpoint.write_durably))
        patch.setattr(checkpoint, "sync_folder", or_crash(checkpoint.sync_folder))
        with pytest.raises(SystemExit, match="cut off"):
            store(tmp_path, segments(monitor))
    with Archive(tmp_path) as archive:
        done = archive.offsets == {"t": 1}
    if not done:
        store(tmp_path, segments(monitor))
    assert sorted(pq.read_table(tmp_path / "features")["offset"].to_pylist()) == list(range(100))
    assert not list(tmp_path.glob("_drafts/*"))


def test_an_archive_takes_one_writer_and_needs_its_checkpoint(log):
    with Archive(log), pytest.raises(LPathError, match="Another `archive`"):
        store(log, [])
    (log / "_checkpoint.json").unlink()
    with pytest.raises(LPathError, match="would be doubled"):
        store(log, [])


def test_replay_verifies_an_honest_log(replay, log, monitor):
    status, result = replay(log)
    alerts = sum(verdict.is_ood for verdict in monitor.score(IMAGES))
    assert (status, result["rows"], result["mismatches"], result["alerts"]) == (0, 100, 0, alerts)


def test_replay_counts_alerts_at_another_rate_without_calling_them_mismatches(replay, log, monitor):
    status, result = replay(log, "--false-alarm-rate", 0.3)
    assert (status, result["mismatches"]) == (0, 0)
    assert result["alerts"] == sum(verdict.p_value <= 0.3 for verdict in monitor.score(IMAGES))
    assert result["alerts"] > result["logged_alerts"]


@pytest.mark.parametrize(
    ("column", "change", "mismatches"),
    [
        ("score", lambda score: score * (1 + 1e-10), 0),
        ("score", lambda score: score * (1 + 1e-8), 1),
        ("score", lambda score: np.nan, 1),
        ("is_ood", lambda is_ood: not is_ood, 1),
        ("is_ood", lambda is_ood: None, 1),
        ("p_value", lambda p_value: p_value / 2, 1),
        ("mean_red", lambda mean: mean + 0.2, 1),
        ("log_residual_lp", lambda norm: None, 1),
    ],
)
def test_replay_finds_a_changed_value(replay, log, column, change, mismatches):
    (file,) = log.glob("features/date=1970-01-02/*")
    table = pq.ParquetFile(file).read()
    rows = table.to_pylist()
    rows[4][column] = change(rows[4][column])
    pq.write_table(pa.Table.from_pylist(rows, table.schema), file)
    status, result = replay(log)
    assert (status, result["mismatches"]) == (mismatches, mismatches)
    assert [example["id"] for example in result["mismatch_examples"]] == ["t/0/64"] * mismatches


def test_replay_fails_on_a_damaged_file_and_on_an_empty_log(replay, cli, bundle, log, tmp_path):
    (file,) = log.glob("features/date=1970-01-02/*")
    file.write_bytes(file.read_bytes()[:-20])
    status, result = replay(log)
    assert (status, result["rows"], result["damaged"][0]["where"]) == (1, 60, str(file))
    (tmp_path / "empty").mkdir()
    status, _, err = cli("replay", bundle, tmp_path / "empty")
    assert status == 1
    assert "nothing was verified" in err


def test_replay_looks_each_model_up_in_a_folder_of_bundles(replay, bundle, log, tmp_path):
    older = Monitor.load(FORMAT_1 / "bundle")
    store(log, segments(older), offset=2)
    status, result = replay(log)
    assert (status, result["unknown_models"]) == (1, {older.model_id: 100})
    shutil.copytree(bundle, tmp_path / "bundles/new")
    older.save(tmp_path / "bundles/old")
    status, result = replay(log, bundle=tmp_path / "bundles")
    assert (status, result["rows"], len(result["models"])) == (0, 200, 2)


def test_format_1_still_opens_and_means_the_same(replay, tmp_path):
    status, result = replay(FORMAT_1 / "log", bundle=FORMAT_1 / "bundle")
    assert (status, result["rows"], result["alerts"]) == (0, 2, 1)
    logged = pq.read_table(FORMAT_1 / "log/features").sort_by("offset").to_pylist()
    for row, verdict in zip(logged, Monitor.load(FORMAT_1 / "bundle").score(FORMAT_1 / "images"), strict=True):
        assert verdict.statistics == pytest.approx({name: row[name] for name in verdict.statistics}, abs=1e-4)
    with Archive(shutil.copytree(FORMAT_1 / "log", tmp_path / "log")) as archive:
        assert list(archive.offsets.values()) == [2]
