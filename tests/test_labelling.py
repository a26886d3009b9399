"""From an incident to a retraining set: what is new, `export`, true classes, accuracy, and `replay --compare`."""

import base64
import csv
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from selenium.webdriver import Keys

import lpath_stream as api
from lpath_stream.audit.accuracy import estimate, stratified
from lpath_stream.review.spreadsheets import guarded, unguarded
from lpath_stream.scoring.embeddings import quantised
from lpath_stream.scoring.growth import grown_groups
from tests.kafka_tools import drain, produce, wait_until
from tests.logs import outputs_for, store
from tests.pictures import alike_images, encode, normal_images, static_images, write_folder
from tests.review_page import PHONE, show_fixture  # noqa: F401
from tests.vectors import CENTRES, CLASSES, embeddings, message

FIELDS = {name: name for name in ("request_id", "prediction", "confidence", "customer")}
FORMULA = '=HYPERLINK("x","<b>")'
NORMAL, NORMAL_CLASSES = embeddings(360, seed=1)
# The new class lies near a known one, so that few of its images are flagged.
NEW = (embeddings(40, seed=2, classes=[0])[0] + 0.33 * CENTRES[CLASSES]).astype(np.float32)
ORDER = np.r_[:200, 200 + np.random.default_rng(0).permutation(200)]
STREAM, TRUTH = np.vstack([NORMAL, NEW])[ORDER], np.r_[NORMAL_CLASSES, [CLASSES] * 40][ORDER]
IS_NEW = TRUTH == CLASSES


@pytest.fixture(scope="module")
def vectors():
    return api.fit(embeddings(400), "vectors")


@pytest.fixture(scope="module")
def outputs(vectors):
    picture = base64.b64encode(encode(normal_images(1)[0])).decode()
    messages = [
        message(vector, image=picture, request_id=f"{at:03}", customer=FORMULA)[:-1]
        + b', "prediction": "c%d", "confidence": %.2f}' % (true % CLASSES, 0.6 if true == CLASSES else 0.9)
        for at, (vector, true) in enumerate(zip(STREAM, TRUTH, strict=True))
    ]
    settings = {"fields": FIELDS, "vector_field": "embedding", "evidence_bytes_an_hour": 1e9}
    return outputs_for(vectors, messages, 50, first_offset=1, sources=["shop"], **settings)


@pytest.fixture
def log(outputs, tmp_path):
    return store(tmp_path / "log", outputs)


def metadata(folder):
    with (folder / "metadata.csv").open(newline="", encoding="utf-8") as table:
        return list(csv.DictReader(table))


@pytest.mark.parametrize("count", [100, 3000])
def test_a_healthy_stream_has_no_group_however_long(count):
    stream, fitted = (
        quantised(own / np.linalg.norm(own, axis=1, keepdims=True))
        for own, _ in (embeddings(count, 5), embeddings(300, 6))
    )
    assert grown_groups(stream, fitted).groups == []


def test_export_chooses_the_new_class_and_keeps_text_as_text(cli, vectors, log, tmp_path):
    vectors.save(tmp_path / "bundle")
    status, out, _ = cli("export", tmp_path / "bundle", log, "--count", 80, "--out", tmp_path / "out")
    rows = metadata(tmp_path / "out")
    assert (status, "80 images" in out, len({row["id"] for row in rows})) == (0, True, 80)
    assert IS_NEW[[int(row["request_id"]) for row in rows]].sum() >= 30
    assert {row["customer"] for row in rows} == {f"'{FORMULA}"}
    assert {row["picture"] for row in rows if row["file_name"]} == {"evidence"}
    assert all((tmp_path / "out" / row["file_name"]).is_file() for row in rows if row["file_name"])
    assert "may hold labels" in cli("export", tmp_path / "bundle", log, "--out", tmp_path / "out").err
    with pytest.raises(api.UsageError, match="No image was found"):
        api.export(vectors, log, out=tmp_path / "none", source="nobody")


