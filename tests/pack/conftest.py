"""Pages in real Chromium. A test fails if its page logs an error or asks for anything but itself."""

import shutil

import pytest
from demo_build import require


@pytest.fixture(scope="module")
def chromium():
    require("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        # A window costs more than most tests, so they share one.
        window = browser.new_context(offline=True, has_touch=True)
        window.new_page()
        yield window


@pytest.fixture
def browse(chromium, tmp_path):
    faults = []

    def browse(content, tab="", viewport=None, color_scheme=None):
        file = tmp_path / "page.html"
        file.write_bytes(content)
        page = chromium.new_page()
        page.set_viewport_size(viewport or {"width": 1280, "height": 720})
        page.emulate_media(color_scheme=color_scheme)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
        page.goto(f"{file.as_uri()}#{tab}")
        return page

    yield browse
    for page in chromium.pages[1:]:
        page.close()
    assert faults == []
