"""Ending trials and taking their stacks, on real Ray."""

import json
from pathlib import Path

import psutil
import pytest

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


@pytest.mark.parametrize(
    "ways",
    [
        pytest.param(["lock", "child", "save"], id="usual"),
        pytest.param(
            ["child", "program", "gil", "spin", "poll", "setup", "restore", "teardown"],
            id="others",
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_hangs_of_every_kind_are_freed_and_told(workspace, receiver, chat, ways):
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
    # With so short a patience, many workers that start on few cores may be the first news.
    raised = [notice["findings"] for notice in chat.notices if notice["event"] == "raised"]
    assert "trial_stalled" in {finding["kind"] for findings in raised for finding in findings}
    assert "otel-tune ended trial" in chat.notices[-1]["text"]


@pytest.mark.thorough
def test_trees_are_freed_on_a_second_node_that_lacks_the_package(workspace, tmp_path):
    python, _ = python_without(tmp_path / "bare", *OURS, "opentelemetry", "wrapt")
    ways = ["child", "actor", "task"]
    settings = KILL | {"OTEL_TUNE_STALL_AFTER": "4"}
    workspace.run(EVERY_WAY, WAYS=" ".join(ways), OTHER_PYTHON=str(python), **settings)
    actions = assert_freed(workspace, ways)
    assert "then went on" not in workspace.cli("report").stdout, "a dump passed for progress"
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


@pytest.mark.thorough
def test_after_three_kills_that_do_not_help_it_stops_and_says_so(workspace):
    script = workspace.start(ALWAYS_HANGS, TRIAL="hangs", **KILL)
    script.wait_for_output("otel-tune: gave up on trial")
    report = wait_until(lambda: (r := workspace.report())["action_counts"]["give_up"] and r, "it")
    assert report["action_counts"] == {"kill": 3, "kill_by_hand": 0, "give_up": 1}
    assert "3 kills got it no further" in report["findings"][0]["advice"]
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


LAST_MOMENT = """
    import os, pathlib, signal, subprocess, threading, time
    import ray
    from ray import tune
    from otel_tune.inspector.visit import Visit
    from otel_tune.runtime.ending.procedure import Procedure

    here, ways = pathlib.Path.cwd(), ["moves", "answers", "stopped"]
    for way in ways:
        os.mkfifo(way)

    def until(name):
        while not (here / name).exists():
            time.sleep(0.01)

    def way_of(trial_id):
        return ways[int(trial_id[-1])]

    # Each trial is let go between two steps of its own ending.
    def recount(visit, original=Visit.recount):
        (here / "answers").write_text("go")
        until("answers.went_on")
        original(visit)

    def look_again(procedure, target, original=Procedure._look_again):
        if way_of(target.trial_id) == "moves":
            (here / "moves").write_text("go")
            until("moves.went_on")
        return original(procedure, target)

    def end(procedure, target, original=Procedure.end_if_still_stalled):
        original(procedure, target)
        (here / f"{way_of(target.trial_id)}.tried").touch()

    Visit.recount, Procedure._look_again, Procedure.end_if_still_stalled = recount, look_again, end

    class Model(tune.Trainable):
        def step(self):
            way = self.config["way"]
            if self.iteration == 2 and way == "stopped":
                child = subprocess.Popen(["sleep", "600"])
                child.send_signal(signal.SIGSTOP)
                subprocess.Popen(["sh", "-c", "cat stopped; kill -9 $0", str(child.pid)], cwd=here)
                child.wait()
            elif self.iteration == 2:
                (here / way).read_text()
            began = time.monotonic()
            while self.iteration == {"moves": 2, "answers": 3}.get(way):
                for _ in range(1000):
                    (here / f"{way}.log").write_text("at work" * 1000)
                if time.monotonic() > began + 1:
                    (here / f"{way}.went_on").touch()
                if (here / f"{way}.tried").exists():
                    break
            return {"done": self.iteration == 3}

    def let_go():
        until("stopped.tried")
        (here / "stopped").write_text("go")

    threading.Thread(target=let_go, daemon=True).start()
    ray.init(num_cpus=3, include_dashboard=False)
    tune.run(Model, config={"way": tune.grid_search(ways)}, verbose=0)
"""


def test_a_trial_that_moves_answers_or_has_a_stopped_child_is_spared_at_the_last_moment(workspace):
    script = workspace.run(LAST_MOMENT, **KILL)
    assert len(list(workspace.folder.glob("*.tried"))) == 3
    assert "is left alone for now, since its process" in script.output
    report = workspace.report()
    assert (report["actions"], {t["status"] for t in report["trials"]}) == ([], {"TERMINATED"})


WAKES_AS_IT_DIES = """
    import json, os, pathlib, signal, subprocess
    import ray
    from ray import tune
    from otel_tune.hooks.killer import Killer

    here, checks = pathlib.Path.cwd(), {}

    # Ray kills an actor's children first. Here that moment lasts until the woken step has answered.
    def open_calls(killer, actor, original=Killer._open_calls):
        calls = original(killer, actor)
        checks[actor] = checks.get(actor, 0) + 1
        if checks[actor] == 2:
            ends_by = killer._controller.trial_of(actor).config["ends_by"]
            os.kill(int((here / ends_by).read_text()), signal.SIGKILL)
            ray.wait(killer._controller.awaited_futures(actor))
        return calls

    Killer._open_calls = open_calls

    class Model(tune.Trainable):
        def step(self):
            if self.iteration == 3:
                program = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
                (here / self.config["ends_by"]).write_text(str(program.pid))
                if program.wait() and self.config["ends_by"] == "raising":
                    raise RuntimeError("the program failed")
            return {"done": self.iteration == 3}

    ray.init(num_cpus=2, include_dashboard=False)
    config = {"ends_by": tune.grid_search(["returning", "raising"])}
    trials = tune.run(Model, config=config, verbose=0, raise_on_failed_trial=False).trials
    outcome = [(t.status, t.last_result["training_iteration"], t.error_file) for t in trials]
    (here / "outcome.json").write_text(json.dumps(outcome))
"""


def test_what_a_step_returns_or_raises_while_it_is_killed_never_reaches_tune(workspace):
    workspace.run(WAKES_AS_IT_DIES, **KILL)
    outcome = json.loads((workspace.folder / "outcome.json").read_text())
    assert [trial[:2] for trial in outcome] == [["ERROR", 3]] * 2
    for *_, error_file in outcome:
        assert "otel-tune ended trial" in Path(error_file).read_text()
