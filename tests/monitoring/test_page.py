"""The live page of a real run, in headless Chromium."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.monitoring.scraping import INJECTION_NAMES
from tests.support.processes import fetch_page, find_free_port, require_program, wait_until

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = require_program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class PageSession:
    """A `stream-bandit run` process that reads stdin, and a browser tab with its live page."""

    def __init__(self, start_process, browser, *options):
        port = find_free_port()
        pipe_options = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
        self.process = start_process(
            "run", "--input", "-", "--port", port, *options, **pipe_options
        )
        wait_until(lambda: fetch_page(port, "/healthz"))
        self.url = f"http://127.0.0.1:{port}/"
        self.errors = []
        self.requested_urls = []
        self.page = page = browser.new_page()
        page.on("console", lambda message: self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("request", lambda request: self.requested_urls.append(request.url))
        page.goto(self.url)

    def send_rewards(self, bandit, arm, reward, count):
        line = json.dumps({"bandit": bandit, "arm": arm, "reward": reward})
        self.process.stdin.write(f"{line}\n" * count)
        self.process.stdin.flush()

    def close_and_assert_no_errors(self):
        self.page.close()
        assert self.errors == []
        assert [url for url in self.requested_urls if not url.startswith(self.url)] == []


def test_a_change_appears_and_names_are_rendered_as_text(start_process, browser):
    script, image, quotes, _ = INJECTION_NAMES
    session = PageSession(start_process, browser)
    page = session.page
    expect(page.locator("#empty")).to_have_text("Waiting for the first event.")
    for arm in INJECTION_NAMES:
        session.send_rewards(quotes, arm, {script: 0.9, image: 0.7}.get(arm, 0.2), 400)
    expect(page.locator("#leader b")).to_have_text(script)
    expect(page.locator("#changes li")).to_have_count(0)

    session.send_rewards(quotes, script, 0.1, 200)
    expect(page.locator("#changes p")).to_contain_text([f"{script} fell from 0.9 to 0.1 over"])
    expect(page.locator("#episode b")).to_have_text("2")
    expect(page.locator("#leader b")).to_have_text(image)
    expect(page.locator("#regret h3")).to_have_text("Estimated regret")
    page.locator("#changes a").click()
    expect(page.locator("#means .legend li", has_text=script).locator("b")).to_have_text("0.1")
    assert page.locator("#name").text_content() == quotes
    assert page.locator("#means .legend .name").all_text_contents() == sorted(INJECTION_NAMES)
    assert page.locator("canvas").count() == 3
    assert page.locator("main script, main img, aside script, aside img").count() == 0
    assert page.evaluate("window.hacked") is None

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    session.close_and_assert_no_errors()


def test_an_unlabelled_bandit_can_be_found_and_charted(start_process, browser):
    session = PageSession(start_process, browser, "--max-series", 2)
    page = session.page
    for index in range(80):
        session.send_rewards(f"shop-{index}", "a", 1, 30)
    session.send_rewards("Quiet & small", "rare", 0.25, 1)
    expect(page.locator("#matches")).to_have_text("50 of 81")
    page.get_by_label("Search bandits").fill("quiet &")
    expect(page.locator("#bandits b")).to_have_text(["Quiet & small"])
    page.locator("#bandits a").click()
    expect(page.locator("#means .legend li")).to_have_text(["rare0.25"])
    page.goto(f"{session.url}#bandit=elsewhere")
    expect(page.locator("#empty")).to_have_text(re.compile("does not hold .*elsewhere"))
    assert session.errors == []

    expect(page.locator("#status")).to_have_text("Live")
    session.process.kill()
    expect(page.locator("#status")).to_have_text("Disconnected")
    page.close()
