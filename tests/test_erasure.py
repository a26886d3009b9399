"""Answering for one request, and forgetting one customer."""

import base64
import json
import shutil
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import lpath_stream as api
from lpath_stream.log.archive.stores import LocalStore
from lpath_stream.log.labels import ImageKey, encode_labels
from lpath_stream.log.reader.archive import ArchiveLog
from lpath_stream.log.row_digests import row_digests
from lpath_stream.log.signing import load_signing_key
from tests.camera_streams import camera_monitor
from tests.kafka_tools import consume, mixed_values, produce, wait_until
from tests.logs import FORMAT_1, rewrite, store
from tests.pictures import encode, normal_images, static_images
from tests.signed_logs import camera_outputs, edit_checkpoint, keys_fixture, signed_outputs  # noqa: F401
from tests.stores import s3_bucket

FORMAT_2 = Path(__file__).parent / "fixtures/format-2"
# The customers take turns, and each has a dead letter and an incident.
IMAGES = [*map(encode, normal_images(50, seed=7)), b"no image", b"none", *map(encode, static_images(38))]


@pytest.fixture(scope="module")
def outputs(monitor, keys):
    messages = [
        json.dumps({"image": base64.b64encode(image).decode(), "id": f"r{at}"}).encode()
        for at, image in enumerate(IMAGES)
    ]
    settings = {"sources": ["acme", "globex"], "fields": {"request_id": "id"}, "evidence_bytes_an_hour": 1e9}
    return signed_outputs(monitor, keys / "old", messages, **settings)


@pytest.fixture
def log(outputs, keys, tmp_path):
    log = store(tmp_path / "log", outputs, key=load_signing_key(keys / "old"))
    flagged = api.read_log(log).select(ImageKey._fields).to_pylist()[-6:]
    ArchiveLog(log).write_labels(encode_labels([ImageKey(**row) for row in flagged], "real", "ann", datetime.now(UTC)))
    return log


def everything_in(log):
    files = (file for file in log.rglob("*") if file.is_file())
    return " ".join(
        str(pq.ParquetFile(file).read().to_pylist()) if file.suffix == ".parquet" else file.read_text()
        for file in files
    )


def test_a_proof_shows_one_request_and_nothing_of_the_others(cli, bundle, log, keys, tmp_path):
    proof, key = tmp_path / "proof", ["--public-key", keys / "old.pub"]
    status, out, _ = cli("replay", bundle, log, "--where", "request_id=r9", "--rows", "--proof", proof, *key)
    row = json.loads(out.partition("\n")[0])
    assert (status, row["id"], row["is_ood"], row["request_id"], len(row["model_id"])) == (0, "t/0/9", False, "r9", 16)
    found = api.replay(bundle, proof, public_key=keys / "old.pub")
    assert (found.verified, found.rows, found.signed, proof.stat().st_size < 40_000) == (True, 1, 1, True)
    assert api.read_log(proof)["id"].to_pylist() == ["t/0/9"]
    assert cli("replay", bundle, proof, "--public-key", keys / "new.pub").status == 1

    stored = json.loads(proof.read_text())
    guesses = row_digests(api.read_log(log).drop_columns("salt"))
    assert not {base64.b64encode(guess).decode() for guess in guesses} & set(stored["links"][0]["digests"])
    pq.write_table(api.read_log(log, id="t/0/10"), tmp_path / "other")
    stored["links"][0]["rows"] = base64.b64encode((tmp_path / "other").read_bytes()).decode()
    proof.write_text(json.dumps(stored))
    assert "TAMPERED" in cli("replay", bundle, proof, *key).out


def test_a_proof_of_rows_without_salt_is_refused(tmp_path):
    with pytest.raises(api.UsageError, match="could be guessed"):
        api.replay(FORMAT_2 / "bundles", FORMAT_2 / "logs/cameras", id="cameras/0/3", proof=tmp_path / "proof")


def test_a_header_selects_rows(monitor, log):
    rewrite(log, "features", lambda row: [row | {"headers": [("x-tenant", b"a=1" if row["offset"] < 3 else b"b")]}])
    assert api.read_log(log, header="x-tenant=a=1")["offset"].to_pylist() == [0, 1, 2]


def test_erasing_a_customer_leaves_no_trace_of_it_and_the_rest_verifies(cli, bundle, log, keys, tmp_path):
    api.refit(bundle, log).save(tmp_path / "bundles/refitted")
    before, erase = everything_in(log), ["erase", log, "--source", "acme"]
    assert "Would erase 44 feature rows, 1 dead letter, 1 incident message" in cli(*erase, "--dry-run").out
    assert (cli(*erase).status, cli("erase", log, "--signing-key", keys / "old").status, everything_in(log)) == (
        2,
        2,
        before,
    )

    out = cli(*erase, "--signing-key", keys / "old", "--bundles", tmp_path / "bundles").out
    assert ("3 labels" in out, api.Bundle.load(tmp_path / "bundles/refitted").model_id in out) == (True, True)
    assert ("acme" in everything_in(log), "'r8'" in everything_in(log), len(api.read_labels(log))) == (False, False, 3)
    assert set(api.read_log(log, "evidence")["source"].to_pylist()) == {"globex"}
    for public_key in (keys / "old.pub", None):
        found = api.replay(bundle, log, public_key=public_key)
        assert (found.verified, found.rows, found.erased) == (True, 44, 46), str(found)
    api.replay(bundle, log, id="t/0/9", proof=tmp_path / "proof")
    assert api.replay(bundle, tmp_path / "proof", public_key=keys / "old.pub").verified

    rewrite(log, "features", lambda row: [row] * (row["offset"] != 9))
    assert api.replay(bundle, log, public_key=keys / "old.pub").tampered


