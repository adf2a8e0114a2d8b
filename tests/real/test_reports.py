import json
import shutil
import textwrap

import pytest

from tests.support.waiting import wait_until

pytestmark = pytest.mark.ray

# The trial stands still until the test has seen what it waits for.
SCRIPT = """
    import os, pathlib, ray, pyarrow.fs
    from ray import tune

    def train(config):
        for step in range(3):
            tune.report({"loss": 1.0})
        open(config["gate"]).read()

    os.mkfifo("gate")
    here = pathlib.Path.cwd()
    ray.init(num_cpus=1, include_dashboard=False)
    tune.Tuner(
        train,
        param_space={"gate": str(here / "gate")},
        run_config=tune.RunConfig(name="cifar", %s),
    ).fit()
"""
REMOTE = """storage_path="bucket",
    storage_filesystem=pyarrow.fs.SubTreeFileSystem(str(here), pyarrow.fs.LocalFileSystem())"""
NOTEBOOK = """
    import json
    from jupyter_client.manager import start_new_kernel

    manager, kernel = start_new_kernel()
    for number, cell in enumerate(json.load(open("cells.json"))):
        def show(message):
            content = message["content"]
            for line in str(content.get("text") or content.get("data") or "").splitlines():
                print(f"cell {number}: {line[:300]}")
        reply = kernel.execute_interactive(cell, output_hook=show)["content"]
        assert reply["status"] == "ok", reply
    manager.shutdown_kernel()
"""


def test_a_killed_run_can_be_read_from_remote_storage_alone(workspace):
    script = workspace.start(SCRIPT % REMOTE)
    results = (workspace.folder / "bucket" / "cifar").as_uri()

    def has_steps():
        assert script.process.poll() is None, script.output
        done = workspace.cli("report", "--json", results)
        return not done.returncode and any(
            t["iterations"] for t in json.loads(done.stdout)["trials"]
        )

    wait_until(has_steps, "a copy with steps in it")
    script.kill()
    shutil.rmtree(workspace.runs)
    assert workspace.report(results)["experiment"]["status"] == "killed"


def test_a_notebook_shows_findings_during_fit_and_the_report_after(workspace):
    fit = textwrap.dedent(SCRIPT % 'storage_path=str(here / "results")')
    cells = ["%load_ext otel_tune", fit, "import otel_tune; otel_tune.load('cifar')"]
    (workspace.folder / "cells.json").write_text(json.dumps(cells))
    script = workspace.start(NOTEBOOK, OTEL_TUNE=None, OTEL_TUNE_STALL_AFTER="1")
    script.wait_for_output("trial_stalled")
    assert "cell 1: otel-tune: " in script.output
    (workspace.folder / "gate").write_text("go on")
    script.wait()

    assert '<iframe title="otel-tune report"' in script.output
    (folder,) = workspace.runs.iterdir()
    assert str(folder / "report.html") in script.output
    for name in ("journal.jsonl", "report.html"):
        copy = workspace.folder / "results" / "cifar" / "otel_tune" / folder.name / name
        assert copy.read_bytes() == (folder / name).read_bytes()
