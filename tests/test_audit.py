"""The archive and replay."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lpath_stream import LPathError, Monitor
from lpath_stream.audit.replay import ordering
from lpath_stream.log.archive import stores
from lpath_stream.log.archive import writer as archiving
from lpath_stream.log.archive.writer import Archive
from lpath_stream.log.segments import decode_message
from lpath_stream.stream.migrations import migrate
from tests.logs import FORMAT_1, outputs_for, rewrite, store
from tests.pictures import normal_images, static_images

IMAGES = [*normal_images(95, seed=7), *static_images(5)]
EVENTFUL = [*normal_images(50, seed=7), b"no image", *static_images(30), *normal_images(19, seed=8)]


@pytest.fixture(scope="module")
def outputs(monitor):
    return outputs_for(monitor, IMAGES)


@pytest.fixture
def log(outputs, tmp_path):
    return store(tmp_path / "log", outputs)


@pytest.fixture
def eventful(monitor, tmp_path):
    return store(tmp_path / "log", outputs_for(monitor, EVENTFUL, batch_size=7, sources=["a", "b"]))


@pytest.fixture
def replay(cli, bundle):
    def run(log, *flags, bundle=bundle):
        status, out, _ = cli("replay", bundle, log, "--json", *flags)
        return status, json.loads(out.splitlines()[-1])

    return run


def test_segments_are_split_to_fit_their_topic(monitor):
    parts = [output.value for output in outputs_for(monitor, IMAGES, max_bytes=9000) if output.topic == "t.features"]
    assert len(parts) > 1
    assert max(map(len, parts)) <= 9000
    assert pa.concat_tables(decode_message("features", part) for part in parts)["offset"].to_pylist() == list(
        range(100)
    )


def test_an_archive_is_a_data_set_partitioned_by_day(log):
    rows = pq.read_table(log / "features").sort_by("offset")
    assert rows["date"].to_pylist() == ["1970-01-01"] * 60 + ["1970-01-02"] * 40
    assert rows.schema.field("mean_red").type == pa.float32()


def test_dead_letters_keep_their_bytes_and_strays_are_set_aside(monitor, tmp_path):
    store(tmp_path, outputs_for(monitor, [b"no image"], first_offset=3))
    with Archive(tmp_path) as archive:
        archive.add("dead-letters", b"[1]", "b")
        archive.add("features", b"stray", "c")
        archive.flush({})
    (row,) = pq.read_table(tmp_path / "dead-letters").to_pylist()
    assert (row["key"], row["headers"], row["error"]) == (b"\xff", [("h", None)], "not_an_image")
    assert row["timestamp"].isoformat() == "1970-01-01T01:12:00+00:00"
    assert [path.read_bytes() for path in sorted(tmp_path.glob("_unreadable/*"))] == [b"[1]", b"stray"]


@pytest.mark.parametrize("failing_step", range(13))
def test_an_archive_cut_off_at_any_step_resumes_with_each_row_once(outputs, tmp_path, monkeypatch, failing_step):
    steps = iter(range(100))

    def or_crash(step):
        def run(*arguments):
            step(*arguments)
            if next(steps) == failing_step:
                raise SystemExit("cut off")

        return run

    with monkeypatch.context() as patch:
        patch.setattr(stores, "write_durably", or_crash(stores.write_durably))
        patch.setattr(stores, "sync_folder", or_crash(stores.sync_folder))
        with pytest.raises(SystemExit, match="cut off"):
            store(tmp_path, outputs)
    with Archive(tmp_path) as archive:
        done = archive.offsets == {"t": 1}
    if not done:
        store(tmp_path, outputs)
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
    rewrite(log, "features", lambda row: [row | {column: change(row[column])} if row["offset"] == 64 else row])
    status, result = replay(log)
    assert (status, result["mismatches"], result["tampered"]) == (1, mismatches, 1)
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
    store(log, outputs_for(older, IMAGES, first_offset=100), offset=2)
    status, result = replay(log)
    assert (status, result["unknown_models"]) == (1, {older.model_id: 100})
    shutil.copytree(bundle, tmp_path / "bundles/new")
    older.save(tmp_path / "bundles/old")
    status, result = replay(log, bundle=tmp_path / "bundles")
    assert (status, result["rows"], len(result["models"])) == (0, 200, 2)


def test_an_archives_files_grow_until_they_are_full(monitor, replay, tmp_path, monkeypatch):
    outputs = outputs_for(monitor, IMAGES[:50], batch_size=10)
    segments = [output for output in outputs if output.topic == "t.features"]
    for segment in segments[:4]:
        store(tmp_path, [segment])
    assert [len(pq.read_table(file)) for file in tmp_path.glob("features/*/*")] == [40]
    monkeypatch.setattr(archiving, "FULL_FILE_BYTES", 1000)
    store(tmp_path, segments[4:])
    assert [len(pq.read_table(file)) for file in sorted(tmp_path.glob("features/*/*"))] == [40, 10]
    assert replay(tmp_path)[1]["verified"]


def test_replay_reproduces_incidents_from_files_in_any_order(replay, eventful, monkeypatch):
    monkeypatch.setattr(ordering, "OFFSETS_PER_BUCKET", 16)
    monkeypatch.setattr(ordering, "IN_MEMORY_BYTES", 1)
    for file in eventful.glob("features/*/*"):
        table = pq.ParquetFile(file).read()
        pq.write_table(table.take(np.random.default_rng(0).permutation(len(table))), file)
    status, result = replay(eventful)
    assert (status, result["rows"], result["dead_letters"]) == (0, 99, 1)
    assert (result["incidents"], result["unchecked_incidents"]) == (2, 0)


@pytest.mark.parametrize(
    ("data_set", "offset", "copies", "finding"),
    [
        ("features", 20, 0, {"missing": 1, "missing_examples": [{"first": "t/0/20", "last": "t/0/20"}]}),
        ("dead-letters", 50, 0, {"missing": 1, "incident_mismatches": 0}),
        ("features", 20, 2, {"doubled": 1, "doubled_examples": ["t/0/20"], "incident_mismatches": 0}),
        ("features", 0, 0, {"late_starts": ["t/0/1"]}),
        ("features", 99, 0, {"rows": 98}),
        ("incidents", None, 0, {"incident_mismatches": 2}),
        ("incidents", None, 2, {"incident_mismatches": 2}),
    ],
)
def test_replay_finds_what_is_missing_or_doubled(replay, eventful, data_set, offset, copies, finding):
    rewrite(eventful, data_set, lambda row: [row] * (copies if offset in (row["offset"], None) else 1))
    status, result = replay(eventful)
    assert status == 1
    assert finding.items() <= result.items()


def test_replay_finds_an_incident_that_was_moved(replay, eventful):
    rewrite(eventful, "incidents", lambda row: [row | {"offset": row["offset"] + 2 * (row["source"] == "a")}])
    faults = [example["fault"] for example in replay(eventful)[1]["incident_examples"]]
    assert faults == ["replays, but is not logged", "is logged, but does not replay"]


def test_a_pruned_archive_verifies_from_its_first_day_on(replay, log):
    shutil.rmtree(log / "features/date=1970-01-01")
    assert "holds 0 of the 60 rows" in replay(log)[1]["damaged"][0]["cause"]
    for arguments in ((log, "--since", "1970-01-02"), (log / "features/date=1970-01-02",)):
        status, result = replay(*arguments)
        assert (status, result["rows"]) == (0, 40)


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        (["--since", "1970-01-02"], 40),
        (["--until", "1970-01-01T05:00+01:00"], 9),  # and one row has no time
        (["--key", "b"], 50),
        (["--id", "t/0/7"], 1),
        (["--id", "t/0/7", "--id", "t/0/9"], 2),
    ],
)
def test_replay_filters(replay, eventful, flags, rows):
    status, result = replay(eventful, *flags)
    assert (status, result["rows"], result["missing"]) == (0, rows, 0)


def test_replay_lists_what_would_have_fired(cli, bundle, log, monitor):
    *alerts, _ = cli("replay", bundle, log, "--false-alarm-rate", 0.3, "--list", "--json").out.splitlines()
    expected = [f"t/0/{index}" for index, verdict in enumerate(monitor.score(IMAGES)) if verdict.p_value <= 0.3]
    assert [json.loads(line)["id"] for line in alerts] == expected


def test_format_1_still_opens_and_means_the_same(replay, tmp_path):
    status, result = replay(FORMAT_1 / "log", bundle=FORMAT_1 / "bundle")
    assert (status, result["rows"], result["alerts"], result["dead_letters"]) == (0, 5, 4, 1)
    assert (result["incidents"], result["unchecked_incidents"]) == (1, 0)
    logged = pq.read_table(FORMAT_1 / "log/features").sort_by("offset").to_pylist()
    for row, verdict in zip(logged[:2], Monitor.load(FORMAT_1 / "bundle").score(FORMAT_1 / "images"), strict=True):
        assert verdict.statistics == pytest.approx({name: row[name] for name in verdict.statistics}, abs=1e-4)
    with Archive(shutil.copytree(FORMAT_1 / "log", tmp_path / "log")) as archive:
        assert archive.offsets == {"t": 1}
    stream, _ = migrate("t/None/0", 6, (FORMAT_1 / "state.bin").read_bytes(), None)
    assert [incident.kind for incident in stream.sources.by_name["a"].incidents] == ["frozen"]


def test_a_filter_hides_no_hole_that_may_be_within_it(replay, eventful):
    (eventful / "_checkpoint.json").unlink()  # as on a topic, there is no count to go by
    rewrite(eventful, "features", lambda row: [row] * (row["offset"] not in range(20, 30)))
    filters = (
        ["--key", "b"],
        ["--until", "1970-01-01T10:00"],
        ["--until", "1970-01-01T05:00"],
        ["--since", "1970-01-02"],
    )
    assert [replay(eventful, *flags)[1]["missing"] for flags in filters] == [10, 10, 0, 0]


def test_a_deleted_or_damaged_day_spoils_no_later_one_though_clocks_differ(replay, monitor, tmp_path):
    store(tmp_path, outputs_for(monitor, IMAGES, late=[62, 65]))
    (file,) = tmp_path.glob("features/date=1970-01-01/*")
    for spoil in (lambda: file.write_bytes(b"cut"), file.unlink):
        spoil()
        assert [replay(tmp_path, *flags)[0] for flags in ([], ["--since", "1970-01-02"])] == [1, 0]