@pytest.mark.parametrize("what", [{"id": "t/0/7"}, {"where": "request_id=r50"}, {"key": ["acme", "globex"]}])
def test_an_erasure_verifies_only_by_the_key_that_signed_it(bundle, log, keys, what):
    api.erase(log, signing_key=keys / "new", **what)
    assert api.replay(bundle, log, public_key=[keys / "old.pub", keys / "new.pub"]).verified
    edit_checkpoint(log, lambda state: state.update(notes=[note for note in state["notes"] if note["kind"] != "reach"]))
    assert "TAMPERED: An erasure" in str(api.replay(bundle, log, public_key=keys / "old.pub"))


def test_a_key_that_is_set_for_another_command_erases_nothing(cli, log, keys, monkeypatch):
    monkeypatch.setenv("LPATH_KEY", "acme")
    status, _, error = cli("erase", log, "--signing-key", keys / "old")
    assert (status, "Say what to erase" in error, len(api.read_log(log))) == (2, True, 88)


def test_another_cameras_verdicts_are_still_recomputed(keys, tmp_path):
    log = store(tmp_path / "log", camera_outputs(keys / "old"))
    api.erase(log, source="door", signing_key=keys / "old")
    found = api.replay(camera_monitor(), log)
    assert (found.verified, found.rows, found.unchecked_verdicts) == (True, 90, 0), str(found)

    api.replay(camera_monitor(), log, id="t/0/61", proof=tmp_path / "proof")
    assert (
        "camera_state" in api.read_log(tmp_path / "proof").column_names,
        api.read_log(log)["camera_state"].null_count,
    ) == (False, 87)
    assert "only --public-key" in str(api.erase(log, id="t/0/25", signing_key=keys / "old"))
    assert api.read_log(log)["camera_state"].null_count == 89
    assert api.replay(camera_monitor(), log, public_key=keys / "old.pub").verified


def test_a_kill_at_any_step_leaves_a_log_that_verifies_and_can_be_finished(monitor, log, keys, tmp_path, monkeypatch):
    move = LocalStore.move
    for steps in count(0, 2):
        copy, moves = shutil.copytree(log, tmp_path / str(steps)), count()
        with monkeypatch.context() as patch:
            patch.setattr(
                LocalStore,
                "move",
                lambda *given, moves=moves, steps=steps: move(*given) if next(moves) < steps else 1 / 0,
            )
            try:
                api.erase(copy, source="acme", signing_key=keys / "old")
                break
            except ZeroDivisionError:
                pass
        assert api.replay(monitor, copy, public_key=keys / "old.pub").verified
        api.erase(copy, source="acme", signing_key=keys / "old")
        assert ("acme" in everything_in(copy), api.replay(monitor, copy).erased) == (False, 46)
    assert steps >= 8


@pytest.mark.parametrize(
    ("log", "bundles", "source"),
    [
        (FORMAT_1 / "archive", FORMAT_1 / "bundles", "a"),
        (FORMAT_2 / "logs/line", FORMAT_2 / "bundles", "bad"),
        (FORMAT_2 / "logs/cameras", FORMAT_2 / "bundles", "door"),
    ],
)
def test_the_logs_of_both_releases_can_be_erased_from(log, bundles, source, keys, tmp_path):
    copy = shutil.copytree(log, tmp_path / "log")
    assert api.erase(copy, source=source, signing_key=keys / "old").rows > 0
    given = [keys / "old.pub", FORMAT_2 / "key.pub"] if FORMAT_2 in log.parents else None
    found = api.replay(bundles, copy, public_key=given)
    assert (found.verified, f"'source': '{source}'" in everything_in(copy)) == (True, False), str(found)


def test_it_works_on_s3(monitor, outputs, keys, monkeypatch):
    with s3_bucket({}, monkeypatch) as bucket:
        log = store(f"{bucket}/log", outputs)
        assert api.erase(log, source="acme", signing_key=keys / "old").rows == 44
        found = api.replay(monitor, log, public_key=keys / "old.pub")
    assert (found.verified, found.rows) == (True, 44)


@pytest.mark.parametrize("source_from", ["key", "header:who"], ids=["by partition", "merged"])
def test_with_a_topic_the_worker_forgets_it_and_no_later_archive_brings_it_back(
    monitor, cluster, topics, keys, tmp_path, source_from
):
    kafka, log = {"topic": topics.input, "bootstrap_servers": cluster.bootstrap_servers}, tmp_path / "log"

    def score(*names):
        done = worker.totals["records"] + 6 * len(names)
        for name in names:
            produce(cluster, topics.input, mixed_values(6), key=name, headers=[("who", name)], partition=1)
        wait_until(lambda: worker.totals["records"] == done)

    with api.Worker(monitor, source_from=source_from, signing_key=keys / "old", **kafka) as worker:
        score(b"acme", b"globex")
        api.archive(out=log, **kafka)
        score(b"acme")
        erased = api.erase(log, source="acme", signing_key=keys / "old", **kafka)
        assert erased.rows + erased.dead_letters == 12
        assert "dropped the state of 1 of 1" in str(erased)
        assert f"{topics.features} keeps them for ever" in str(erased)
        assert [record.value for record in consume(cluster, topics.state) if record.key.endswith(b"/0/acme")][
            -1
        ] is None
        score(b"globex")
        api.archive(out=log, **kafka)
        assert "acme" not in everything_in(log)
        score(b"acme")  # as a new customer of that name, whose state must stay
    assert [record.value for record in consume(cluster, topics.state) if record.key.endswith(b"/0/acme")][-1]
    for place in (log, None):
        found = api.replay(monitor, place, public_key=keys / "old.pub", **({} if place else kafka))
        assert found.verified, str(found)
