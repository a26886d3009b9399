import json
import shutil

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import lpath_stream as api
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log import seals
from lpath_stream.log.row_digests import row_digests
from lpath_stream.log.signing import load_signing_key
from lpath_stream.worker.outputs.chains import Chains
from tests import signed_logs
from tests.kafka_tools import drain, mixed_values, produce
from tests.logs import FORMAT_1, outputs_for, rewrite, store
from tests.pictures import normal_images, static_images
from tests.signed_logs import keys_fixture  # noqa: F401

# Sixty records make a day. There is a dead letter at 50, and an incident soon after it.
IMAGES = [*normal_images(50, seed=7), b"no image", *static_images(30), *normal_images(69, seed=8)]
SOURCE = TopicInfo("t", None, 1)


def signed_outputs(monitor, key, images=IMAGES, **settings):
    return signed_logs.signed_outputs(monitor, key, images, **settings)


@pytest.fixture(scope="module")
def outputs(monitor, keys):
    return signed_outputs(monitor, keys / "old")


@pytest.fixture
def log(outputs, tmp_path):
    return store(tmp_path / "log", outputs)


@pytest.fixture
def replay(monitor, keys):
    return lambda log, **filters: api.replay(monitor.bundle, log, public_key=keys / "old.pub", **filters)


def faults(found):
    assert not found.verified
    return {example["id"]: example["fault"] for example in found.tampered_examples}


def at(offset, change):
    return lambda row: change(row) if row["offset"] == offset else [row]


def forget_counts(log):
    """As one who covers their tracks would."""
    checkpoint = json.loads((log / "_checkpoint.json").read_text())
    (log / "_checkpoint.json").write_text(json.dumps(checkpoint | {"rows": {}}))


def test_a_signed_log_verifies_and_says_how_far_it_reaches(replay, log):
    found = replay(log)
    assert (found.verified, found.signed, found.unsigned) == (True, 150 + found.incidents, 0)
    assert found.incidents
    assert "The signed log runs from t/0/0 to t/0/149, of 1970-01-03T11:36:00.000Z." in str(found)


def test_it_reaches_from_the_lowest_offset_to_the_highest_whatever_they_hold(monitor, replay, keys, tmp_path):
    outputs = signed_outputs(monitor, keys / "old", [IMAGES[0], b"no image", IMAGES[1], b"no image"])
    (reach,) = replay(store(tmp_path / "log", outputs)).signed_reach
    assert (reach["first"], reach["last"]) == ("t/0/0", "t/0/3")


def test_without_the_key_it_says_that_signatures_were_not_checked(monitor, log):
    found = api.replay(monitor.bundle, log)
    assert (found.verified, found.signed, "Give its --public-key" in str(found)) == (True, 0, True)


def test_a_flagged_row_that_is_given_a_normal_rows_features_and_score(monitor, replay, log):
    normal = next(row for row in api.read_log(log).to_pylist() if not row["is_ood"])
    verdict = {name: normal[name] for name in (*monitor.bundle.scorer.statistics, "score", "p_value", "is_ood")}
    rewrite(log, "features", at(78, lambda row: [row | verdict]))
    found = replay(log)
    assert (found.mismatches, faults(found)) == (0, {"t/0/78": "was changed after it was sealed"})


def test_a_rows_digest_does_not_depend_on_which_numbers_its_neighbours_have():
    rows = pa.table({"kind": ["drift", "silent"], "share": [0.1, None]})
    assert row_digests(rows) == row_digests(rows.slice(0, 1)) + row_digests(rows.slice(1))


