"""Open a pack's report in Chromium, search it for an API and show that API's path. Needs Playwright.

python benchmarks/report_opening.py PACK API [SCREENSHOT]
"""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright


@contextmanager
def step(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - start:.2f} s")


def main(pack: str, api: str, screenshot: str = "") -> None:
    report = Path(pack, "report.html").resolve()
    print(f"{report.stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]).new_page()
        page.on("pageerror", lambda error: print(f"error: {error}"))
        with step("first screen"):
            page.goto(report.as_uri())
            page.wait_for_selector("#tab-overview a")
        with step("first search"):
            page.fill("#query", api)
            page.wait_for_selector(".result")
        with step("first path"):
            page.keyboard.press("Enter")
            page.wait_for_selector(".route:visible")
        if screenshot:
            page.screenshot(path=screenshot)


if __name__ == "__main__":
    main(*sys.argv[1:])
