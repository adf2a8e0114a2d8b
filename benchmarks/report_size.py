"""How large the HTML report of a big run is, and how long it takes to write and to open.

Run from the repository's root:  python -m benchmarks.report_size [TRIALS [STEPS]]
"""

import gc
import statistics
import sys
import tempfile
import time
from pathlib import Path

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.report.as_html import report_html
from otel_tune.report.history import RunHistory
from otel_tune.util.settings import read_settings
from tests.support.browser import READY, chromium
from tests.support.stories import sweep


def main(trials: int = 10_000, steps: int = 20) -> None:
    story = sweep(trials, steps)
    timeline = story.play(observe=lambda timeline: [RunHistory(timeline)])
    findings = diagnose(timeline)
    gc.freeze()  # The events that built the run would not be in a driver's memory.
    began = time.perf_counter()
    page = report_html(story.feed.views[0], findings, read_settings({}, print))
    written_in = time.perf_counter() - began

    opened_in = []
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder, "report.html")
        path.write_text(page, encoding="utf-8")
        size = path.stat().st_size
        for _ in range(5):
            tab = browser.new_page(viewport={"width": 1280, "height": 800})
            tab.goto(path.as_uri())
            tab.wait_for_selector(READY)
            # The second frame begins once the first has been drawn.
            drawn = "requestAnimationFrame(() => requestAnimationFrame(done))"
            opened_in.append(tab.evaluate(f"new Promise((done) => {drawn})") / 1000)
            tab.close()
    print(
        f"{trials:,} trials of {steps} steps: {size / 1e6:.1f} MB, written in {written_in:.1f} s, "
        f"opened in {statistics.median(opened_in):.1f} s (median of 5)"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
