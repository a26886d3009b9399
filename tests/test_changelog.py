"""The streams' state in `T.state`."""

import numpy as np
import pytest

from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.state import all_entries
from lpath_stream.worker import changelog
from lpath_stream.worker.config import Labels
from lpath_stream.worker.settings import BatchLimits
from tests.camera_streams import camera_batch, camera_monitor
from tests.kafka_tools import drain, produce
from tests.pictures import encode, normal_images
from tests.streams import StoredState, new_stream, normal, records, step, told


def send(stream, stored, sources, **keywords):
    batch = records(normal(len(sources), seed=stream.next_offset), sources=sources, first_offset=stream.next_offset)
    return stored.write(stream, step(stream, batch), **keywords)


def same(restored, stream):
    return (list(all_entries(restored)), restored.sources.clock) == (list(all_entries(stream)), stream.sources.clock)


@pytest.mark.parametrize("most_bytes", [1000, 2**20], ids=["compacted", "with snapshots"])
def test_a_batch_writes_its_own_sources_and_all_are_restored(most_bytes, monkeypatch):
    monkeypatch.setattr(changelog, "MOST_SNAPSHOT_BYTES", most_bytes)
    stream, stored = new_stream(), StoredState()
    send(stream, stored, ["a", "b/1", "", None, "é"])
    assert [output.key for output in send(stream, stored, ["b/1"])] == [b"t/0/0/b/1", b"t/0"]
    for _ in range(200):
        send(stream, stored, ["a"])
    stored.compact()
    assert same(stored.restore(), stream)
    assert (stored.records_read < 150) == (most_bytes > 1000)


def test_what_a_dead_worker_wrote_past_its_commit_is_never_restored():
    stream, stored = new_stream(), StoredState()
    send(stream, stored, ["a"])
    send(stream, stored, ["a", "b"], is_committed=False)
    stream = stored.restore()
    assert list(stream.sources.by_name) == ["a"]
    send(stream, stored, ["a"])
    assert same(stored.restore(), stream)


@pytest.mark.parametrize("damage", [{"value": b"damaged"}, {"key": None}])
def test_damaged_state_starts_afresh_with_a_warning(damage, caplog):
    stream, stored = new_stream(), StoredState()
    send(stream, stored, ["a", "b"])
    stored.written[0] = stored.written[0]._replace(**damage)
    assert (stored.restore(), "start afresh" in caplog.text) == (None, True)


def test_state_is_of_no_use_at_another_offset():
    stream, stored = new_stream(), StoredState()
    send(stream, stored, ["a", "b"])
    stored.commit = stored.commit._replace(offset=1)
    assert stored.restore() is None


def test_restored_cameras_go_on_alike_and_a_forgotten_one_leaves_no_key():
    detector, stored = camera_monitor().bundle.detector, StoredState()
    stream, day = new_stream(detector), 86_400_000
    for turn in range(25):
        batch = camera_batch(stream, ["a", "b", None] if turn < 24 else ["a"], turn, wall=1 + 1000 * turn)
        outputs = stored.write(stream, step(stream, batch, detector))
    restored = stored.restore()
    assert same(restored, stream)
    steps = []
    for turn, wall in enumerate(np.repeat([100_000, 31 * day], 12), 25):
        batch = camera_batch(stream, ["a"], turn, wall)
        steps.append(step(restored, batch, detector))
        outputs = stored.write(restored, steps[-1])
        assert steps[-1].incidents == step(stream, batch, detector).incidents
    assert sum(len(output.value) for output in outputs) < 10_000
    assert told(change for done in steps for change in done.incidents) == [
        ("silent", state, source) for state in ("open", "closed") for source in ("b", None)
    ]
    stored.compact()
    assert {record.key.rpartition(b"/")[2] for record in stored.written if record.key} == {b"a", b"0"}


def test_a_feed_that_freezes_across_restarts_among_many_is_caught(monitor, cluster, topics, caplog):
    images = list(map(encode, normal_images(21, seed=3)))
    settings = {"labels": Labels((), "key"), "batch": BatchLimits(4), "incidents": IncidentRules(max_sources=12)}
    produce(cluster, topics.input, images[:1], partition=0, key=b"stuck")
    for index in range(12):
        produce(cluster, topics.input, [images[index + 1]], partition=0, key=b"%d" % index)
    produce(cluster, topics.input, images[:1] * 11, partition=0, key=b"stuck")
    assert drain(monitor, cluster, topics, **settings)["incidents"] == 0
    assert "more sources than --max-sources" in caplog.text
    produce(cluster, topics.input, images[:1] * 11, partition=0, key=b"stuck")
    assert drain(monitor, cluster, topics, **settings)["incidents"] == 1
    assert "start afresh" not in caplog.text
