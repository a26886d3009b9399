"""What released commits stored still opens and means the same, and what a newer one stores asks for an upgrade."""

import json
import shutil
import zlib
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition

import lpath_stream as api
from lpath_stream.audit.replay.verification import detectors_of, verify
from lpath_stream.cli.commands.table import COMMANDS, options_of
from lpath_stream.common.stored import from_stored, stored_as, to_stored
from lpath_stream.kafka.consumer import Partition
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.log.archive.writer import Archive
from lpath_stream.log.notices import parse_notice
from lpath_stream.log.reader.topics import log_from_messages
from lpath_stream.log.segments import decode_message
from lpath_stream.model import bundle_files
from lpath_stream.model.monitor import load_bundles
from lpath_stream.model.probes import TOLERANCE
from lpath_stream.operations.bookmark import Bookmark
from lpath_stream.stream.state import Head
from lpath_stream.worker.config import BatchLimits
from tests.kafka_tools import consume, produce
from tests.logs import FORMAT_1
from tests.pictures import encode, normal_images

VERDICTS = json.loads((FORMAT_1 / "verdicts.json").read_text())
TOPICS = FORMAT_1 / "topics"
UPGRADE = "made by a newer release; upgrade"


def lines(name):
    return (TOPICS / name).read_bytes().splitlines()


@pytest.mark.parametrize("name", VERDICTS)
def test_a_released_bundle_gives_its_verdicts_and_is_stored_again_under_the_same_names(name, tmp_path):
    monitor = api.Monitor.load(FORMAT_1 / "bundles" / name, device="cpu")
    assert monitor.model_id == VERDICTS[name]["model_id"]
    for found, expected in zip(monitor.score(FORMAT_1 / "judged"), VERDICTS[name]["verdicts"], strict=True):
        assert found.statistics == pytest.approx(expected["statistics"], abs=TOLERANCE)  # CPUs round differently
        row = np.array([list(expected["statistics"].values())], np.float32)
        score, p_value, is_ood = monitor.bundle.scorer.judge(row, monitor.false_alarm_rate)
        assert (*score, *p_value, *is_ood) == pytest.approx([expected[key] for key in ("score", "p_value", "is_ood")])
        (diagnosis,) = monitor.bundle.scorer.diagnose(row, is_ood)  # its wording may change, and repeats are left out
        assert [reason.statistic for reason in diagnosis.reasons[:1]] == [
            r["statistic"] for r in expected["reasons"][:1]
        ]
    assert replace(monitor.bundle).model_id == monitor.model_id  # `replace` drops the stored bytes


def test_a_released_archive_replays_and_takes_more(tmp_path):
    found = api.replay(FORMAT_1 / "bundles", FORMAT_1 / "archive")
    assert (found.verified, found.rows, found.dead_letters, found.incidents) == (True, 94, 1, 1)
    assert (len(found.models), found.unchecked_incidents) == (2, 0)
    with Archive(shutil.copytree(FORMAT_1 / "archive", tmp_path / "log")) as archive:
        assert len(archive.offsets) == 3


def test_released_messages_replay_and_parse():
    messages = [("features", "", file.read_bytes()) for file in sorted(TOPICS.glob("features-*"))]
    messages += [(name, "", line) for name in ("dead-letters", "incidents") for line in lines(f"{name}.jsonl")]
    found = verify(detectors_of(load_bundles(FORMAT_1 / "bundles")), log_from_messages(messages))
    assert (found.verified, found.rows, found.incidents) == (True, 94, 1)
    assert [type(parse_notice(line)) for line in lines("alerts.jsonl")] == [api.Alert] * found.logged_alerts


def test_a_released_bookmark_is_read():
    stored = json.loads((FORMAT_1 / "bookmark.json").read_text())["offsets"]
    topics = [TopicInfo(*name.split("/")[:2], 1) for name in stored]
    places = [Partition(topic.name, 0) for topic in topics]
    assert list(Bookmark(FORMAT_1 / "bookmark.json", topics).among(places).values()) == list(stored.values())


