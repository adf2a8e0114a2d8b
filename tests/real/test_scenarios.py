"""Scripts that plant a fault, or only look as if they had, must get the right verdict."""

import json
import re
import sys
from pathlib import Path

from tests.support.waiting import wait_until

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FOLDER = Path(__file__).parents[1] / "scenarios"
EXPECTED = tomllib.loads((FOLDER / "expected.toml").read_text())
# Between them, these use every source of evidence.
REPRESENTATIVE = (
    "loader_deadlock",
    "installed_trainable_hangs",
    "first_wave_deadlocks_in_setup",
    "nested_tasks_starve",
    "actor_holds_the_cluster",
    "callback_hangs",
    "scheduler_never_resumes",
    "one_scarce_resource",
    "reused_actor_leaks_files",
    "healthy_others_do_the_work",
    "healthy_waits_with_deadlines",
)


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        everything = metafunc.config.getoption("--all-scenarios")
        metafunc.parametrize("name", EXPECTED if everything else REPRESENTATIVE)


def start_up_share(report):
    longest = max(t["seconds"]["starting"] + t["seconds"]["setup"] for t in report["trials"])
    return longest / report["experiment"]["seconds"]


def faults_in(report, output, expected):
    kind = expected.get("kind")
    printed = set(re.findall(r"^otel-tune: (?:critical|warning) (\w+)", output, re.MULTILINE))
    raised = [f for f in report["findings"] if f["severity"] != "note"]
    allowed = {kind, *expected.get("tolerates", ())}
    if not expected.get("quick_start") or start_up_share(report) >= 0.2:
        allowed.add("slow_startup")
    faults = [f"false alarm: {k}" for k in (printed | {f["kind"] for f in raised}) - allowed]
    if kind is None:
        return faults
    as_note = expected.get("note_is_enough")
    found = [f for f in (report["findings"] if as_note else raised) if f["kind"] == kind]
    if not found or not (as_note or kind in printed):
        return [*faults, f"missed: {kind}"]
    for finding in found:
        if not expected.get("evidence", {}).items() <= finding["evidence"].items():
            faults.append(f"wrong evidence: {finding['evidence']}")
    faults += [f"not named: {n}" for n in expected.get("names", ()) if n not in json.dumps(found)]
    for key, values in expected.get("blames", {}).items():
        planted = {trial["id"] for trial in report["trials"] if trial["config"][key] in values}
        if planted != {trial for finding in found for trial in finding["trials"]}:
            faults.append("blames the wrong trials")
    return faults


def test_the_verdict_is_right(workspace, name):
    expected = EXPECTED[name]
    script = workspace.start((FOLDER / f"{name}.py").read_text(), OTEL_TUNE_STALL_AFTER="5")
    if expected.get("hangs"):
        script.wait_for_output(f" {expected['kind']}: ")

        def all_is_known():
            faults = faults_in(workspace.report(), script.output, expected)
            return all(fault.startswith("false alarm") for fault in faults)

        wait_until(all_is_known, "the whole verdict")
        assert workspace.report()["experiment"]["status"] == "running"
        assert script.process.poll() is None, "looking disturbed the hang"
        script.kill()
    else:
        script.wait()
    report = workspace.report()
    assert report["experiment"]["status"] == ("killed" if expected.get("hangs") else "finished")
    assert faults_in(report, script.output, expected) == [], script.output
    assert "Exception in thread otel-tune" not in script.output


def test_every_script_has_an_expected_verdict():
    assert {script.stem for script in FOLDER.glob("*.py")} == set(EXPECTED)
