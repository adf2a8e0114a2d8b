"""Ending trials and taking their stacks, on real Ray."""

import json
from pathlib import Path

import psutil

from tests.support.environments import OURS, python_without
from tests.support.waiting import wait_until

EVERY_WAY = (Path(__file__).parent / "scripts" / "hangs_in_every_way.py").read_text()
KILL = {"OTEL_TUNE_ON_STALL": "kill", "OTEL_TUNE_KILL_AFTER": "3", "OTEL_TUNE_STALL_AFTER": "1"}


def assert_freed(workspace, ways):
    outcome, report = (
        json.loads((workspace.folder / "outcome.json").read_text()),
        workspace.report(),
    )
    assert outcome["left"] == []
    assert {trial["status"] for trial in report["trials"]} == {"TERMINATED"}
    way_of = {trial["id"]: trial["config"]["way"] for trial in report["trials"]}
    actions = {way_of[action["trial"]]: action for action in report["actions"]}
    assert (sorted(actions), report["action_counts"]["kill"]) == (sorted(ways), len(ways))
    for way in ways:
        assert "train.py" in json.dumps(actions[way]["stacks"]), way
        assert way == "teardown" or actions[way]["summary"] in outcome["errors"][way]
        steps = (workspace.folder / f"{way}.steps").read_text()
        assert steps == ("012234" if way == "save" else "01234"), way
    ended = [f for f in report["findings"] if "ended by otel-tune" in f["summary"]]
    assert {way_of[trial] for finding in ended for trial in finding["trials"]} == set(ways)
    assert {finding["kind"] for finding in ended} == {"trial_stalled"}
    assert "dmesg" not in json.dumps(report["findings"])
    assert "ray.kill" not in json.dumps(report["findings"])
    return actions


def test_hangs_of_every_kind_are_freed_and_told(workspace, receiver, chat):
    ways = ["lock", "child", "program", "gil", "spin", "poll", "setup", "save", "restore"]
    ways += ["teardown"]
    variables = KILL | receiver.variables() | {"OTEL_TUNE_NOTIFY": chat.address}
    workspace.run(EVERY_WAY, WAYS=" ".join(ways), **variables)
    actions = assert_freed(workspace, ways)
    assert "wait_for_ever" in json.dumps(actions["child"]["stacks"][1])

    summaries = {action["summary"] for action in actions.values()}
    spans = receiver.spans("tune.trial.action")
    assert {span.attributes["ray.tune.action.summary"] for span in spans} == summaries
    assert summaries <= {record.body.string_value for record in receiver.logs()}
    counted = [point for *_, point in receiver.points("ray.tune.actions")]
    assert max(point.as_int or point.as_double for point in counted) == len(ways)
    wait_until(lambda: chat.events()[-1:] == ["ended"], "the summary")
    assert chat.events()[0] == "raised"
    assert "otel-tune ended trial" in chat.notices[-1]["text"]


def test_trees_are_freed_on_a_second_node_that_lacks_the_package(workspace, tmp_path):
    python, _ = python_without(tmp_path / "bare", *OURS, "opentelemetry", "wrapt")
    ways = ["child", "actor", "task"]
    workspace.run(EVERY_WAY, WAYS=" ".join(ways), OTHER_PYTHON=str(python), **KILL)
    actions = assert_freed(workspace, ways)
    assert "actor Decoder" in [process["title"] for process in actions["actor"]["stacks"]]


ALWAYS_HANGS = """
    import os, pathlib, subprocess, sys, threading, time
    import ray
    from ray import tune

    here = pathlib.Path.cwd()

    def fetch_shard():
        time.sleep(0.01)

    @ray.remote(num_cpus=0)
    def prefetch():
        while True:
            fetch_shard()

    def works(config):
        (here / "child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        helper = prefetch.remote()
        while True:
            fetch_shard()
            tune.report({"loss": 0}) if hasattr(tune, "report") else ray.train.report({"loss": 0})

    def hangs(config):
        threading.Event().wait()

    ray.init(num_cpus=1, include_dashboard=False)
    trainable, failures = {"works": (works, 0), "hangs": (hangs, -1)}[os.environ["TRIAL"]]
    tune.run(trainable, max_failures=failures, verbose=0, raise_on_failed_trial=False)
"""


def test_after_three_kills_that_do_not_help_it_stops_and_says_so(workspace):
    script = workspace.start(ALWAYS_HANGS, TRIAL="hangs", **KILL)
    script.wait_for_output("otel-tune: leaves trial")
    report = wait_until(lambda: (r := workspace.report())["action_counts"]["give_up"] and r, "it")
    assert report["action_counts"] == {"kill": 3, "kill_by_hand": 0, "give_up": 1}
    assert "3 kills have got it no further" in report["findings"][0]["advice"]
    assert report["trials"][0]["status"] == "RUNNING"


def test_by_hand_stacks_harm_nothing_and_kill_leaves_nothing(workspace):
    script = workspace.start(ALWAYS_HANGS, TRIAL="works", OTEL_TUNE_STALL_AFTER="5")
    wait_until((workspace.folder / "child").exists, "the trial")

    def trial_with_its_task():
        trials = workspace.report()["trials"]
        return next((t for t in trials if "task" in [p["role"] for p in t["processes"]]), None)

    trial = wait_until(trial_with_its_task, "its task")
    child = psutil.Process(int((workspace.folder / "child").read_text()))
    stacks = workspace.cli("stacks", trial["id"])
    assert stacks.returncode == 0, stacks.stderr
    for expected in ("> works (train.py:", "task prefetch", "> prefetch (train.py:", "child sleep"):
        assert expected in stacks.stdout
    assert workspace.report()["trials"][0]["failures"] == 0

    killed = workspace.cli("kill", trial["id"])
    assert "Tune then marks it ERROR" in killed.stdout, killed.stderr
    script.wait()
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    assert "on a request from `otel-tune kill`" in script.output
    report = workspace.report()
    assert [action["kind"] for action in report["actions"]] == ["kill_by_hand"]
    assert "trial_failures" not in [finding["kind"] for finding in report["findings"]]
    assert {path.name for path in workspace.runs.glob("*/*")} == {"journal.jsonl", "report.html"}
