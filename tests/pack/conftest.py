"""Pages in real Chromium. A test fails if its page logs an error or asks for anything but itself."""

import shutil

import pytest
from demo_build import require


@pytest.fixture(scope="module")
def chromium():
    require("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def browse(chromium, tmp_path):
    faults = []

    def browse(content, tab="", **options):
        file = tmp_path / "page.html"
        file.write_bytes(content)
        page = chromium.new_page(offline=True, **options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
        page.goto(f"{file.as_uri()}#{tab}")
        return page

    yield browse
    for context in chromium.contexts:
        context.close()
    assert faults == []
