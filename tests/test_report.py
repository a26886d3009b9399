"""The report, in headless Chromium."""

from collections import Counter

import pytest

from tests.logs import outputs_for, rewrite, store
from tests.pictures import normal_images, static_images

MARKUP = '</td><img src=x onerror="document.title=1"><script>document.title=2</script>{{7*7}}'
IMAGES = [*normal_images(60, seed=7), b"no image", *static_images(40), *normal_images(19, seed=8)]


@pytest.fixture
def show(cli, bundle, browser, tmp_path):
    def run(log, *flags):
        status = cli("report", bundle, log, "--out", tmp_path / "report.html", *flags).status
        browser.get((tmp_path / "report.html").as_uri())
        assert browser.get_log("browser") == []
        return status, lambda selector: [element.text for element in browser.find_elements("css selector", selector)]

    return run


def test_the_page_is_whole_offline_and_markup_stays_text(show, browser, monitor, tmp_path):
    status, texts = show(store(tmp_path / "log", outputs_for(monitor, IMAGES, sources=[MARKUP, "b"], thumbnails=True)))
    assert (status, texts("#verdict b"), texts("script")) == (0, ["Verified"], [])
    assert browser.title == "lpath-stream report: t"
    assert sorted(texts("#incidents td:nth-child(4)")) == sorted(texts("#sources td:first-child")) == [MARKUP, "b"]
    assert sorted(texts("#sources td:nth-child(2)")) == ["59", "60"]
    assert sorted(texts("#worst b")) == [MARKUP] * 6 + ["b"] * 6
    assert MARKUP in texts("#dead-letters")[0]
    images = browser.execute_script(
        "return [...document.images].map(own => [own.src.slice(0, 11), own.naturalWidth > 0])"
    )
    assert images == [["data:image/", True]] * (2 + 2 + 2 * 12)  # charts, incidents, and alerts with their maps
    browser.set_window_size(500, 800)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_a_changed_log_is_shown_as_not_verified(show, monitor, tmp_path):
    log = store(tmp_path / "log", outputs_for(monitor, IMAGES))
    rewrite(log, "features", lambda row: [row | {"thumbnail": "x.png"}] * (row["offset"] != 5))
    status, texts = show(log)
    assert (status, texts("#verdict b"), texts("#worst img")) == (1, ["Not verified"], [])
    assert "Missing: t/0/5" in texts("p")


@pytest.mark.parametrize("images", [[b"no image"] * 30, normal_images(1), normal_images(2)])
def test_a_log_with_next_to_nothing_has_a_report_too(show, monitor, tmp_path, images):
    status, texts = show(store(tmp_path / "log", outputs_for(monitor, images)))
    assert (status, texts("#verdict b")) == (0, ["Verified"])


def test_a_filtered_report_shows_the_incidents_of_its_source_and_time(show, monitor, tmp_path):
    log = store(tmp_path / "log", outputs_for(monitor, IMAGES, sources=["a", "b"]))
    filters = (["--key", "b"], ["--since", "1970-01-02T20:00"], ["--until", "1970-01-02"])
    assert [sorted(show(log, *flags)[1]("#incidents td:nth-child(4)")) for flags in filters] == [["b"], ["a", "b"], []]
    texts = show(log, "--key", "a", "--key", "b")[1]
    assert (sorted(texts("#incidents td:nth-child(4)")), "Only key a or b." in texts("body")[0]) == (["a", "b"], True)


def test_evidence_gives_the_worst_images_and_each_incidents_before_and_after(show, browser, monitor, tmp_path):
    show(store(tmp_path / "log", outputs_for(monitor, IMAGES, evidence_bytes_an_hour=1e8)))
    captions = [
        span.text.partition(",")[0] for span in browser.find_elements("css selector", "#incidents .frames span")
    ]
    assert captions == ["before", "before", "when it opened"]
    pictures = browser.find_elements("css selector", "#worst img[alt='The image']")
    assert [picture.get_property("naturalWidth") for picture in pictures] == [32] * 12


def test_incidents_count_as_at_the_end_say_how_they_ended_and_all_print(show, browser, monitor, tmp_path):
    def ten_that_end_on_the_third_day(row):
        openings = [row | {"incident_id": str(number)} for number in range(10)] * (row["state"] == "open")
        accepted = [row["reasons"][0] | {"statistic": "accepted", "text": "an operator accepted it"}]
        closing = {"state": "closed", "timestamp": row["timestamp"].replace(day=3)}
        return (
            openings
            + [one | closing | {"reasons": accepted} for one in openings[:4]]
            + [one | closing for one in openings[4:]]
        )

    log = store(tmp_path / "log", outputs_for(monitor, IMAGES, evidence_bytes_an_hour=1e8))
    rewrite(log, "incidents", ten_that_end_on_the_third_day)
    assert "10 open at the end" in show(log, "--until", "1970-01-03")[1](".tiles .note")
    assert Counter(show(log)[1]("#incidents td b")) == {"accepted, not repaired": 4, "recovered": 6}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    hidden = browser.execute_script("const box = incidents.parentNode; return box.scrollHeight - box.clientHeight")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert hidden == 0