def test_every_column_is_under_the_seal(log):
    def changed(value, kind):
        if pa.types.is_map(kind):
            return [("h", b"")]
        if pa.types.is_list(kind):
            return [*value[:-1], value[-1] | {"text": "other"} if isinstance(value[-1], dict) else 2 * value[-1]]
        if pa.types.is_struct(kind):
            return dict.fromkeys(kind.names, 0.123)
        if pa.types.is_timestamp(kind):
            return 1
        return {"bool": not value, "string": "other", "binary": b"other"}.get(str(kind), 12345)

    for data_set in ("features", "dead-letters", "incidents"):
        table = api.read_log(log, data_set).drop_columns("seal")
        row = next(row for row in table.to_pylist() if row.get("reasons", True))
        versions = [row, *(row | {field.name: changed(row[field.name], field.type)} for field in table.schema)]
        digests = [row_digests(pa.Table.from_pylist([version], table.schema))[0] for version in versions]
        assert len(set(digests)) == len(versions)


@pytest.mark.parametrize(
    ("data_set", "change", "place"),
    [
        ("features", at(30, lambda row: [row | {"key": b"x", "id": "t/0/9", "image_sha256": "0" * 64}]), "t/0/30"),
        ("features", at(30, lambda row: []), "t/0/28"),
        ("features", at(28, lambda row: []), "t/0/29"),
        ("features", at(30, lambda row: [row, row]), "t/0/30"),
        ("features", lambda row: [row] * (row["offset"] not in range(28, 35)), "t/0/35"),
        ("features", lambda row: [row | {"offset": {29: 30, 30: 29}.get(row["offset"], row["offset"])}], "t/0/29"),
        ("features", at(149, lambda row: [row, row | {"offset": 150, "previous_offset": 149, "seal": None}]), "t/0"),
        ("features", lambda row: [row | {"seal": None} if row["offset"] < 14 else row], "t/0"),
        ("features", at(28, lambda row: [row | {"seal": row["seal"][:40]}]), "t/0/28"),
        ("dead-letters", lambda row: [row | {"error": "input_lost"}], "t/0/50"),
        ("dead-letters", lambda row: [], "t/0/49"),
        ("incidents", lambda row: [row | {"reasons": []}], None),
        ("incidents", lambda row: [], None),
    ],
)
def test_what_was_changed_removed_added_or_swapped_is_named(replay, log, data_set, change, place):
    rewrite(log, data_set, change)
    forget_counts(log)
    named = faults(replay(log))
    assert place in named if place else named


def rewrite_tables(log, data_set, change):
    for file in log.glob(f"{data_set}/*/*"):
        pq.write_table(change(pq.ParquetFile(file).read()), file)


def test_a_second_column_of_one_name_cannot_stand_in_for_the_sealed_one(replay, log):
    rewrite_tables(log, "features", lambda rows: rows.add_column(0, "image_sha256", pa.repeat("forged", len(rows))))
    found = replay(log)
    assert (found.verified, found.damaged[0]["cause"]) == (False, "it has the column 'image_sha256' twice")


@pytest.mark.parametrize(
    ("data_set", "name", "change"),
    [
        ("features", "timestamp", lambda times: pc.subtract(times, pa.scalar(2**61, pa.duration("ms")))),
        ("features", "seal", pc.binary_length),
        ("dead-letters", "offset", lambda offsets: pa.repeat("x", len(offsets))),
        ("incidents", "source", lambda sources: pa.repeat([1], len(sources))),
    ],
)
def test_values_that_no_worker_writes_are_refused(replay, log, data_set, name, change):
    rewrite_tables(log, data_set, lambda rows: rows.drop_columns(name).append_column(name, change(rows[name])))
    with pytest.raises(api.LPathError, match="values that no worker writes"):
        replay(log)


def test_a_log_that_is_sealed_anew_needs_the_key(monitor, replay, keys, tmp_path):
    unsigned, other = outputs_for(monitor, IMAGES[:20]), signed_outputs(monitor, keys / "new", IMAGES[:20])
    assert faults(replay(store(tmp_path / "unsigned", unsigned))) == {"t/0": "has no signature that holds"}
    found = replay(store(tmp_path / "other", other))
    assert (found.verified, found.signed, found.unchecked_keys.total()) == (False, 0, 20)
    forger = load_signing_key(keys / "new")
    forger.id = load_signing_key(keys / "old").id
    forged = outputs_for(monitor, IMAGES[:20], chains=Chains(SOURCE, forger))
    assert faults(replay(store(tmp_path / "forged", forged))) == {"t/0/0": "has a forged signature"}


