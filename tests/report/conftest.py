"""The HTML report in a browser. A test that uses `page` fails on a console error or a request."""

from pathlib import Path

import pytest

from tests.support.browser import READY, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    tab, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", faults.append)
    tab.on("dialog", faults.append)
    tab.on("request", lambda request: request.is_navigation_request() or faults.append(request))
    yield tab
    tab.close()
    assert not faults


@pytest.fixture
def show(page, cli, runs):
    def show(run, until=None, **variables):
        journal = run if isinstance(run, Path) else run.write(runs, until)
        page.goto(Path(cli("report", journal, "--html", "r.html", env=variables).strip()).as_uri())
        page.wait_for_selector(READY)

    return show