def test_export_takes_an_original_only_while_it_is_the_image_that_was_scored(monitor, tmp_path):
    files = sorted(write_folder(tmp_path / "photos", static_images(2)).iterdir())
    values = [file.read_bytes() for file in files]
    log = store(tmp_path / "log", outputs_for(monitor, values, sources=[*map(str, files)], evidence_bytes_an_hour=1e9))
    files[1].write_bytes(encode(normal_images(1)[0]))
    assert api.export(monitor, log, out=tmp_path / "without").originals == 0
    api.export(monitor, log, out=tmp_path / "out", fetch_from=[str(tmp_path / "photos")])
    rows = sorted(metadata(tmp_path / "out"), key=lambda row: row["id"])
    assert [row["picture"] for row in rows] == ["original", "evidence"]
    assert (tmp_path / "out" / rows[0]["file_name"]).read_bytes() == values[0]


def test_export_and_the_page_read_the_originals_from_the_input_topic(show, monitor, cluster, topics, tmp_path):
    values = [encode(image) for image in alike_images(6)]
    produce(cluster, topics.input, values)
    drain(monitor, cluster, topics)
    api.export(monitor, out=tmp_path / "out", topic=topics.input, bootstrap_servers=cluster.bootstrap_servers)
    assert {file.read_bytes() for file in (tmp_path / "out").glob("*.png")} == set(values)
    with show(monitor, at="#/alerts?group=0", topic=topics.input, bootstrap_servers=cluster.bootstrap_servers) as page:
        page.pictures_load(".card img", 6)


@pytest.mark.parametrize("text", ["=1+1", " @x", "-5", "'=a", "''+b", "'plain", "\tx", "", "é"])
def test_a_guarded_cell_is_no_formula_and_reads_back(text):
    assert (guarded(text).lstrip(" ")[:1] in ("=", "+", "-", "@", "\t"), unguarded(guarded(text))) == (False, text)


@pytest.mark.parametrize("form", ["csv", "windows", "parquet"])
def test_only_a_random_samples_classes_give_the_accuracy(cli, vectors, log, tmp_path, form):
    api.export(vectors, log, out=tmp_path / "out", random=True, count=60)
    sampled = [int(row["request_id"]) for row in metadata(tmp_path / "out")]
    assert [(one.accuracy, one.labelled, one.interval) for one in api.accuracy(log)] == [
        (None, 0, pytest.approx((0, 1)))
    ]
    by_hand = sorted(set(range(400)) - set(sampled))
    rows = [(f"{at:03}", f"C{TRUTH[at]}") for at in sampled] + [(f"{at:03}", "wrong") for at in by_hand]
    file = tmp_path / ("classes.parquet" if form == "parquet" else "classes.csv")
    if form == "parquet":
        pq.write_table(pa.table(dict(zip(("request_id", "true_class"), zip(*rows, strict=True), strict=True))), file)
    else:
        mark, newline, encoding = (";", "\r\n", "utf-8-sig") if form == "windows" else (",", "\n", "utf-8")
        file.write_text("\n".join(map(mark.join, [("Request_ID", "true_class"), *rows])), encoding, newline=newline)
    status, out, _ = cli("label", log, "--classes", file)
    (found,) = api.accuracy(log)
    assert (status, "400 images got a true class" in out, found.images) == (0, True, 400)
    assert found.accuracy == pytest.approx(0.9, abs=0.05)
    assert found.interval[0] < 0.9 < found.interval[1]
    assert {one.true_class for one in api.read_labels(log) if one.id == f"t/0/{by_hand[0] + 1}"} == {"wrong"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"name,kind\na,b", "Name them request_id and true_class"),
        (b"request_id,true_class\n7,a", "has not changed the ids"),
        (b"request_id,true_class\n007,a\n007,b", "two classes"),
        (b"request_id,true_class\n007,", "gives no image a class"),
        (b"request_id,true_class\n007,caf\xe9", "UTF-8"),
    ],
)
def test_a_file_of_classes_that_cannot_be_used_names_the_cause(log, tmp_path, content, words):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(api.UsageError, match=words):
        api.label(log, classes=tmp_path / "a.csv")
    assert api.read_labels(log) == []


def test_a_class_goes_only_to_the_image_with_the_hash_that_the_file_gives(log, tmp_path):
    first = api.read_log(log, id="t/0/1")["image_sha256"][0]
    (tmp_path / "a.csv").write_text(f"id,image_sha256,true_class\nt/0/1,{first},a\nt/0/2,{first},b")
    assert api.label(log, classes=tmp_path / "a.csv") == (1, 1)