def test_a_worker_goes_on_from_released_offsets_and_state_and_closes_their_incident(cluster):
    with TopicAdmin(cluster) as admin:
        topic_id = admin.ensure("t", 1, {"retention.ms": "-1"}).id  # its records are dated months ago
        admin.ensure("t.state", 1)
    state = json.loads(zlib.decompress((TOPICS / "state.bin").read_bytes()))
    state["watch"]["stream"] = f"t/{topic_id}/0"  # no two topics have the same id
    committed = json.loads((TOPICS / "offsets.json").read_text())
    produce(cluster, "t.state", [b"older", b"older", zlib.compress(json.dumps(state).encode())])
    with KafkaProducer(bootstrap_servers=cluster.bootstrap_servers) as producer:
        for offset, value in enumerate([b""] * committed["offset"] + [*map(encode, normal_images(400, 6))]):
            producer.send("t", value, b"ab"[offset % 2 :][:1], timestamp_ms=1_780_000_000_000 + 600_000 * offset)
    with closing(cluster.consumer(group_id="lpath-stream.t")) as consumer:
        consumer.commit({TopicPartition("t", 0): OffsetAndMetadata(**committed)})
    settings = {"source_from": "key", "images_between_false_incidents": 1000, "exit_when_idle": 0.3}
    api.Worker(FORMAT_1 / "bundles/per-source", "t", bootstrap_servers=cluster.bootstrap_servers, **settings).run()

    def told(message):
        return [json.loads(message)[name] for name in ("incident_id", "state", "offset", "source", "reasons")]

    expected = lines("incidents-after-resuming.jsonl")
    assert [told(record.value) for record in consume(cluster, "t.incidents")] == [*map(told, expected)] != []


def test_every_released_command_and_setting_is_there_with_its_default():
    for name, released in json.loads((FORMAT_1 / "commands.json").read_text()).items():
        assert [n if n in released["arguments"] else n[:-1] for n in COMMANDS[name].arguments] == released["arguments"]
        options = options_of(COMMANDS[name])
        assert released["options"].keys() <= options.keys()
        defaults = {key: value for key, value in released["options"].items() if value is not None}
        defaults.pop("batch_wait_ms", None)  # it is still 0, but on a wide topic
        if name == "run":
            assert defaults.pop("batch_size") == BatchLimits.images  # only vectors have another
        assert {key: options[key].default for key in defaults} == defaults or name == "demo"  # whose story may change


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model["recipe"].update(version=99),
        lambda model: model["recipe"].update(gamma=2),
        lambda model: model["features"].update(version=99),
        lambda model: model["features"]["groups"].append("smell"),
        lambda model: model["features"]["network"].update(decoder="flow"),
        lambda model: model["views"][0].update(detector="oracle"),
    ],
)
def test_a_bundle_with_something_unknown_asks_for_an_upgrade(change, tmp_path):
    files = bundle_files.read_files(FORMAT_1 / "bundle")
    change(model := json.loads(files["model.json"]))
    bundle_files.write_files(tmp_path / "b", files | {"model.json": json.dumps(model).encode()}, False)
    with pytest.raises(api.BundleError, match=f"/b' was {UPGRADE}"):
        api.Monitor.load(tmp_path / "b")


@pytest.mark.parametrize("file", ["bundles/elbo/manifest.json", "archive/_checkpoint.json"])
def test_a_newer_bundle_or_archive_asks_for_an_upgrade(cli, tmp_path, file):
    copy = shutil.copytree(FORMAT_1, tmp_path / "copy")
    (copy / file).write_text(json.dumps({"format_version": 99}))
    status, _, err = cli("replay", copy / "bundles", copy / "archive")
    assert (status, UPGRADE in err, "format 99" in err) == (1, True, True)


def test_a_bundle_made_from_a_released_one_keeps_its_preprocessing_its_statistics_and_its_format(tmp_path):
    released = api.Bundle.load(FORMAT_1 / "bundles/default")
    replace(released, false_alarm_rate=0.2).save(tmp_path / "changed")
    changed = api.Monitor.load(tmp_path / "changed", device="cpu").bundle
    assert (changed.preprocessing, changed.features) == (released.preprocessing, released.features)
    assert changed.features.spots_by_differences
    assert json.loads((tmp_path / "changed/manifest.json").read_text())["format_version"] == 1


def test_newer_rows_messages_and_state_ask_for_an_upgrade_whatever_else_they_hold(tmp_path):
    pq.write_table(pa.table({"schema_version": [99]}), tmp_path / "rows.parquet")
    for read in (
        lambda: api.replay(FORMAT_1 / "bundle", tmp_path / "rows.parquet"),
        lambda: decode_message("features", (tmp_path / "rows.parquet").read_bytes()),
        lambda: decode_message("incidents", b'{"schema_version": 99}'),
        lambda: parse_notice(b'{"schema_version": 99}'),
        lambda: Head.decode(zlib.compress(b'{"format_version": 99}')),
    ):
        with pytest.raises(api.NewerReleaseError, match=UPGRADE):
            read()


def test_a_renamed_field_must_say_what_it_is_stored_as():
    @dataclass
    class Renamed:
        side: int

    with pytest.raises(TypeError, match="stored format"):
        stored_as("size")(Renamed)
    stored_as("size", size="side")(Renamed)
    assert (to_stored(Renamed(3)), from_stored(Renamed, {"size": 3})) == ({"size": 3}, Renamed(3))
