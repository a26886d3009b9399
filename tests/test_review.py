"""The review page, in headless Chromium and as plain HTTP."""

import http.client
import json
import shutil
from contextlib import closing, contextmanager
from unittest.mock import Mock
from urllib.parse import urlsplit

import pytest
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys

import lpath_stream as api
from lpath_stream.demo.cameras import knock
from tests.camera_streams import camera_monitor, jpegs
from tests.kafka_tools import produce, wait_until
from tests.logs import outputs_for, store
from tests.pictures import normal_images, static_images

MARKUP = '<script>document.title=1</script><img src=x onerror="document.title=2">'
IMAGES = [*normal_images(40, 7)[:30], *static_images(24), *normal_images(10, 8) // 12]
SOURCES = ["calm", MARKUP] * 15 + [MARKUP] * 24 + ["dim"] * 10
LAPTOP, PHONE = (1280, 800), (360, 700)


class Page:
    def __init__(self, browser):
        self.browser = browser

    def all(self, selector):
        return self.browser.execute_script("return [...document.querySelectorAll(arguments[0])]", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent.trim())"
        return self.browser.execute_script(script, selector)

    def shows(self, selector, expected):
        try:
            wait_until(lambda: self.texts(selector) == expected, 30)
        finally:
            assert self.texts(selector) == expected

    def says(self, words, selector="body"):
        wait_until(lambda: any(words in text for text in self.texts(selector)), 30)

    def click(self, selector):
        def try_once():
            try:
                return any(node.click() or True for node in self.all(selector)[:1])
            except StaleElementReferenceException:
                return False

        wait_until(try_once, 30)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def fits(self):
        return self.browser.execute_script("return document.body.scrollWidth <= document.documentElement.clientWidth")

    def pictures_load(self, selector, count):
        wait_until(lambda: sum(node.get_property("naturalWidth") > 0 for node in self.all(selector)) >= count, 30)


@pytest.fixture
def show(browser, monkeypatch):
    monkeypatch.setattr("lpath_stream.review.service.POLL_SECONDS", 0.1)

    @contextmanager
    def run(bundle, log=None, at="", size=LAPTOP, **settings):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        with api.Review(bundle, log, port=0, reviewer="ann", **settings) as review:
            review.wait_until_loaded()
            browser.get_log("browser")
            browser.get(review.url + at)
            yield Page(browser)
            browser.get("about:blank")

    return run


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
        assert page.fits()
        page.click(".card")
        page.says(f"{MARKUP}: all images ", "h1")
        assert page.texts(".pictures:not(.small) figcaption b") == ["Before", "When it opened", "Latest"]
        assert page.all(".bin .flagged")
        assert page.texts(".actions")[0].endswith(
            "by itself.If the new images are harmless, mark their alerts fine, and refit."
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
        assert page.texts("dialog figcaption b")[:3] == ["Flagged", "Where it is odd", "Scored normal"]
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
    log = store(tmp_path / "log", outputs_for(monitor, static_images(60), first_offset=1))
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
        marking = {"run": json.loads(ask("/api/status", **inside)[2])["run"], "alerts": {}, "label": "fine"}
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
        for change, status in [({"run": "earlier"}, 409), ({"label": "odd"}, 400), ({"alerts": {"group": "x"}}, 400)]:
            assert ask("/api/labels", marking | change, **inside)[0] == status
        assert api.read_labels(log) == []
        assert ask("/api/labels", marking, **inside, Origin=f"http://{address.netloc}")[0] == 200
        assert len(api.read_labels(log)) == 34
        with pytest.raises(api.UsageError, match="Give another --port"), api.Review(bundle, log, port=address.port):
            pass


def test_on_a_topic_it_is_live_accepts_a_camera_and_keeps_labels_in_kafka(show, cluster, topics, tmp_path):
    kafka = {"topic": topics.input, "bootstrap_servers": cluster.bootstrap_servers}
    worker = api.Worker(camera_monitor(), source_from="key", evidence=True, **kafka)
    with worker, show(camera_monitor(), **kafka) as page:
        page.says("No images yet.")
        produce(
            cluster, topics.input, [*jpegs("pagoda", 96, 6), *jpegs("pagoda", 102, 14, knock)], key=b"a", partition=0
        )
        produce(cluster, topics.input, jpegs("garden", 0, 1), key=b"new", partition=1)
        page.shows(".card .badge", ["moved", "learning"])
        page.click(".card")
        page.click(".actions button")
        page.browser.switch_to.alert.accept()
        page.shows("h1 + p .badge", ["closed"])
        page.click("#to-alerts")
        page.says("shifted", ".group")
        page.press("r")
        page.shows(".group.selected .badge, .group:first-child .badge", ["real"])
    labels = api.read_labels(**kafka)
    assert api.archive(out=tmp_path, **kafka)["labels"] == len(labels) >= 10
    assert api.read_labels(tmp_path) == labels
