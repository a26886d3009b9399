"""Drives the review page in headless Chromium."""

from contextlib import contextmanager

import pytest
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains

import lpath_stream as api
from tests.kafka_tools import wait_until

LAPTOP, PHONE = (1280, 800), (360, 700)
# The page asks every two seconds, which would be most of these tests' time.
HASTE = "const later = setTimeout; setTimeout = (job, ms, ...rest) => later(job, ms === 2000 ? 150 : ms, ...rest)"


class Page:
    def __init__(self, browser, review):
        self.browser, self.review = browser, review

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
                return any(node.click() or True for node in self.all(selector)[:1] if node.is_enabled())
            except StaleElementReferenceException:
                return False

        wait_until(try_once, 30)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def fits(self):
        return self.browser.execute_script("return document.body.scrollWidth <= document.documentElement.clientWidth")

    def pictures_load(self, selector, count):
        wait_until(lambda: sum(node.get_property("naturalWidth") > 0 for node in self.all(selector)) >= count, 30)

    def one(self, selector):
        wait_until(lambda: self.all(selector), 30)
        return self.all(selector)[0]

    def ready(self, selector="main .buttons button"):
        wait_until(lambda: self.all(f"{selector}:enabled"), 30)

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def places(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map(node => node.getBoundingClientRect().toJSON())"
        )
        return self.run(script, selector)

    def mouse(self, action, place, clicks=1):
        """Acts on a point of the screen, whatever has come to lie there."""
        at = {"x": place["x"] + place["width"] / 2, "y": place["y"] + place["height"] / 2}
        event = {"type": f"mouse{action}", "button": "left", "clickCount": clicks}
        self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", event | at)

    def tap(self, place, clicks=1):
        self.mouse("Pressed", place, clicks)
        self.mouse("Released", place, clicks)


@pytest.fixture(name="show")
def show_fixture(browser, monkeypatch):
    monkeypatch.setattr("lpath_stream.review.service.POLL_SECONDS", 0.1)

    @contextmanager
    def run(bundle, log=None, at="", size=LAPTOP, **settings):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
        with api.Review(bundle, log, port=0, reviewer="ann", **settings) as review:
            review.wait_until_loaded()
            browser.get_log("browser")
            browser.get(review.url + at)
            yield Page(browser, review)
            browser.get("about:blank")

    script = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": HASTE})
    yield run
    browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)