@pytest.mark.parametrize("knows_its_errors", [True, False])
def test_the_interval_covers_the_truth_whether_or_not_confidence_tells(knows_its_errors):
    rng = np.random.default_rng(0)
    confidences, p_values = rng.beta(5, 1, 2000), rng.random(2000)
    is_right = rng.random(2000) < (confidences if knows_its_errors else 0.8)
    samples = (stratified(confidences, p_values, 50, rng) for _ in range(400))
    _, low, high = np.array([estimate(is_right[at], strata, 2000 * shares) for at, strata, shares in samples]).T
    assert np.mean((low <= is_right.mean()) & (is_right.mean() <= high)) > 0.85


def test_the_page_shows_what_is_new_and_marking_it_teaches_a_bundle_to_flag_it(show, vectors, log, tmp_path):
    with show(vectors, log, "#/incidents", PHONE) as page:
        page.click("#to-new")
        page.says("1 new group in 400 images")
        page.says("Your model calls them c0 100%.Its confidence is 0.6", ".new")
        page.pictures_load(".new img", 8)
        assert page.fits()
        page.browser.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
        )
        page.click(".export")
        page.says("Exported 100 images", "#toast")
        wait_until((tmp_path / "to-label.zip").exists, 30)
        assert "to-label/metadata.csv" in zipfile.ZipFile(tmp_path / "to-label.zip").namelist()
        page.click(".new")
        page.says("not flagged", ".card")
        page.click(".whole button.real")
        page.says("images real.", "#toast")
    assert np.mean([IS_NEW[int(one.id.rpartition("/")[2]) - 1] for one in api.read_labels(log)]) > 0.9
    compared = api.replay(vectors, log, compare=api.refit(vectors, log)).comparison
    real = compared.labelled["real"]
    assert (compared.rows, real["log"] < 0.8 * real["images"], real["other"] > 0.9 * real["images"]) == (
        400,
        True,
        True,
    )


def test_the_page_draws_a_sample_and_gives_the_accuracy_once_it_is_labelled(show, vectors, log):
    with show(vectors, log, "#/accuracy?source=shop", PHONE) as page:
        page.one(".amount").send_keys(Keys.END, Keys.BACKSPACE, Keys.BACKSPACE, "10")
        page.click(".draw")
        page.says("0 of 10 labelled")
        assert "The model said" not in page.texts("main")[0]
        page.all(".card input")[0].click()
        page.press(*(f"c{TRUTH[int(name)]}{Keys.TAB}" for name in page.texts(".card .line")))
        page.says("90% interval", ".result")
        assert page.fits()
    (found,) = api.accuracy(log)
    assert (found.labelled, found.scope.partition(",")[0]) == (10, "shop")


def test_the_report_shows_the_groups_and_the_accuracy(browser, vectors, log, tmp_path):
    api.export(vectors, log, out=tmp_path / "out", random=True, count=10)
    api.report(vectors, log, out=tmp_path / "report.html")
    browser.get((tmp_path / "report.html").as_uri())
    texts = [node.text for node in browser.find_elements("css selector", ".group, #accuracy")]
    assert (len(texts), "calls them c0 100%" in texts[0], "0 of 10" in texts[1]) == (2, True, True)
    assert len(browser.find_elements("css selector", ".group img")) == 8
    assert [link.text for link in browser.find_elements("css selector", "#incidents a")] == ["Group 1"]


def test_a_bundle_compared_with_itself_agrees_and_another_network_needs_its_own_log(cli, vectors, log, tmp_path):
    same = api.replay(vectors, log, compare=vectors).comparison
    assert (sum(same.only.values()), same.other_incidents) == (0, same.incidents)
    assert same.incidents
    other = api.fit(embeddings(400, 9, range(CLASSES + 1)), "vectors", 0.2)
    with pytest.raises(api.UsageError, match="Run it as a canary"):
        api.replay(vectors, log, compare=other)
    canary = store(tmp_path / "canary", outputs_for(other, [one.tobytes() for one in STREAM[:300]], first_offset=1))
    flagged = sum(verdict.is_ood for verdict in other.score(STREAM[:300]))
    found = api.replay(vectors, log, compare=canary).comparison
    assert (found.rows, found.not_compared, found.both + found.only["other"]) == (300, 100, flagged)
