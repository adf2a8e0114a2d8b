"""How large the HTML report of a big run is, and how long it takes to write, open and filter.

Run from the repository's root:  python -m benchmarks.report_size [TRIALS [STEPS]]
"""

import gc
import random
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.model import events as e
from otel_tune.report.as_html import report_html
from otel_tune.report.history import RunHistory
from otel_tune.util.settings import read_settings
from tests.support.browser import LIGHTEST_FIRST, READY, chromium
from tests.support.stories import sweep

OPENINGS = 5
# A bare word is sought in everything, and those that keep most trials have most to draw.
FILTERS = ("node", "x3<0.5", "x0=0.1..0.9 -status=error duration>10s", "t09999", "")
# What is out of sight is drawn after a pause in the typing, so each part is timed in sight.
PARTS = ("#timeline", "#objective", "#trials")
# The second frame begins once the first has been drawn.
DRAWN = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
# Timed inside the page, since Playwright looks for a selector only now and then.
TIME_OPENING = f"""window.opened = new Promise((done) => {{
    const watched = {{ subtree: true, attributeFilter: ["aria-busy"] }};
    new MutationObserver(done).observe(document, watched);
}}).then(() => {DRAWN}).then(() => performance.now())"""
TYPE = f"""async (text) => {{
    const [input, began] = [document.getElementById("filter"), performance.now()];
    input.value = text;
    input.dispatchEvent(new Event("input"));
    await {DRAWN};
    return performance.now() - began;
}}"""


def noisy_sweep(trials: int, steps: int):
    """With a loss that differs in every result, as real ones do: those compress worst."""
    story, draw = sweep(trials, steps), random.Random(0)
    story.start = replace(story.start, plan=story.start.plan._replace(mode=e.Mode.MIN))
    story.told = [
        replace(event, objective=event.objective * draw.uniform(1, 2))
        if isinstance(event, e.StepDone)
        else event
        for event in story.told
    ]
    return story


def main(trials: int = 10_000, steps: int = 20) -> None:
    story = noisy_sweep(trials, steps)
    timeline = story.play(observe=lambda timeline: [RunHistory(timeline)])
    findings, settings = diagnose(timeline), read_settings({}, print)
    gc.freeze()  # The events that built the run would not be in a driver's memory.
    print(f"{trials:,} trials of {steps} steps")
    for by, in_a_hurry in (("the run as it ends", True), ("otel-tune report", False)):
        began = time.perf_counter()
        page = report_html(story.feed.views[0], findings, settings, in_a_hurry=in_a_hurry)
        print(f"written by {by} in {time.perf_counter() - began:.1f} s")

    opened_in, filtered_in = [], defaultdict(list)
    # The whole browser if there is one, as a reader has.
    with tempfile.TemporaryDirectory() as folder, chromium(LIGHTEST_FIRST[::-1]) as browser:
        path = Path(folder, "report.html")
        path.write_text(page, encoding="utf-8")
        print(f"{path.stat().st_size / 1e6:.1f} MB")
        for _ in range(OPENINGS):
            tab = browser.new_page(viewport={"width": 1280, "height": 800})
            tab.add_init_script(TIME_OPENING)
            tab.goto(path.as_uri())
            opened_in.append(tab.evaluate("opened") / 1000)
            tab.get_by_label("Filter trials").focus()
            for part in PARTS:
                tab.locator(part).evaluate("(part) => part.scrollIntoView()")
                for text in FILTERS:
                    tab.wait_for_selector(READY)
                    tab.evaluate(DRAWN)
                    filtered_in[part, text].append(tab.evaluate(TYPE, text))
            tab.close()
    print(f"The median of {OPENINGS}, and the longest:")
    print(f"opened in {median(opened_in):.2f} s, {max(opened_in):.2f} s")
    for (part, text), times in filtered_in.items():
        print(f"{part} filtered by {text!r} in {median(times):.0f} ms, {max(times):.0f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
