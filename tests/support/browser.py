"""A real Chromium that can reach no network."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

READY = "main[aria-busy=false]"


@contextlib.contextmanager
def chromium():
    """The system's if there is one, or else the one from `playwright install chromium`."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND"],
        )
        with contextlib.closing(browser):
            yield browser
