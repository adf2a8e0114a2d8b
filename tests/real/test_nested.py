"""Tasks, actors and children of trials: as without us, and each in the right trial's tree."""

import json
import re

import pytest

from otel_tune.journal.reader import JournalReader
from otel_tune.journal.store import find_journal
from otel_tune.model import events as e
from otel_tune.telemetry import registry
from tests.support.receiver import Receiver, assert_whole_trees
from tests.support.scripts import Workspace

# No part of this is too new for the oldest Ray, since scripts/matrix runs it too.
SCRIPT = """
    import atexit, inspect, json, multiprocessing, os, pathlib, subprocess, sys, threading, time
    import traceback
    import ray
    from ray import train, tune
    from ray.experimental.internal_kv import _internal_kv_list

    api = tune if hasattr(tune, "Checkpoint") else train
    HOME = pathlib.Path.cwd()

    def linger():
        time.sleep(float(os.environ["LINGER"]))

    @ray.remote(num_cpus=0, scheduling_strategy="DEFAULT")
    def leaf(number, *, scale=2):
        linger()
        return number * scale

    @ray.remote(num_cpus=0)
    def fails():
        raise KeyError("no such shard")

    @ray.remote(num_cpus=0)
    def threads():
        linger()
        return [each.name for each in threading.enumerate()]

    @ray.remote(num_cpus=0)
    def count(to):
        for number in range(to):
            yield number

    @ray.remote(num_cpus=0)
    class Registry:
        def size(self):
            return 0

    @ray.remote(num_cpus=0)
    class Sampler:
        def __init__(self, name):
            atexit.register(lambda: (time.sleep(1), (HOME / f"exited-{name}").touch()))

        def sample(self, number):
            return ray.get(leaf.remote(number))

        def describe(self):
            pickled = ray.cloudpickle.dumps((type(self), leaf))
            stack = [frame.filename for frame in traceback.extract_stack()]
            return b"otel_tune" in pickled, any("otel_tune" in file for file in stack)

    def error_of(action):
        try:
            action()
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            where = [frame.name for frame in frames] if sys.version_info >= (3, 11) else []
            return type(error).__name__, str(error), where

    def fit(config):
        name = config["name"]
        registry = Registry.options(name="registry", get_if_exists=True).remote()
        sampler = Sampler.remote(name)
        forked = multiprocessing.get_context("fork").Process(target=time.sleep, args=(99,))
        forked.start()
        program = subprocess.Popen(["sleep", "99"])
        seen = {
            # First, since a pooled worker is named after its latest task, and `leaf` may share one.
            "threads": [ray.get(threads.remote()), threading.active_count()],
            "values": [ray.get(registry.size.remote()), ray.get(sampler.sample.remote(21))],
            "streamed": [ray.get(each) for each in count.remote(3)],
            "signature": str(inspect.signature(leaf.remote)),
            "errors": [
                error_of(lambda: ray.get(fails.remote())),
                error_of(lambda: leaf.remote()),
                error_of(lambda: sampler.sample.remote(1, 2)),
            ],
            "traces of us": ray.get(sampler.describe.remote()),
        }
        linger()
        api.report({"loss": 0})
        forked.kill(), program.kill()
        sampler.__ray_terminate__.remote()
        while not (HOME / f"exited-{name}").exists():
            time.sleep(0.1)
        (HOME / f"{name}.json").write_text(json.dumps(seen))

    ray.init(num_cpus=1, include_dashboard=False)
    ray.get(leaf.remote(0))
    tune.run(fit, name="nested", config={"name": tune.grid_search(["a", "b"])}, verbose=0)
    print("KEYS", _internal_kv_list(b"", namespace=b"otel_tune"))
"""
# Ray ends an idle worker after a second, which a crowded test machine may need for its last post.
SLOWER_TO_END = {"RAY_idle_worker_killing_time_threshold_ms": "2500"}


def seen_by_trial(workspace):
    text = (workspace.folder / "a.json").read_text().replace(str(workspace.folder), "")
    return json.loads(re.sub(r"pid=\d+|actor_id=\w+", "", text))


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def traced(tmp_path_factory, receiver):
    with Workspace(tmp_path_factory.mktemp("traced")) as space:
        space.script = space.run(
            SCRIPT, LINGER="4", OTEL_TUNE_STALL_AFTER="5", **SLOWER_TO_END, **receiver.variables()
        )
        yield space


def tree_of(trial):
    titles = {each["id"]: f"{each['role']} {each['name']}".strip() for each in trial["processes"]}
    return {(titles.get(each["parent"]), titles[each["id"]]) for each in trial["processes"]}


def test_results_errors_and_pickles_are_as_without_us(traced, workspace):
    workspace.run(SCRIPT, LINGER="0", OTEL_TUNE=None)
    assert seen_by_trial(traced) == seen_by_trial(workspace)
    assert seen_by_trial(traced)["values"] == [0, 42]


def test_each_trial_has_its_own_tree_without_the_shared_actor(traced):
    first, second = traced.report()["trials"]
    for trial in (first, second):
        assert tree_of(trial) >= {
            (None, "trial"),
            ("trial", "forked"),
            ("trial", "program sleep"),
            ("trial", "actor Sampler"),
            ("actor Sampler", "task leaf"),
        }
        assert "Registry" not in str(trial["processes"])
        assert not any(each["active"] for each in trial["processes"])
        assert all(each["host"] and each["pid"] and each["memory"] for each in trial["processes"])
    samplers = [p for t in (first, second) for p in t["processes"] if p["name"] == "Sampler"]
    assert len({each["pid"] for each in samplers}) == len(samplers) == 2


