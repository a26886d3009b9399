import pytest

from lpath_stream import NewerReleaseError
from lpath_stream.stream.partition import PartitionIncidents
from lpath_stream.stream.partition_pieces import pieces_of
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.worker.config import Labels
from lpath_stream.worker.settings import BatchLimits
from lpath_stream.worker.state.journal import SNAPSHOT_AFTER, Header, Journal, read_journal
from tests.kafka_tools import consume, drain, produce
from tests.pictures import encode, normal_images
from tests.test_incidents import SCORER, normal, records

RULES = IncidentRules(max_sources=10_000)


def with_sources(count):
    tests = PartitionIncidents("t", 0)
    tests.observe(records(normal(count), sources=list(map(str, range(count)))), SCORER, "m", RULES)
    return tests


def test_many_sources_make_many_small_messages_and_one_image_makes_one():
    tests, journal = with_sources(3000), Journal()
    snapshot = [message for _, message in journal.write(tests, 3000, 50_000)]
    assert len(snapshot) > 1
    assert max(map(len, snapshot)) <= 50_000
    tests.observe(records(normal(1), sources=["7"]), SCORER, "m", RULES)
    ((number, change),) = journal.write(tests, 3001, 50_000)
    assert (number, len(change) < 1000) == (len(snapshot), True)
    others = [message for _, message in Journal().write(with_sources(2), 3001, 50_000)]
    restored = read_journal(journal.last, "t", 3001, [*snapshot, *others, b"other", change])
    assert list(pieces_of(restored, True, 2**20)) == list(pieces_of(tests, True, 2**20))
    for stream, offset, messages in (
        ("t", 3001, snapshot),
        ("t", 9, [*snapshot, change]),
        ("u", 3001, [*snapshot, change]),
    ):
        assert read_journal(journal.last, stream, offset, messages) is None


def test_a_snapshot_bounds_what_a_restart_reads():
    tests, journal, numbers = with_sources(5), Journal(), []
    for offset in range(100):
        tests.observe(records(normal(1), sources=["1"]), SCORER, "m", RULES)
        numbers += [number for number, _ in journal.write(tests, offset, 2**20)]
    assert 1 < max(numbers) <= SNAPSHOT_AFTER * 5


def test_a_newer_journal_asks_for_an_upgrade():
    with pytest.raises(NewerReleaseError):
        Header.of(b"LPS\x63" + bytes(100))


def test_a_feed_that_freezes_across_restarts_among_many_is_caught(monitor, cluster, topics, caplog):
    images = list(map(encode, normal_images(21, seed=3)))
    settings = {"labels": Labels((), "key"), "batch": BatchLimits(4), "incidents": IncidentRules(max_sources=12)}
    produce(cluster, topics.input, images[:1], partition=0, key=b"stuck")
    for index in range(12):
        produce(cluster, topics.input, [images[index + 1]], partition=0, key=b"%d" % index)
    produce(cluster, topics.input, images[:1] * 11, partition=0, key=b"stuck")
    assert drain(monitor, cluster, topics, **settings)["incidents"] == 0
    assert "more sources than --max-sources" in caplog.text
    assert Header.of(consume(cluster, topics.state)[-1].value).number > 0
    produce(cluster, topics.input, images[:1] * 11, partition=0, key=b"stuck")
    assert drain(monitor, cluster, topics, **settings)["incidents"] == 1
    assert "start afresh" not in caplog.text
