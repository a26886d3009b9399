"""The profile `vectors`, and scoring outside Kafka."""

import base64
import hashlib
import io
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from lpath_stream import Bundle, Monitor, Unreadable, UsageError, backtest, explain, fit, recalibrate, refit, replay
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.inputs.previews import THUMBNAIL
from lpath_stream.log.segments import decode_message
from lpath_stream.worker.decoding.process import Job, PreviewJob
from tests.logs import outputs_for, store
from tests.pictures import encode, normal_images, static_images, write_folder
from tests.vectors import CLASSES, DIMENSIONS, embeddings, message

FITTED, LABELS = embeddings(400)
NORMAL, NEW = embeddings(2000, seed=1)[0], embeddings(60, seed=2, classes=[CLASSES])[0]


@pytest.fixture(scope="module")
def vectors():
    return fit(FITTED, "vectors", labels=LABELS)


@pytest.mark.parametrize("labels", [LABELS, None], ids=["with labels", "without"])
def test_a_new_class_is_flagged_and_normal_vectors_at_the_rate_set(labels):
    monitor = fit(FITTED, "vectors", 0.05, labels=labels)
    assert 0.02 < np.mean([verdict.is_ood for verdict in monitor.score(NORMAL)]) < 0.08
    assert {verdict.cause for verdict in monitor.score(NEW)} == {"new-content"}


def saved(path, write):
    write(path)
    return path


SOURCES = {
    "a tensor with gradients": lambda _: (torch.tensor(FITTED, requires_grad=True), torch.tensor(LABELS)),
    "a pooled map": lambda _: (FITTED[:, :, None, None], LABELS),
    "a data loader": lambda _: torch.utils.data.DataLoader(list(zip(FITTED, LABELS, strict=True)), 64),
    "pairs": lambda _: list(zip(FITTED, LABELS.tolist(), strict=True)),
    "a data frame": lambda _: pd.DataFrame({"vector": list(FITTED), "label": LABELS}),
    "npz": lambda folder: saved(folder / "a.npz", lambda path: np.savez(path, x=FITTED, y=LABELS)),
    "parquet of doubles": lambda folder: saved(
        folder / "a.parquet",
        lambda path: pq.write_table(pa.table({"id": range(400), "e": FITTED.tolist(), "label": LABELS}), path),
    ),
}


@pytest.mark.parametrize("form", SOURCES)
def test_every_form_of_source_gives_the_same_bundle(form, vectors, tmp_path):
    assert fit(SOURCES[form](tmp_path), "vectors").model_id == vectors.model_id


def test_the_commands_fit_and_score_a_npy_with_labels_as_windows_saves_them(cli, vectors, tmp_path):
    np.save(tmp_path / "v.npy", np.asfortranarray(FITTED.astype(">f8")))
    (tmp_path / "labels.txt").write_text("\r\n".join(map(str, LABELS)) + "\r\n", encoding="utf-8-sig", newline="")
    flags = ["--profile", "vectors", "--labels", tmp_path / "labels.txt", "--out", tmp_path / "b"]
    status, out, _ = cli("fit", tmp_path / "v.npy", *flags)
    assert (status, vectors.model_id in out, "400 fitted in 4 classes" in out) == (0, True, True)
    lines = cli("score", tmp_path / "b", tmp_path / "v.npy").out.splitlines()
    assert [json.loads(line)["id"] for line in lines] == [f"{tmp_path}/v.npy#{row}" for row in range(400)]


@pytest.mark.parametrize(
    ("source", "keywords", "words"),
    [
        (FITTED, {"labels": LABELS[1:]}, "400 vectors and 399 labels"),
        (FITTED, {"labels": "labels.npy"}, "are no file"),
        (FITTED, {"epochs": 3}, "epochs would have no effect"),
        (FITTED[:10], {}, "at least 40"),
        ([*FITTED, np.ones(5)], {}, "has 5 numbers, and those before it have 48"),
        (np.zeros((50, 8, 8, 3)), {}, "holds no vectors"),
        (pa.table({"a": [[1.0]], "b": [[2.0]]}), {}, "Name it 'embedding'"),
    ],
)
def test_a_fit_that_cannot_work_names_the_cause(source, keywords, words):
    with pytest.raises(UsageError, match=words):
        fit(source, "vectors", **keywords)


