"""The HTML report in a browser. A test that uses a tab fails on a console error or a request."""

import contextlib
import gzip
import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from otel_tune.report import page_assets
from tests.support.browser import READY, chromium
from tests.support.scenarios import recording_of

expect.set_options(timeout=60_000)

WINDOW = {"width": 1280, "height": 800}


@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="package")
def only_tab(browser):
    """A new tab is a new process, which takes longer to start than most tests do to run."""
    with browser.new_page(viewport=WINDOW) as tab:
        yield tab


@contextlib.contextmanager
def watched(tab):
    faults = []
    listeners = {
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: (faults.append(dialog), dialog.dismiss()),
        "request": lambda request: request.is_navigation_request() or faults.append(request),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture
def page(only_tab):
    if only_tab.viewport_size != WINDOW:
        only_tab.set_viewport_size(WINDOW)
    only_tab.emulate_media(color_scheme="light")
    only_tab.keyboard.up("Control")
    only_tab.mouse.move(0, 0)
    with watched(only_tab) as tab:
        yield tab


@pytest.fixture(scope="module")
def shared_page(browser):
    """For many quick tests of one report."""
    with browser.new_page(viewport=WINDOW) as tab, watched(tab):
        yield tab


@pytest.fixture
def show(page, cli, runs):
    """Opens the report of a story, a journal, or the scenario of that name."""

    def show(run, until=None, address="", **variables):
        if isinstance(run, str):
            journal = runs.with_name(f"{run}.jsonl")
            journal.write_bytes(gzip.decompress(recording_of(run).read_bytes()))
        else:
            journal = run if isinstance(run, Path) else run.write(runs, until)
        report = Path(cli("report", journal, "--html", "r.html", env=variables).strip())
        page.goto(report.as_uri() + address)
        page.wait_for_selector(READY)
        return journal

    return show


@pytest.fixture
def in_module(page):
    """Calls a function, given as JavaScript, with the exports of one of the page's modules."""

    def call(path, function, argument=None):
        script = page_assets.script(path)
        # As one string each way, which Playwright passes far sooner than many small values.
        answer = f'JSON.stringify(({function})(modules["{path}"], JSON.parse(given)))'
        whole = f"(given) => {{ {script} return {answer}; }}"
        return json.loads(page.evaluate(whole, json.dumps(argument)))

    return call
