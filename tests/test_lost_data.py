"""A log that has lost records is not verified, unless someone with the key has answered for that."""

import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from kafka import TopicPartition

import lpath_stream as api
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.archive.notes import Note
from lpath_stream.log.archive.upkeep import Upkeep
from lpath_stream.log.archive.writer import Archive
from lpath_stream.log.signing import load_signing_key, make_keys
from tests.camera_streams import camera_monitor
from tests.kafka_tools import consume, drain, mixed_values, produce
from tests.logs import rewrite, store
from tests.pictures import encode, normal_images
from tests.signed_logs import camera_outputs, edit_checkpoint, keys_fixture, signed_outputs  # noqa: F401

DAY_MS = 86_400_000


def expire(cluster, *names):
    with closing(cluster.admin()) as admin:
        for name in names:
            admin.delete_records({TopicPartition(name, record.partition): -1 for record in consume(cluster, name)})


def test_a_gap_fails_archive_and_replay_until_it_is_acknowledged(cli, bundle, monitor, cluster, topics, keys, tmp_path):
    log, key = tmp_path / "log", keys / "old"
    kafka = ["--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers]
    archive, replay = ["archive", "--out", log, *kafka], ["replay", bundle, log, "--public-key", keys / "old.pub"]

    def score():
        produce(cluster, topics.input, mixed_values(21))
        drain(monitor, cluster, topics, key=load_signing_key(key))

    score()
    assert cli(*archive, "--signing-key", key).status == 0
    score()
    assert "Kafka has 21 records that the archive lacks" in cli(*replay, *kafka).out
    expire(cluster, topics.features, topics.order)
    for _ in range(2):
        status, _, error = cli(*archive, "--signing-key", key)
        assert (status, "before they were archived" in error) == (1, True)
    edit_checkpoint(log, lambda state: state.pop("gaps"))
    status, out, _ = cli(*replay)
    assert (status, "NOT VERIFIED: Kafka deleted" in out) == (1, True)
    assert cli(*archive, "--acknowledge", "disk was full").status == 2
    assert cli(*archive, "--acknowledge", "disk was full", "--signing-key", key).status == 0
    score()
    assert cli(*archive, "--signing-key", key).status == 0
    status, out, _ = cli(*replay, *kafka)
    assert (status, "disk was full" in out) == (0, True), out
    edit_checkpoint(
        log,
        lambda state: [
            note["content"].update(reason="all is well") for note in state["notes"] if "reason" in note["content"]
        ],
    )
    assert cli(*replay).status == 1


def test_the_log_is_kept_until_it_is_trimmed_and_old_days_expire(monitor, bundle, cluster, topics, keys, tmp_path):
    kafka, today = (
        {"topic": topics.input, "bootstrap_servers": cluster.bootstrap_servers},
        int(datetime.now(UTC).timestamp() * 1000),
    )
    for age in (5, 4, 0):
        produce(cluster, topics.input, mixed_values(12), timestamp_ms=today - age * DAY_MS)
        drain(monitor, cluster, topics, key=load_signing_key(keys / "old"), evidence_bytes_an_hour=1e8)
    with TopicAdmin(cluster) as admin:
        kept = [
            admin.retention_of(name)
            for name in (topics.features, topics.incidents, topics.dead_letters, topics.evidence)
        ]
    assert kept == [None, None, None, timedelta(days=14)]
    [said] = [check.message for check in api.doctor(bundle, retention="7d", **kafka).checks if check.name == "log"]
    assert "The last day's 12 images" in said

    log = tmp_path / "log"
    added = api.archive(out=log, trim=True, signing_key=keys / "old", **kafka)
    assert (added["rows"] + added["dead_letters"], consume(cluster, topics.features)) == (36, [])
    with pytest.raises(api.UsageError, match="--keep needs --signing-key"):
        api.archive(out=log, keep="2d", **kafka)
    assert api.archive(out=log, keep="2d", signing_key=keys / "old", **kafka)["expired"] >= 24
    found = api.replay(bundle, log, public_key=keys / "old.pub")
    assert (found.verified, found.rows + found.dead_letters, len([*log.glob("evidence/*")])) == (True, 12, 1), str(
        found
    )
    with pytest.raises(api.LPathError, match="before they were archived"):
        api.archive(out=tmp_path / "second", **kafka)


def test_doctor_says_when_an_existing_topic_will_drop_the_log(bundle, cluster, topics):
    with TopicAdmin(cluster) as admin:
        admin.ensure(topics.features, 1, {"retention.ms": str(3 * DAY_MS)})
    checks = api.doctor(bundle, topic=topics.input, bootstrap_servers=cluster.bootstrap_servers).checks
    assert any("deletes the log after 3 days" in check.message for check in checks if check.status == "warning")


@pytest.mark.parametrize("edits_reach", [False, True])
def test_a_log_that_was_cut_short_is_found_out_whatever_its_checkpoint_says(monitor, keys, tmp_path, edits_reach):
    def cover_up(state):
        state["rows"]["features/date=1970-01-01"] = 28
        if edits_reach:
            state["reach"]["features/date=1970-01-01"]["t/None/0"] = 27

    outputs = signed_outputs(monitor, keys / "old", normal_images(42, 7))
    log = store(tmp_path / "log", outputs, key=load_signing_key(keys / "old") if edits_reach else None)
    found = api.replay(monitor, log, public_key=keys / "old.pub")
    assert (found.verified, bool(found.reach_signed_at), found.lacks_signed_reach) == (
        True,
        edits_reach,
        not edits_reach,
    )
    rewrite(log, "features", lambda row: [row] * (row["offset"] < 28))
    edit_checkpoint(log, cover_up)
    assert not api.replay(monitor, log, public_key=keys / "old.pub").verified
    if edits_reach:
        edit_checkpoint(log, lambda state: cover_up(state["notes"][0]["content"]))
        assert api.replay(monitor, log, public_key=keys / "old.pub").tampered == 1
        with pytest.raises(api.LPathError, match="changed after it was signed"):
            store(log, [], key=load_signing_key(keys / "old"))


def test_expiry_signs_no_day_that_it_did_not_choose_and_needs_the_key_of_a_signed_log(monitor, keys, tmp_path):
    log = store(tmp_path / "log", signed_outputs(monitor, keys / "old", normal_images(125, 7)))

    def expire_days(before, key):
        with Archive(log, key) as archive:
            keep = datetime.now(UTC) - datetime.fromisoformat(f"{before}T12:00Z")
            return Upkeep(archive.store, archive.checkpoint, key).expire(keep)

    with pytest.raises(api.UsageError, match="--keep needs --signing-key"):
        expire_days("1970-01-03", None)
    forged = Note.made("expiry", None, before="1970-01-03", reach={"t/None/0": 119}, records=0)
    edit_checkpoint(log, lambda state: state.update(notes=[forged._asdict()]))
    expire_days("1970-01-02", load_signing_key(keys / "old"))
    assert "TAMPERED: The expiry" in str(api.replay(monitor, log, public_key=keys / "old.pub"))
    assert expire_days("1970-01-03", load_signing_key(keys / "old")) == 60
    found = api.replay(monitor, log, public_key=keys / "old.pub")
    assert (found.verified, found.rows, found.unfollowed) == (True, 65, 5), str(found)


def test_cameras_replay_from_any_day_and_what_cannot_be_recomputed_needs_a_signature(keys, tmp_path):
    log = store(tmp_path / "log", camera_outputs(keys / "old"))
    shutil.rmtree(log / "features/date=1970-01-01")
    found = api.replay(camera_monitor(), log, since="1970-01-02")
    assert (found.verified, found.rows, found.unchecked_verdicts) == (True, 120, 0), str(found)

    late = store(tmp_path / "late", [one for one in camera_outputs(keys / "old") if one.topic == "t.features"][10:])
    found = api.replay(camera_monitor(), late)
    assert not found.verified
    assert 40 < found.unproven_verdicts <= 50  # up to the third day's snapshots, but a few come out the same anyway
    assert api.replay(camera_monitor(), late, public_key=keys / "old.pub").verified


def test_a_key_holds_only_between_its_dates(monitor, keys, tmp_path):
    log, dated = (
        store(tmp_path / "log", signed_outputs(monitor, keys / "old", normal_images(70, 7))),
        tmp_path / "dated.pub",
    )
    dated.write_text(f"\ufeffValid-Until: 1970-01-02\n{(keys / 'old.pub').read_text()}", "utf-8", newline="\r\n")
    assert "outside the dates" in str(api.replay(monitor, log, public_key=dated))
    assert api.replay(monitor, log, public_key=dated, until="1970-01-02").verified
    dated.write_text(f"Valid until: yesterday\n{(keys / 'old.pub').read_text()}")
    with pytest.raises(api.UsageError, match="Write it as Valid-Until"):
        api.replay(monitor, log, public_key=dated)
    make_keys(tmp_path / "next", datetime.now(UTC) + timedelta(days=1))
    with pytest.raises(api.UsageError, match="not valid today"):
        load_signing_key(tmp_path / "next")


def test_a_key_cannot_control_the_terminal_through_the_text_log(cli, bundle, cluster, topics):
    produce(cluster, topics.input, [encode(normal_images(1)[0])] * 30, key=b"\x1b[2Jcam", partition=0)
    flags = ["--source-from", "key", "--exit-when-idle", 0.3, "--log-format", "text"]
    error = cli("run", bundle, "--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers, *flags).err
    assert ("\\x1b[2Jcam" in error, "\x1b" in error) == (True, False)
