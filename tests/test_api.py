"""The whole product from Python."""

import io
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import lpath_stream as api
from tests.kafka_tools import wait_until
from tests.logs import FORMAT_1
from tests.pictures import encode, normal_images, static_images, write_folder

IMAGES = [*normal_images(3, seed=5), *static_images(1)]


def test_every_public_name_is_there():
    assert [name for name in dir(api) if getattr(api, name).__name__ != name] == []
    assert {"Reason", "Alert", "Incident", "Findings", "Worker"} <= set(api.__all__)


@pytest.mark.parametrize("column", [pd.Series, np.array, pa.array, lambda cells: pd.Series(cells, index=[9, 7, 8, 0])])
def test_a_column_of_paths_or_bytes_scores_like_a_list(monitor, tmp_path, column):
    paths = [str(path) for path in sorted(write_folder(tmp_path, IMAGES).iterdir())]
    assert monitor.score(column(paths)) == monitor.score(paths)
    assert {type(verdict.id) for verdict in monitor.score(column(paths))} == {str}
    assert monitor.score(column([*map(encode, IMAGES)])) == monitor.score(IMAGES)


def test_a_column_may_hold_arrays_structs_and_gaps(monitor):
    cells = pd.Series([IMAGES[0], {"bytes": encode(IMAGES[1]), "path": None}, None, float("nan"), pd.NA])
    results = list(monitor.scan(cells))
    assert results[:2] == monitor.score(IMAGES[:2])
    assert [result.error for result in results[2:]] == ["empty"] * 3
    with pytest.raises(api.UsageError, match="Give its column"):
        monitor.score(pd.DataFrame({"path": ["a.png"]}))


def test_an_explanation_has_its_verdict_and_shows_in_a_notebook(monitor):
    explanation = api.explain(monitor, IMAGES, index=3)
    assert (explanation.verdict.id, explanation.verdict.is_ood) == ("3", True)
    assert Image.open(io.BytesIO(explanation._repr_png_())).width > 1000


@pytest.mark.parametrize("form", [str, api.Bundle.load, api.Monitor.load])
def test_every_function_takes_a_bundle_in_any_form(bundle, monitor, form):
    given = form(bundle)
    assert api.Monitor(given).model_id == api.Worker(given, "images").monitor.model_id == monitor.model_id
    assert api.backtest(given, IMAGES).alerts == 1
    assert api.evaluate(given, IMAGES[:3], {"static": IMAGES[3:]})["ood"]["static"]["caught"] == 1
    released = form(FORMAT_1 / "bundles/default")
    assert api.replay(released, FORMAT_1 / "archive").rows == 94
    with pytest.raises(api.UsageError, match="its folder, a Bundle or a Monitor, not a list"):
        api.explain(IMAGES, given)


def test_a_log_is_one_table_and_can_be_filtered():
    assert sorted(api.read_log(FORMAT_1 / "archive")["offset"].to_pylist()) == list(range(94))
    assert api.read_log(FORMAT_1 / "archive", "dead-letters")["error"].to_pylist() == ["not_an_image"]
    assert set(api.read_log(FORMAT_1 / "archive", key="a")["source"].to_pylist()) == {"a"}
    assert len(api.read_log(FORMAT_1 / "archive", since=datetime(2030, 1, 1))) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.Worker("b", "t", batch_sise=1), "no setting 'batch_sise'. Did you mean 'batch_size'"),
        (lambda: api.Worker("b", "t", batch_size=0), "batch_size must be a whole number from 1"),
        (lambda: api.read_alerts("t", only="both"), "only must be alerts or incidents"),
        (lambda: api.read_log(), "needs a log"),
        (lambda: api.read_log("log", "alerts"), "features, dead-letters, incidents, order or evidence"),
    ],
)
def test_a_wrong_call_is_named_at_once(call, message):
    with pytest.raises(api.UsageError, match=message):
        call()


def test_the_whole_job(monitor, bundle, cluster, topics, tmp_path):
    kafka = {"topic": topics.input, "bootstrap_servers": cluster.bootstrap_servers}
    worker = api.Worker(monitor, source_from="key", **kafka)
    with worker:
        assert api.send([*normal_images(200, seed=3), *static_images(20)], key="door", **kafka) == (220, 0)
        wait_until(lambda: worker.totals["records"] == 220)
    assert not worker.running
    notices = list(api.read_alerts(follow=False, **kafka))
    (incident,) = [notice for notice in notices if isinstance(notice, api.Incident)]
    assert (incident.kind, incident.state, incident.source, incident.key) == ("drift", "open", "door", b"door")
    assert isinstance(incident.reasons[0], api.Reason)
    assert abs(datetime.now(UTC) - incident.timestamp) < timedelta(minutes=10)
    assert len(notices) - 1 == worker.totals["alerts"] == sum(api.read_log(**kafka)["is_ood"].to_pylist())
    assert api.archive(out=tmp_path / "log", **kafka)["rows"] == 220
    assert api.replay(bundle, tmp_path / "log").verified
    assert api.Monitor(api.recalibrate(bundle, tmp_path / "log")).model_id != monitor.model_id


def test_start_raises_what_keeps_the_worker_from_starting(monitor, cluster, monkeypatch):
    monkeypatch.setattr("lpath_stream.worker.preflight.INPUT_WAIT_SECONDS", 0)
    with pytest.raises(api.LPathError, match="no topic 'absent'"):
        api.Worker(monitor, "absent", bootstrap_servers=cluster.bootstrap_servers).start()
