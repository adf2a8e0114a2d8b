"""Scripts that plant a fault, or only look as if they had, must get the right verdict."""

import pytest

from otel_tune.journal.store import find_journal
from tests.support.scenarios import EXPECTED, FOLDER, faults_in, keep_recording
from tests.support.waiting import wait_until

# One for each main source of evidence. The others are replayed from their recordings.
REPRESENTATIVE = (
    "loader_deadlock",
    "workers_hang_in_four_ways",
    "actor_holds_the_cluster",
    "callback_hangs",
    "reused_actor_leaks_files",
    "healthy_others_do_the_work",
)


@pytest.mark.parametrize(
    "name",
    [
        name if name in REPRESENTATIVE else pytest.param(name, marks=pytest.mark.thorough)
        for name in EXPECTED
    ],
)
def test_the_verdict_is_right(workspace, name, request):
    expected = EXPECTED[name]
    settings = {"OTEL_TUNE_STALL_AFTER": "5"}
    if "kind" not in expected:
        settings |= {"OTEL_TUNE_ON_STALL": "kill", "OTEL_TUNE_KILL_AFTER": "5"}
    script = workspace.start((FOLDER / f"{name}.py").read_text(), **settings)
    if expected.get("hangs"):
        script.wait_for_output(f" {expected['kind']}")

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
    assert report["actions"] == []
    assert "Exception in thread otel-tune" not in script.output
    if request.config.getoption("--record"):
        keep_recording(name, find_journal(workspace.runs, None), workspace.folder)