def test_a_link_with_a_new_digest_is_not_covered_by_the_signatures_after_it(replay, log):
    rewrite(log, "dead-letters", lambda row: [row | {"message": "other"}])
    (digest,) = row_digests(api.read_log(log, "dead-letters"))

    def resealed(row):
        seal = seals.Seal.parse(row["seal"])
        seal = seal._replace(digest=seals.link_digest(seal.number, "dead-letters", digest), checks=digest[:1])
        return [row | {"seal": seal.body + seal.signature}]

    rewrite(log, "dead-letters", resealed)
    assert faults(replay(log))["t/0/50"] == "has a forged signature"


@pytest.mark.parametrize(("name", "move"), [("01/_more", shutil.copy), ("02/moved", shutil.move)])
def test_a_file_that_a_query_would_read_otherwise_is_refused(monitor, replay, log, name, move):
    move(next(log.glob("features/date=1970-01-01/*")), log / f"features/date=1970-01-{name}.parquet")
    forget_counts(log)
    signed_logs.edit_checkpoint(log, lambda state: state["reach"].clear())
    assert api.replay(monitor.bundle, log).verified
    assert [damage["where"].endswith(f"{name}.parquet") for damage in replay(log).damaged] == [True]


def test_a_cut_tail_shows(replay, log):
    shutil.rmtree(log / "features/date=1970-01-03")
    forget_counts(log)
    assert replay(log).signed_reach[0]["last"] == "t/0/119"
    (log / "_checkpoint.json").unlink()
    assert "NOT VERIFIED: The archive has no _checkpoint.json" in str(replay(log))


@pytest.mark.parametrize(("kept", "ends"), [(range(21), (0, 20)), (range(49), (0, 48)), (range(126, 150), (126, 149))])
def test_dead_letters_and_incidents_that_are_left_hide_no_cut(replay, log, kept, ends):
    rewrite(log, "features", lambda row: [row] * (row["offset"] in kept))
    forget_counts(log)
    (reach,) = replay(log).signed_reach
    assert (reach["first"], reach["last"]) == tuple(f"t/0/{end}" for end in ends)


def test_a_changed_row_outside_the_chosen_days_hides_no_cut(replay, log):
    rewrite(log, "features", at(6, lambda row: [row | {"offset": 999}]))
    assert replay(log, since="1970-01-02").signed_reach[0]["last"] == "t/0/149"


def test_a_late_row_hides_no_removal_before_it(monitor, replay, keys, tmp_path):
    log = store(tmp_path / "log", signed_outputs(monitor, keys / "old", late=[128]))
    for data_set in ("features", "incidents"):  # the late row is the last of a deleted day
        rewrite(log, data_set, lambda row: [row] * (row["offset"] >= 133 or 120 <= row["offset"] < 126))
    shutil.rmtree(log / "dead-letters")
    checkpoint = json.loads((log / "_checkpoint.json").read_text())
    day = "features/date=1970-01-02"
    checkpoint |= {"rows": {day: 1}, "reach": {day: dict.fromkeys(checkpoint["reach"][day], 999)}}
    (log / "_checkpoint.json").write_text(json.dumps(checkpoint))
    assert replay(log, since="1970-01-03").signed_reach[0]["first"] == "t/0/133"


def test_old_days_may_be_deleted_but_not_the_chosen_ones(monitor, replay, keys, tmp_path):
    images = [*IMAGES[:63], b"no image", *IMAGES[64:]]  # so that two links in a row belong to the first day
    log = store(tmp_path / "log", signed_outputs(monitor, keys / "old", images, late=[63, 64]))
    for folder in log.glob("*/date=1970-01-01"):
        shutil.rmtree(folder)
    found = replay(log, since="1970-01-02")
    assert (found.verified, found.signed_reach[0]["first"]) == (True, "t/0/65")  # 63 and 64 went with their day
    rewrite(log, "features", lambda row: [row] * (row["offset"] not in range(112, 126)))
    assert "t/0/126" in faults(replay(log, since="1970-01-02", until="1970-01-03"))