@pytest.mark.parametrize("name", ["v.npy", "v.parquet"])
def test_vectors_without_the_profile_are_told_of_it(name, tmp_path):
    np.save(tmp_path / "v.npy", FITTED)
    pq.write_table(pa.table({"embedding": list(FITTED)}), tmp_path / "v.parquet")
    with pytest.raises(UsageError, match="--profile vectors"):
        fit(tmp_path / name)


def test_near_copies_share_a_fold_and_so_do_not_raise_the_false_alarms():
    copies = np.repeat(FITTED[:200], 3, axis=0) + np.random.default_rng(0).normal(0, 0.02, (600, DIMENSIONS))
    monitor = fit(np.random.default_rng(0).permutation(copies), "vectors", 0.05)
    assert monitor.bundle.report.scenes == 200
    assert np.mean([verdict.is_ood for verdict in monitor.score(NORMAL)]) < 0.1


def decoded(monitor, value, **format):
    [outcome] = Job(monitor.bundle.preprocessing, MessageFormat(**format), [value], 60, 0).run()
    return outcome


def npy(vector):
    np.save(file := io.BytesIO(), vector)
    return file.getvalue()


ONE = NORMAL[0].copy()
ONE.view(np.uint8)[0] = ord("{")  # packed floats may start like JSON