def test_nested_work_is_in_the_trials_trace_under_its_parent(traced, receiver):
    assert_whole_trees(receiver.spans())
    by_id = {span.span_id: span for span in receiver.spans()}
    leaves = [s for s in by_id.values() if s.attributes.get("ray.tune.task.name") == "leaf"]
    assert {span.trace_id for span in leaves} == {s.trace_id for s in receiver.spans("tune.trial")}
    for span in leaves:
        assert by_id[span.parent_id].attributes["ray.tune.process.title"] == "actor Sampler"
        assert span.attributes["ray.tune.task.seconds"] >= 4


def test_every_metric_of_processes_is_sent(traced, receiver):
    expected = {m.name for m in registry.METRICS if m.name.startswith("ray.tune.process.")}
    assert expected <= {name for name, _, _ in receiver.points()}


def test_no_key_is_left_in_the_gcs(traced):
    assert "KEYS []" in traced.script.output


@pytest.mark.thorough
def test_tasks_count_though_ray_ends_their_workers_between_two_posts(workspace):
    source = """
        import os, time
        import ray
        from ray import tune
        import psutil

        @ray.remote(num_cpus=0)
        def shard(seconds):
            time.sleep(seconds)
            return os.getpid()

        def fit(config):
            # By this age a worker posts every 5 s or so, and these end all over that time.
            pids = ray.get([shard.remote(40 + number) for number in range(6)])
            while sum(map(psutil.pid_exists, pids)) > 1:
                time.sleep(0.1)
            time.sleep(5)

        ray.init(num_cpus=1, include_dashboard=False)
        tune.run(fit, verbose=0)
    """
    with Receiver() as own_receiver:
        workspace.run(
            source, OTEL_TUNE_STALL_AFTER="300", **SLOWER_TO_END, **own_receiver.variables()
        )
        spans = own_receiver.spans("tune.trial.task")
    assert sum(span.attributes["ray.tune.task.calls"] for span in spans) == 6
    assert all(span.attributes["ray.tune.task.seconds"] >= 40 for span in spans)


@pytest.mark.thorough
def test_a_worker_that_rests_after_each_task_is_still_seen_to_run_them(workspace):
    source = """
        import time
        import ray
        from ray import tune

        @ray.remote(num_cpus=0)
        def early():
            time.sleep(2)

        @ray.remote(num_cpus=0)
        def late():
            time.sleep(2)

        def fit(config):
            # By the late ones, the worker rests more often than it is due to post.
            for task in [early] * 14 + [late] * 10:
                ray.get(task.remote())
                time.sleep(0.6)
            time.sleep(5)

        ray.init(num_cpus=1, include_dashboard=False)
        tune.run(fit, verbose=0)
    """
    workspace.run(source, OTEL_TUNE_STALL_AFTER="300", **SLOWER_TO_END)
    events = list(JournalReader(find_journal(workspace.runs, None)).read())
    seen = [event for event in events if isinstance(event, e.ProcessSeen)]
    assert any(each.is_active and "late" in each.process.name for each in seen)
    assert sum(event.calls for event in events if isinstance(event, e.TasksRan)) == 24


def test_one_setting_turns_it_off(workspace):
    source = """
        import glob, pathlib, time
        import ray
        from ray import tune

        def our_threads():
            time.sleep(2)
            names = (pathlib.Path(path).read_text() for path in glob.glob("/proc/self/task/*/comm"))
            return [name.strip() for name in names if "otel" in name]

        def fit(config):
            assert ray.get(ray.remote(num_cpus=0)(our_threads).remote()) == []
            assert "otel-tune-probe" in our_threads()
            assert "otel-tune-watch" not in our_threads()

        ray.init(num_cpus=1, include_dashboard=False)
        tune.run(fit, verbose=0)
    """
    workspace.run(source, OTEL_TUNE_NESTED="0", OTEL_TUNE_STALL_AFTER="2")
    assert [trial["processes"] for trial in workspace.report()["trials"]] == [[]]


def test_killing_the_worker_that_is_named_frees_the_trial(workspace):
    source = """
        import os, threading
        import ray
        from ray import tune

        @ray.remote(num_cpus=0)
        def fetch(marker):
            if marker and not os.path.exists(marker):
                open(marker, "w").close()
                threading.Event().wait()

        def fit(config):
            for marker in (None, None, config["marker"]):
                ray.get(fetch.remote(marker))
                yield {"loss": 0}

        ray.init(num_cpus=1, include_dashboard=False)
        tune.run(fit, config={"marker": os.path.abspath("tried")}, verbose=0)
    """
    script = workspace.start(source, OTEL_TUNE_STALL_AFTER="3")
    script.wait_for_output("It waits for task fetch")
    (finding,) = [f for f in workspace.report()["findings"] if f["kind"] == "trial_stalled"]
    pid = finding["evidence"]["held_up_pid"]
    assert f"`kill -9 {pid}`" in finding["advice"]
    script.signal(9, [pid])
    script.wait()
    assert [(t["status"], t["iterations"]) for t in workspace.report()["trials"]] == [
        ("TERMINATED", 3)
    ]
