"""A real Chromium that can reach no network."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.report.as_html import report_html
from otel_tune.report.history import RunHistory
from otel_tune.util.settings import read_settings

# Parts that are out of sight catch up after typing.
READY = "main[aria-busy=false]:not(:has([aria-busy=true]))"

# The shell is the same engine with no window around it, and takes a third less CPU.
LIGHTEST_FIRST = ("chromium-headless-shell", "chromium")
# A thread can run only one Playwright at a time.
_running = []


@contextlib.contextmanager
def chromium(programs=LIGHTEST_FIRST):
    """The system's, or else the one from `playwright install chromium`. Nested uses share it."""
    if _running:
        yield _running[0]
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, programs)), None),
            args=["--host-resolver-rules=MAP * ~NOTFOUND"],
        )
        _running.append(browser)
        try:
            yield browser
        finally:
            _running.clear()
            browser.close()


def open_story(tab, story, folder):
    """Quicker than through a journal, for a story of many trials."""
    timeline = story.play(observe=lambda timeline: [RunHistory(timeline)])
    html = report_html(story.feed.views[0], diagnose(timeline), read_settings({}, print))
    (folder / "report.html").write_text(html, encoding="utf-8")
    tab.goto((folder / "report.html").as_uri())
    tab.wait_for_selector(READY)


def column(tab, title, table="#trials"):
    """The cells under a heading."""
    tab.wait_for_selector(READY)
    titles = tab.locator(f"{table} th").all_text_contents()
    return tab.locator(f"{table} tbody td:nth-child({titles.index(title) + 1})")