def test_a_filter_hides_no_row_that_was_moved_out_of_it(replay, log):
    rewrite(log, "features", at(119, lambda row: [row | {"timestamp": 0, "key": b"other"}]))
    assert "t/0/119" in faults(replay(log, since="1970-01-02", until="1970-01-03", key="\udcff"))


def test_it_survives_compaction_by_another_tool(replay, log):
    for folder in log.glob("*/date=*"):
        files = list(folder.iterdir())
        rows = duckdb.sql(f"SELECT * FROM read_parquet('{folder}/*', union_by_name = true) ORDER BY hash(id)")
        rows.write_parquet(str(folder / "all.parquet"))
        for file in files:
            file.unlink()
    found = replay(log)
    assert (found.verified, found.signed > 150, found.out_of_order > 0) == (True, True, True)


def test_split_and_shortened_outputs_are_sealed_as_they_are_sent(monitor, replay, keys, tmp_path):
    outputs = signed_outputs(monitor, keys / "old", IMAGES[45:60], sources=["k" * 4000], max_bytes=10_000)
    log = store(tmp_path / "log", outputs)
    assert any(api.read_log(log)["truncated"].to_pylist())
    assert replay(log).verified


def test_released_logs_replay_as_before_and_are_marked_unsigned(keys):
    found = api.replay(FORMAT_1 / "bundle", FORMAT_1 / "log")
    assert (found.verified, "Unsigned: 7 records" in str(found)) == (True, True)
    assert not api.replay(FORMAT_1 / "bundle", FORMAT_1 / "log", public_key=keys / "old.pub").verified


def test_the_chain_goes_on_through_restarts_and_a_change_of_key(monitor, cluster, topics, keys, tmp_path, caplog):
    def run(name):
        produce(cluster, topics.input, mixed_values(12))
        drain(monitor, cluster, topics, key=name and load_signing_key(keys / name))

    def replay(*names, **place):
        return api.replay(monitor.bundle, public_key=[keys / f"{name}.pub" for name in names], **place)

    for name in (None, "old", "new"):
        run(name)
    on_kafka = {"topic": topics.input, "bootstrap_servers": cluster.bootstrap_servers}
    api.archive(out=tmp_path / "log", **on_kafka)
    found = replay("old", "new", log_dir=tmp_path / "log")
    assert (found.verified, found.unsigned >= 12, found.signed >= 24, found.chain_restarts) == (True, True, True, [])
    assert not replay("new", log_dir=tmp_path / "log").verified
    run(None)
    assert "Give --signing-key" in caplog.text
    assert set(faults(replay("old", "new", **on_kafka)).values()) == {
        "has unsigned records from a time when it was signed"
    }


def test_keygen_keeps_the_key_private_and_overwrites_none(cli, tmp_path):
    assert cli("keygen", "--out", tmp_path / "log.key")[0] == 0
    assert (tmp_path / "log.key").stat().st_mode & 0o077 == 0
    status, _, err = cli("keygen", "--out", tmp_path / "log.key")
    assert (status, "exists" in err) == (2, True)


def test_a_wrong_key_file_is_named(monitor, log, keys, tmp_path):
    (tmp_path / "junk").write_text("junk")
    for name, cause in (
        (keys / "old", "is a private key"),
        (tmp_path / "junk", "is no public"),
        (log, "can't be read"),
    ):
        with pytest.raises(api.UsageError, match=cause):
            api.replay(monitor.bundle, log, public_key=name)
    with pytest.raises(api.UsageError, match="is a public key"):
        api.Worker(monitor, "t", signing_key=keys / "old.pub")
    with pytest.raises(api.UsageError, match="whole archive"):
        api.replay(monitor.bundle, log / "features", public_key=keys / "old.pub")
