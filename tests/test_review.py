"""The review page, in headless Chromium and as plain HTTP."""

import http.client
import json
import re
import shutil
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from unittest.mock import Mock
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pytest
from selenium.webdriver import Keys

import lpath_stream as api
from lpath_stream.common.machine import now_ms
from lpath_stream.demo.cameras import knock
from lpath_stream.inputs.previews import heat_map
from lpath_stream.review import alerts
from lpath_stream.review.fleet import Circumstances, Fleet
from tests.camera_streams import camera_monitor, jpegs
from tests.kafka_tools import consume, produce, wait_until
from tests.logs import outputs_for, rewrite, store
from tests.pictures import alike_images, normal_images, static_images
from tests.review_page import LAPTOP, PHONE, show_fixture  # noqa: F401

MARKUP = '<script>document.title=1</script><img src=x onerror="document.title=2">'
IMAGES = [*normal_images(40, 7)[:30], *alike_images(24), *normal_images(10, 8) // 12]
SOURCES = ["calm", MARKUP] * 15 + [MARKUP] * 24 + ["dim"] * 10


@pytest.fixture(scope="module")
def outputs(monitor):
    return outputs_for(monitor, IMAGES, first_offset=1, sources=SOURCES, evidence_bytes_an_hour=1e9)


@pytest.fixture
def log(outputs, tmp_path):
    return store(tmp_path / "log", outputs)


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_each_screen_fits_shows_its_pictures_and_keeps_markup_as_text(show, bundle, log, size):
    with show(bundle, log, size=size) as page:
        page.shows(".card b", [MARKUP, "dim", "calm"])
        assert "token" not in page.browser.current_url
        page.pictures_load(".card img", 3)
        page.says("Since 1 Jan 1970", ".card .since")
        assert page.fits()
        page.click(".card")
        page.says(f"{MARKUP}: all images ", "h1")
        page.says("GMT+9", "h1 + p")
        assert page.texts(".pictures:not(.small) figcaption b") == ["Before", "When it opened", "Latest"]
        assert page.all(".bin .flagged")
        assert page.texts(".actions")[0].endswith(
            "by itself.If the new images are harmless, mark them fine, and refit."
        )
        assert page.fits()
        page.click("#to-incidents")
        page.says(MARKUP, ".row")
        assert page.fits()
        page.click("#to-alerts")
        page.shows(".group .title b", ["24 alerts", "10 alerts"])
        assert page.fits()
        page.press(Keys.ENTER)
        page.says("All 24 fine")
        page.press(Keys.ENTER)
        page.says("Why it was flagged", "dialog")
        assert page.texts("dialog figcaption b")[:3] == ["Flagged", "Where it is odd", "A typical normal one"]
        page.says("Fine: such an image is normal", "dialog")
        page.pictures_load("dialog img", 4)
        assert page.fits()
        assert (len(page.all("script")), page.browser.get_log("browser")) == (1, [])
        assert page.browser.title.endswith("lpath-stream review")


def test_keys_mark_and_undo_and_labels_survive_a_restart(show, bundle, log):
    with show(bundle, log, "#/alerts") as page:
        page.says("34 alerts in 2 groups")
        page.press(Keys.ENTER)
        page.says("All 24 fine")
        page.press("r", "r", "f", "u")
        page.says("Took back 1 label.", "#toast")
        page.press(Keys.ESCAPE)
        page.shows(".group .badge", ["2 real"])
        page.press("f", "r")
        page.shows(".group .badge", ["22 fine", "2 real", "real"])  # the two were exceptions, and stay
        page.press("u")
        page.shows(".group .badge", ["22 fine", "2 real"])
        page.press(Keys.ARROW_LEFT, "f")
        page.says("Nothing changed", "#toast")
    labels = api.read_labels(log)
    assert sorted((one.label, one.labelled_by) for one in labels) == [("fine", "ann")] * 22 + [("real", "ann")] * 2
    with show(bundle, log, "#/alerts?label=real") as page:
        page.shows(".group .title b", ["2 alerts"])
    with show(bundle, log, "#/alerts?label=unmarked") as page:
        page.shows(".group .title b", ["10 alerts"])
        page.press("f", "r")
        page.shows(".group .badge", ["real"])


def test_keys_go_on_past_the_first_page(show, monitor, tmp_path):
    log = store(tmp_path / "log", outputs_for(monitor, alike_images(60), first_offset=1))
    with show(monitor, log, "#/alerts?group=0") as page:
        page.says("48 of 60")
        page.press(*[Keys.ARROW_RIGHT] * 47, "r", "f")
        page.shows(".card .badge", ["real", "fine"])


def test_filters_narrow_what_is_shown_and_what_is_marked(show, bundle, log):
    with show(bundle, log, "#/alerts?since=60480000&until=64800000") as page:  # the offsets 42 to 44
        page.shows(".group .title b", ["3 alerts"])
        page.press("f")
        page.says("Marked 3 images fine.")
        page.click(".filters a")
        page.says("34 alerts")
        assert page.run("return [...sources.options].map(option => option.value)") == [MARKUP, "calm", "dim"]
        page.all("[name=source]")[0].send_keys("dim", Keys.ENTER)
        page.shows(".group .title b", ["10 alerts"])
        page.all("[name=reason]")[0].send_keys("fur' OR 1 --", Keys.ENTER)
        page.says("No alert matches these filters.")
    assert {one.id for one in api.read_labels(log)} == {"t/0/42", "t/0/43", "t/0/44"}


def test_it_follows_a_growing_log_and_says_what_fails(show, monitor, tmp_path, monkeypatch):
    log = store(tmp_path / "log", [])
    with show(monitor, log) as page:
        page.says("No images yet.")
        store(log, outputs_for(monitor, static_images(3), first_offset=1), 2)
        page.says("This log has no pictures.")
        page.click("#to-alerts")
        page.says("3 alerts in 1 group")
        store(log, outputs_for(monitor, static_images(2, 1), first_offset=4), 3)
        (log / "features/date=1970-01-01/cut.parquet").write_text("PAR1")
        page.says("cut.parquet", "#problems")
        page.says("5 images", "#about")
        with monkeypatch.context() as patch:
            patch.setattr("lpath_stream.log.archive.stores.write_durably", Mock(side_effect=OSError("Disk full")))
            page.press("f")
            page.says("Not saved. Disk full.", "#toast")
        page.press("f")
        page.says("Marked 3 images fine.")  # not the two that it has not shown
        shutil.rmtree(log)
        page.says("is gone", "#problems")


def test_only_the_link_and_the_page_itself_get_in(bundle, log):
    with api.Review(bundle, log, port=0) as review:
        review.wait_until_loaded()
        address = urlsplit(review.url)

        def ask(path, body=None, **headers):
            with closing(http.client.HTTPConnection(address.netloc)) as connection:
                named = {name.replace("_", "-"): value for name, value in headers.items()}
                connection.request("POST" if body else "GET", path, body and json.dumps(body), named)
                response = connection.getresponse()
                return response.status, response.getheader("Set-Cookie"), response.read()

        status, cookie, _ = ask(f"/?{address.query}")
        assert (address.hostname, status, "HttpOnly" in cookie) == ("127.0.0.1", 302, True)
        inside = {"Cookie": cookie.partition(";")[0], "Content_Type": "application/json"}
        run = json.loads(ask("/api/status", **inside)[2])["run"]
        marking = {"run": run, "images": {}, "size": 34, "version": 0, "label": "fine"}
        for path in ("/", "/?token=%C3%A9", "/api/fleet", "/picture/1", "/static/main.js"):
            assert ask(path)[0] == 403
        for change, status in [
            ({"Host": "other.example"}, 400),
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Sec_Fetch_Site": "same-site"}, 403),
            ({"Content_Type": "text/plain"}, 415),
        ]:
            assert ask("/api/labels", marking, **inside | change)[0] == status
        for change, status in [
            ({"run": "earlier"}, 409),
            ({"size": 33}, 409),
            ({"label": "odd"}, 400),
            ({"images": {"group": "x"}}, 400),
            ({"images": {"grup": 1}}, 400),
            ({"images": {"label": "Fine"}}, 400),
        ]:
            assert ask("/api/labels", marking | change, **inside)[0] == status
        assert api.read_labels(log) == []
        assert ask("/api/labels", marking, **inside, Origin=f"http://{address.netloc}")[0] == 200
        assert len(api.read_labels(log)) == 34
        with pytest.raises(api.UsageError, match="Give another --port"), api.Review(bundle, log, port=address.port):
            pass


def arrived(log, ago_ms, change=lambda row: {}):
    at = f" at={now_ms() - ago_ms}"
    rewrite(
        log,
        "features",
        lambda row: [row | {"incident_tests": re.sub(r" at=\d+", at, row["incident_tests"])} | change(row)],
    )


def test_only_a_source_with_recent_and_normal_images_is_green(show, bundle, log):
    def as_switched_off(row):
        if row["source"] != "dim":
            return []
        opening = row | {"kind": "silent", "observed_at": now_ms() - 1}
        return [opening, opening | {"state": "closed", "reasons": [row["reasons"][0] | {"statistic": "accepted"}]}]

    rewrite(log, "incidents", as_switched_off)
    arrived(log, 240_000)
    with show(bundle, log) as page:
        page.shows(".totals .badge", ["2 stale", "1 switched off"])
        page.says("If this log should be live", ".hint")
    arrived(log, 10_000)
    with show(bundle, log) as page:
        page.shows(".card .badge", ["alerting a lot", "healthy", "switched off"])


@pytest.mark.parametrize(("gap", "state"), [(1000, "stale"), (600_000, "healthy")])
def test_after_four_minutes_a_source_is_stale_unless_it_always_was_slow(gap, state):
    times = np.r_[np.arange(300) * gap, 7 * 86_400_000 + np.arange(300) * gap]  # with an outage between
    columns = {"timestamp": times, "is_ood": times < 0, "false_alarm_rate": [0.01] * 600}
    (fleet := Fleet()).add(pa.table(columns | {"source": ["a"] * 600, "incident_tests": [""] * 600}))
    found = fleet.worst_first(Circumstances(set(), {}, times[-1] + 240_000, 60_000, True), "", 1)
    assert found["sources"][0]["state"] == state


def test_green_goes_grey_when_the_server_stops_answering(show, bundle, log, monkeypatch):
    arrived(log, 0)
    with show(bundle, log) as page:
        green, resumed = page.one(".badge.healthy").value_of_css_property("color"), threading.Event()
        page.run("const timeout = AbortSignal.timeout; AbortSignal.timeout = () => timeout.call(AbortSignal, 500)")
        monkeypatch.setattr(alerts, "newest_alert", lambda index: resumed.wait(20) and 0)
        page.says("doesn't answer", "#problems")
        assert page.one(".badge.healthy").value_of_css_property("color") != green
        resumed.set()
        page.shows("#problems p", [])


def test_a_live_card_keeps_its_click_and_back_keeps_the_search_the_scroll_and_the_focus(show, monitor, tmp_path):
    names = [f"camera {number:02}" for number in range(70)]
    log = store(tmp_path / "log", outputs_for(monitor, normal_images(70, 7), first_offset=1, sources=names))
    with show(monitor, log) as page:
        page.one("input").send_keys("camera")
        page.click(".more button")
        wait_until(lambda: len(page.all(".card")) == 70, 30)
        card = page.all(".card")[60]
        page.run("arguments[0].scrollIntoView({block: 'center'})", card)
        name, place, scrolled = page.texts(".card b")[60], page.places(".card")[60], page.run("return scrollY")
        page.mouse("Pressed", place)
        store(log, outputs_for(monitor, static_images(4), first_offset=71, sources=[name, names[-1]]), 2)
        wait_until(lambda: "3 images" in card.text and page.texts(".card b")[0] == names[-1], 30)
        page.mouse("Released", place)
        page.says("2 alerts in")
        page.browser.back()
        assert page.one("input").get_property("value") == "camera"
        assert (len(page.all(".card")), page.run("return scrollY")) == (70, scrolled)
        assert page.browser.switch_to.active_element == card


def test_the_latest_picture_is_the_last_to_arrive_whatever_its_clock_says(show, bundle, log):
    def with_a_wrong_clock(row):
        ahead = {"timestamp": datetime(2030, 1, 1, tzinfo=UTC)} if row["offset"] < 20 else {}
        return [row | ahead | {"observed_at": 1000 * row["offset"]}]

    rewrite(log, "evidence", with_a_wrong_clock)
    with show(bundle, log) as page:
        page.click(".card")
        page.says("Latest2 Jan 1970", "figcaption")


def test_a_cards_own_times_select_all_of_its_alerts(show, bundle, log):
    rewrite(log, "features", lambda row: [row | {"timestamp": row["timestamp"].replace(microsecond=500_000)}])
    with show(bundle, log, "#/alerts") as page:
        page.says("21:24:00", ".group .note")
        page.says("06:36:00", ".group .note")
        for name, typed in (("since", "1970-01-01T21:24:00"), ("until", "1970-01-02T06:36:00")):
            script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('change'))"
            page.run(script, page.one(f"[name={name}]"), typed)
        page.click(".filters button")
        page.shows(".group .title b", ["24 alerts"])
        assert page.one("[name=until]").get_property("value") == "1970-01-02T06:36"


