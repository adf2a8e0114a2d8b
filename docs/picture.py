"""Take the README's picture of a run's report, from its verdict down to the objective.

Run from the repository's root:  python -m docs.picture [RUN]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.browser import READY, chromium

PICTURE = Path(__file__).with_name("images") / "report.png"
WIDTH = 1200
LEFT_OUT = ".hint, #profile > :not(.toolbar, .calls), .readout, #settings, #settings ~ *"


def main(run: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        report = Path(folder, "report.html")
        command = [sys.executable, "-m", "otel_tune", "report", *run, "--html", report]
        subprocess.run(command, check=True)
        tab = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        tab.goto(report.as_uri())
        tab.wait_for_selector(READY)
        tab.add_style_tag(content=f"{LEFT_OUT} {{ display: none }}")
        tab.screenshot(path=PICTURE, full_page=True)


if __name__ == "__main__":
    main(sys.argv[1:])