@pytest.mark.parametrize(
    "value",
    [
        ONE.tobytes(),
        npy(ONE[None].astype(np.float64)),
        message(ONE),
        json.dumps(ONE.tolist()).encode(),
        json.dumps({"embedding": [ONE.tolist()]}).encode(),
        json.dumps({"embedding": str(ONE.tolist())}).encode(),
        json.dumps({"embedding": {"type": "Buffer", "data": list(ONE.tobytes())}}).encode(),
        b"\0\0\0\0\7" + message(ONE),
    ],
    ids=["packed", "npy", "base64", "a list", "a batch of one", "pgvector", "node", "a registry's prefix"],
)
def test_every_form_of_message_gives_the_same_vector(vectors, value):
    assert decoded(vectors, value).pixels == ONE.tobytes()


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (message(ONE[:-1]), "has 47 numbers (packed floats must be float32), and the bundle was fitted on 48"),
        (json.dumps({"embedding": [float("nan"), *ONE[1:].tolist()]}).encode(), "not finite: its number 0 is nan"),
        (json.dumps({"embedding": [1e300] * DIMENSIONS}).encode(), "not finite"),
        (json.dumps({"embedding": [None] * DIMENSIONS}).encode(), "other than numbers"),
        (json.dumps({"embedding": ["1"] * DIMENSIONS}).encode(), "other than numbers"),
        (json.dumps({"embedding": NORMAL[:2].tolist()}).encode(), "not one vector"),
        (message(0 * ONE), "all zeros"),
        (b'{"vec": [1, 2]}', "no vector in 'embedding'; name its field with --vector-field"),
        (encode(normal_images(1)[0]), "it is an image"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_bad_vector_is_a_dead_letter_that_names_the_cause(vectors, value, words):
    outcome = decoded(vectors, value)
    assert (outcome.code, words in outcome.message) == ("bad_vector", True), outcome.message


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_length_of_a_vector_does_not_matter(vectors, scale):
    [plain, scaled] = vectors.score([ONE, ONE * np.float32(scale)])
    assert scaled.score == pytest.approx(plain.score, abs=1e-3)


def test_a_picture_beside_a_vector_is_evidence_and_none_is_no_fault(vectors):
    picture = base64.b64encode(encode(normal_images(1)[0])).decode()
    values = [message(ONE), message(ONE, image=picture), message(ONE, image="damaged"), ONE.tobytes()]
    job = PreviewJob(vectors.bundle.preprocessing, MessageFormat(), [(value, THUMBNAIL) for value in values], 60)
    assert [bool(preview) for preview in job.run()] == [False, True, False, False]


def test_incidents_replay_recalibration_and_refit_work_as_for_images(vectors, tmp_path):
    stream = np.vstack([NORMAL[:300], NEW])
    [change] = backtest(vectors, stream).changes
    assert (change.kind, change.cause, int(change.since) >= 290) == ("drift", "new-content", True)
    assert [change.kind for change in backtest(vectors, np.tile(ONE, (30, 1))).changes] == ["frozen"]
    log = store(tmp_path / "log", outputs_for(vectors, [vector.tobytes() for vector in stream], batch_size=50))
    found = replay(vectors, log)
    assert (found.verified, found.rows, found.incidents, found.unchecked_incidents) == (True, 360, 1, 0)
    assert sum(verdict.is_ood for verdict in Monitor(recalibrate(vectors, log)).score(NEW)) <= 3  # 1% of 360
    refit(vectors, fine=NEW[:30]).save(tmp_path / "refitted")
    assert np.mean([verdict.is_ood for verdict in Monitor.load(tmp_path / "refitted").score(NEW[30:])]) < 0.4
    with pytest.raises(UsageError, match="needs a bundle for images"):
        explain(vectors, NEW)


def test_a_backfill_has_the_workers_rows_and_replays(cli, bundle, monitor, tmp_path):
    folder = write_folder(tmp_path / "old", [*normal_images(3, seed=4), *static_images(2)])
    files = [path.read_bytes() for path in sorted(folder.iterdir())]
    (folder / "zz.png").write_bytes(b"damaged")
    status, out, _ = cli("score", bundle, folder, "--out", tmp_path / "v.parquet", "--batch-size", 2)
    assert (status, json.loads(out)["error"]) == (0, "not_an_image")
    rows = pq.read_table(tmp_path / "v.parquet")
    [logged] = [decode_message("features", o.value) for o in outputs_for(monitor, files) if o.topic == "t.features"]
    assert rows.schema == logged.drop_columns(["salt", "seal"]).schema
    same = ["is_ood", "cause", "reasons", "image_sha256", "model_id"]
    assert rows.select(same).to_pylist() == logged.select(same).to_pylist()
    assert rows["id"].to_pylist() == [str(path) for path in sorted(folder.iterdir())[:5]]
    assert rows["image_sha256"][0].as_py() == hashlib.sha256(files[0]).hexdigest()
    assert replay(bundle, tmp_path / "v.parquet").verified


def test_a_backfill_without_a_row_leaves_no_file(cli, bundle, tmp_path):
    (tmp_path / "a.png").write_bytes(b"damaged")
    assert cli("score", bundle, tmp_path, "--out", tmp_path / "v.parquet").status == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


def test_a_pickled_monitor_keeps_its_id_and_rate_and_shares_one_engine(bundle):
    monitor, images = Monitor.load(bundle, false_alarm_rate=0.2), normal_images(4, seed=5)
    first, second = (pickle.loads(pickle.dumps(monitor)) for _ in range(2))
    assert (first.model_id, first.false_alarm_rate) == (Bundle.load(bundle).model_id, 0.2)
    assert first.score(images) == monitor.score(images)
    assert first.engine is second.engine is not monitor.engine


def test_a_batch_comes_back_with_one_verdict_or_error_for_each_row(monitor, vectors):
    files = [encode(normal_images(1)[0]), b"damaged", None, encode(static_images(1)[0])]
    scored = monitor.score_batch(pa.record_batch({"n": range(4), "image": files}), "image")
    assert scored["is_ood"].to_pylist() == [False, None, None, True]
    assert scored["error"].to_pylist() == [None, "not_an_image", "empty", None]
    table = pa.concat_tables(
        pa.table({"v": pa.array([cell], pa.list_(pa.float32()))}) for cell in (None, NEW[0], [1, 2])
    )
    assert vectors.score_batch(table, "v")["error"].to_pylist() == ["empty", None, "bad_vector"]
    assert len(vectors.score_batch(table.slice(0, 0), "v").column_names) == 6
    assert isinstance(next(vectors.scan([None])), Unreadable)
