"""Run the cases of one script that pytest has selected, all in one Ray."""

import json
import sys
from pathlib import Path

SCRIPTS = Path(__file__).with_name("scripts")
# Tiny trials do spend their time starting, and a small machine may be short of cores.
TRUE_OF_SMOKE_TESTS = {"slow_startup", "cpu_contention"}


def run_selected(request, workspace, script, **variables):
    mine = [item for item in request.session.items if item.module is request.module]
    cases = dict.fromkeys(i.callspec.params["case"] for i in mine if hasattr(i, "callspec"))
    command = [sys.executable, SCRIPTS / script, *cases]
    return workspace.start_command(command, OTEL_TUNE="1", **variables).wait(timeout=1800)


def report_matching_tune(workspace, case):
    """The case's report, once it is seen to agree with what its script heard from Tune."""
    outcome = json.loads((workspace.folder / f"{case}.json").read_text())
    assert outcome["error"] is None, outcome["error"]
    report = workspace.report(case)
    assert report["experiment"]["status"] == "finished"
    ours = {trial["id"]: [trial["status"], trial["iterations"]] for trial in report["trials"]}
    assert ours == outcome["trials"] != {}
    assert {status for status, _ in ours.values()} == {"TERMINATED"}
    return report


def false_alarms(report, true_kind=None):
    alarms = [finding for finding in report["findings"] if finding["severity"] != "note"]
    true_kinds = {*TRUE_OF_SMOKE_TESTS, true_kind}
    return [alarm["summary"] for alarm in alarms if alarm["kind"] not in true_kinds]