def test_an_alert_has_an_address_and_names_its_file(show, bundle, log):
    rewrite(log, "features", lambda row: [row | {"headers": [("lpath-file", b"a/<b>.png")]}])
    with show(bundle, log, "#/alerts?group=0") as page:
        page.click(".card")
        page.shows("dialog .origin", ["a/<b>.png"])
        address = page.browser.current_url.partition("#")[2]
        page.browser.back()
        page.shows("dialog h1", [])
    with show(bundle, log, f"#{address}") as page:
        page.shows("dialog .address", ["t/0/54"])


def test_a_heat_map_that_is_hot_all_over_is_left_out(show, bundle, log):
    rewrite(log, "evidence", lambda row: [row | {"heat_map": heat_map(np.ones((8, 8), np.float32), (32, 32))}])
    with show(bundle, log, "#/alerts?id=t/0/54") as page:
        page.says("It is odd all over", "dialog")
        assert page.all("dialog .heat") == []


def test_an_extract_of_a_log_is_refused(bundle, log):
    with pytest.raises(api.UsageError, match="Give the whole folder"):
        api.Review(bundle, next(log.glob("features/*/*")))


def test_on_a_topic_it_watches_the_worker_accepts_a_camera_and_keeps_labels(
    show, cluster, topics, tmp_path, monkeypatch
):
    monkeypatch.setattr("lpath_stream.review.worker_watch.CHECK_SECONDS", 0.2)
    kafka = {"topic": topics.input, "bootstrap_servers": cluster.bootstrap_servers}
    with ExitStack() as running:
        running.enter_context(api.Worker(camera_monitor(), source_from="key", evidence=True, **kafka))
        with show(camera_monitor(), **kafka) as page:
            page.says("No images yet.")
            frames = [*jpegs("pagoda", 96, 6), *jpegs("pagoda", 102, 14, knock)]
            produce(cluster, topics.input, frames, key=b"a", partition=0)
            produce(cluster, topics.input, jpegs("garden", 0, 1), key=b"new", partition=1)
            page.shows(".card .badge", ["moved", "learning"])
            page.click(".card")
            page.click(".actions button")
            moved = json.loads(consume(cluster, topics.incidents)[0].value)
            produce(
                cluster, topics.incidents, [json.dumps(moved | {"incident_id": "2", "kind": "obstructed"}).encode()]
            )
            page.says("Also open for this source: obstructed")
            page.click("dialog .primary")
            page.says("Nothing was accepted", "#toast")
            page.click(".actions button")
            page.says("is covered or dirty", "dialog li")
            page.pictures_load("dialog img", 1)
            page.click("dialog .primary")
            page.shows("h1 + p .badge", ["accepted"])
            page.click("#to-alerts")
            page.says("shifted", ".group")
            page.press("r")
            page.shows(".group:first-child .badge", ["real"])

            running.close()
            page.click("#to-fleet")
            page.says("No worker is running", "#problems")
            page.shows(".card .badge", ["obstructed", "stale"])
            monkeypatch.setattr("lpath_stream.review.worker_watch.LAGGING_SECONDS", 1)
            monkeypatch.setattr("lpath_stream.kafka.topic_admin.TopicAdmin.is_empty", lambda *arguments: False)
            page.shows("#problems p", [])
            produce(cluster, topics.input, frames[:2], key=b"a", partition=0)
            page.says("2 records wait", "#problems")
    labels = api.read_labels(**kafka)
    assert api.archive(out=tmp_path, **kafka)["labels"] == len(labels) >= 10
    assert api.read_labels(tmp_path) == labels
