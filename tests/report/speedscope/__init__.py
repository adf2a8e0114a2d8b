"""Open a file in speedscope itself, and have it say what it understood."""

import base64
import json
import subprocess
from collections import Counter
from pathlib import Path

from tests.support.browser import chromium

HERE = Path(__file__).parent
PAGE = HERE / "node_modules/speedscope/dist/release/index.html"


def imported(file):
    """The unit, and the weight of each stack of frames, from the copy that speedscope saves."""
    if subprocess.run(["npm", "ls"], cwd=HERE, capture_output=True, check=False).returncode:
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=HERE, check=True)
    # This is how speedscope's own command hands a file to its page.
    loader = file.with_name("load.js")
    arguments = json.dumps([file.name, base64.b64encode(file.read_bytes()).decode()])
    loader.write_text(f"speedscope.loadFileFromBase64(...{arguments})")
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{PAGE.as_uri()}#localProfilePath={loader}")
        with page.expect_download() as download:
            page.get_by_text("Export").click()
        saved = json.loads(Path(download.value.path()).read_text("utf-8"))
    (profile,) = saved["profiles"]
    weights, stack, before = Counter(), [], 0
    for event in profile["events"]:
        if stack and event["at"] > before:
            weights[tuple(stack)] += event["at"] - before
        before = event["at"]
        if event["type"] == "O":
            frame = saved["shared"]["frames"][event["frame"]]
            stack.append((frame["name"], frame.get("file"), frame.get("line")))
        else:
            stack.pop()
    return profile["unit"], weights
