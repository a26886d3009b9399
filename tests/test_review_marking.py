"""A marking on the review page changes what was shown, and nothing else."""

from collections import Counter
from datetime import UTC, datetime

import pytest
from selenium.webdriver import Keys

import lpath_stream as api
from lpath_stream.log.labels import ImageKey, encode_labels
from lpath_stream.log.reader.archive import ArchiveLog
from tests.logs import outputs_for, store
from tests.pictures import alike_images, normal_images
from tests.review_page import LAPTOP, PHONE, show_fixture  # noqa: F401


@pytest.fixture(scope="module")
def outputs(monitor):
    images = [*alike_images(24), *normal_images(10, 8) // 12]
    return outputs_for(monitor, images, first_offset=1, evidence_bytes_an_hour=1e9)


@pytest.fixture
def log(outputs, tmp_path):
    return store(tmp_path / "log", outputs)


def labels(log):
    return Counter(one.label for one in api.read_labels(log))


def test_labels_that_a_filter_hides_are_kept_and_all_means_all(show, bundle, log):
    with show(bundle, log, "#/alerts?group=0") as page:
        page.ready()
        page.press("f", "f")
        page.says("Other 22 real")
        page.run("location.hash = '#/alerts?label=unmarked'")
        page.shows(".group .title b", ["22 alerts", "10 alerts"])
        page.click(".group button.fine")
        page.says("Marked 22 images fine.")
        page.click(".group button.real")
        page.says("Marked 22 images real.")
        assert labels(log) == {"fine": 2, "real": 22}
        page.run("location.hash = '#/alerts?group=0'")
        page.says("All 24 fine")
        page.click(".whole button.fine")
        page.shows(".tools .badge", ["fine"])
        assert labels(log) == {"fine": 24}
        page.run("location.hash = '#/alerts?lable=real'")
        page.says("The filter 'lable' is unknown", "#problems")
        assert page.all(".buttons") == []


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_nothing_moves_under_a_second_tap_and_a_tap_can_clear_and_undo(show, bundle, log, size):
    with show(bundle, log, "#/alerts", size) as page:
        page.ready()
        before = page.places("main button, .card")
        fine = page.places(".group button.fine")[0]
        page.tap(fine)
        page.shows(".group .badge", ["fine"])
        page.tap(fine)
        page.says("Nothing changed", "#toast")
        assert (page.places("main button, .card"), labels(log)) == (before, {"fine": 24})
        page.click(".group button.clear")
        page.shows(".group .badge", [])
        page.click("button.undo")
        page.shows(".group .badge", ["fine"])


def test_in_the_detail_only_a_picture_that_was_seen_is_marked(show, bundle, log):
    with show(bundle, log, "#/alerts?group=0") as page:
        page.click(".card")
        page.ready("dialog button.fine")
        fine = page.places("dialog button.fine")[0]
        page.tap(fine)
        page.shows("dialog .badge", ["fine"])
        page.tap(fine, 2)
        assert (page.texts(".place"), labels(log)) == (["1 of 24"], {"fine": 1})
        page.run("""const key = new KeyboardEvent("keydown", {key: "r", bubbles: true});
            new MutationObserver(() => document.body.dispatchEvent(key))
            .observe(document.querySelector(".place"), {characterData: true, subtree: true})""")
        page.press("r")  # and another, the moment that the next image is drawn
        page.shows(".place", ["2 of 24"])
        page.ready("dialog button.fine")
        assert labels(log) == {"real": 1}


def test_keys_act_on_the_card_that_has_the_focus(show, bundle, log):
    with show(bundle, log, "#/alerts") as page:
        page.ready()
        page.press(*[Keys.TAB] * 5, "r")  # past the first card's buttons, to one of the second's
        page.says("Marked 10 images real.")
        page.run("document.querySelector('#to-alerts').focus()")
        page.press("f", "u")
        page.says("Took back 10 labels.")
        assert labels(log) == {}


def test_a_marking_elsewhere_leaves_a_groups_other_images_the_same_ones(show, bundle, log):
    def mark_elsewhere(offset):
        (row,) = api.read_log(log, id=f"t/0/{offset}").to_pylist()
        image = ImageKey(row["id"], row["image_sha256"])
        ArchiveLog(log).write_labels(encode_labels([image], "fine", "bob", datetime.now(UTC)))

    mark_elsewhere(1)
    with show(bundle, log, "#/alerts") as page:
        page.click(".group button.fine")
        page.says("Marked 23 images fine.")
        mark_elsewhere(30)
        page.shows(".group button.real", ["Other 23 real", "Other 9 real"])


def test_each_tab_undoes_its_own_and_a_stale_one_overwrites_nothing(show, bundle, log):
    with show(bundle, log, "#/alerts") as page:
        browser, address, first = page.browser, page.browser.current_url, page.browser.current_window_handle
        page.click(".group:first-child button.fine")
        page.shows(".group .badge", ["fine"])
        page.run("""const ask = fetch; window.isAsleep = true;
            fetch = async (path, options) => {
                while (isAsleep && path.endsWith("status")) await new Promise((wake) => setTimeout(wake, 50));
                isAsleep = false;
                return ask(path, options);
            }""")
        browser.switch_to.new_window("tab")
        browser.get(address)
        page.click(".group:first-child button.real")  # the other group, which now has the most unmarked
        page.says("Marked 10 images real.")
        browser.close()
        browser.switch_to.window(first)
        page.click(".group:last-child button.fine")
        page.says("changed elsewhere", "#toast")
        page.shows(".group .badge", ["fine", "real"])
        page.click("button.undo")
        page.shows(".group .badge", ["real"])
        assert labels(log) == {"real": 10}
