"""Signal handlers, faulthandler, Ray's own tracing and forks, in the processes that we share."""

import json
import signal

import pytest

from otel_tune.journal.reader import JournalReader
from otel_tune.journal.store import stored_runs
from otel_tune.model import events as e
from tests.support.receiver import Receiver, assert_whole_trees
from tests.support.scripts import ENDLESS, Workspace

TRACING_HOOK = """
import os
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

def set_up():
    out = open(os.path.join(os.path.dirname(__file__), "rays_spans.txt"), "a")
    provider = TracerProvider()
    exporter = ConsoleSpanExporter(out=out, formatter=lambda span: span.name + "\\n")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
"""
SCRIPT = """
    import faulthandler, json, multiprocessing, os, signal, tempfile, time
    import ray
    from ray import tune

    def handle_signals():
        heard, dumps = [], tempfile.TemporaryFile()
        for number in (signal.SIGURG, signal.SIGTERM):
            signal.signal(number, lambda number, _: heard.append(number))
        faulthandler.register(signal.SIGUSR2, file=dumps)
        return heard, dumps

    def raise_signals(heard, dumps):
        for number in (signal.SIGURG, signal.SIGTERM, signal.SIGUSR2):
            signal.raise_signal(number)
        dumps.seek(0)
        return {"heard": list(heard), "dumped": b"in raise_signals" in dumps.read()}

    def fork_often():
        for _ in range(5):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(0.02,))
            child.start()
            child.join()
            assert child.exitcode == 0

    class Model(tune.Trainable):
        def setup(self, config):
            self.handlers = handle_signals()

        def step(self):
            fork_often()
            if self.iteration < 3:
                return {}
            while not os.path.exists(self.config["release"]):
                time.sleep(0.1)
            return {"done": True, "signals": raise_signals(*self.handlers)}

    class Meddle(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            fork_often()
            if result["done"]:
                seen = {"trial": result["signals"], "driver": raise_signals(*handlers)}
                json.dump(seen, open("signals.json", "w"))

    ray.init(num_cpus=1, include_dashboard=False, _tracing_startup_hook="tracing_hook:set_up")
    handlers = handle_signals()
    tune.run(Model, config={"release": os.path.abspath("release")}, callbacks=[Meddle()], verbose=0)
"""


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A run that stalls once, which is when we would send a signal."""
    folder = tmp_path_factory.mktemp("neighbours")
    (folder / "tracing_hook.py").write_text(TRACING_HOOK)
    with Workspace(folder) as workspace, Receiver() as receiver:
        script = workspace.start(
            SCRIPT, PYTHONPATH=str(folder), OTEL_TUNE_STALL_AFTER="2", **receiver.variables()
        )
        script.wait_for_output("in step (train.py:")
        (folder / "release").touch()
        script.wait()
        yield workspace, receiver


@pytest.mark.parametrize("process", ["driver", "trial"])
def test_the_users_handlers_get_the_users_signals_and_no_others(crowded, process):
    seen = json.loads((crowded[0].folder / "signals.json").read_text())
    assert seen[process] == {"heard": [signal.SIGURG, signal.SIGTERM], "dumped": True}


def test_rays_tracing_hook_gets_its_own_spans_and_none_of_ours(crowded):
    workspace, receiver = crowded
    names = (workspace.folder / "rays_spans.txt").read_text().splitlines()
    assert sum(name.endswith("train ray.remote_worker") for name in names) == 4, names
    assert not [name for name in names if name.startswith("tune.")]
    assert len(receiver.spans("tune.trial.step")) == 4


def assert_written_once(workspace, receiver, steps):
    (run,) = stored_runs(workspace.runs)
    kinds = [type(event) for event in JournalReader(run.journal).read()]
    assert [kinds.count(kind) for kind in (e.RunStarted, e.StepDone, e.RunEnded)] == [1, steps, 1]
    assert_whole_trees(receiver.spans())
    assert len(receiver.spans("tune.experiment")) == 1


def test_forks_of_the_driver_and_of_a_trial_neither_hang_nor_write(crowded):
    assert_written_once(*crowded, steps=4)


def test_a_fork_that_trains_on_and_runs_exit_handlers_writes_nothing(workspace, receiver):
    source = """
        import os, sys
        from ray import tune

        class Agent(tune.Trainable):
            def step(self):
                return {}

        agent = Agent()
        for _ in range(3):
            agent.train()
            if not (child := os.fork()):
                agent.train()
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
    """
    workspace.run(source, **receiver.variables())
    assert_written_once(workspace, receiver, steps=3)


def test_sigterm_ends_the_driver_as_it_does_without_us_and_is_recorded(workspace):
    # Ray's handler raises SystemExit, and the exit status depends on where that strikes.
    pause = 'print("result", n := result["training_iteration"]); time.sleep(600 * (n == 3))'
    source = ENDLESS.replace('print("result", result["training_iteration"])', pause)
    endings = []
    for switch in ("0", "1"):
        script = workspace.start(source, OTEL_TUNE=switch)
        script.wait_for_output("result 3")
        script.process.terminate()
        endings.append((script.process.wait(120), "exit handlers ran" in script.output))
    assert endings[0] == endings[1]
    report = workspace.report()
    assert report["experiment"]["status"] == "interrupted"
    assert report["trials"][0]["iterations"] >= 3


def test_another_librarys_patches_and_a_users_mocks_work_beside_ours(workspace):
    workspace.run(
        """
        from unittest import mock
        import ray, wrapt
        from ray import tune
        from ray.tune.execution.tune_controller import TuneController
        import otel_tune

        heard = set()

        def theirs(wrapped, instance, args, kwargs):
            heard.add((wrapped.__name__, type(instance).__name__))
            return wrapped(*args, **kwargs)

        for name in ("step", "_on_training_result"):
            wrapt.wrap_function_wrapper(TuneController, name, theirs)
        otel_tune.instrument()

        class Mocking(tune.schedulers.FIFOScheduler):
            def helper(self):
                return "real"

            def on_trial_result(self, tune_controller, trial, result):
                with mock.patch.object(tune_controller._tune_controller.scheduler_alg, "helper"):
                    assert self.helper() != "real"
                assert self.helper() == "real"
                return "CONTINUE"

        ray.init(num_cpus=1, include_dashboard=False)
        tune.run(lambda config: {"loss": 7}, scheduler=Mocking(), verbose=0)
        assert heard == {("step", "TuneController"), ("_on_training_result", "TuneController")}
        """,
        OTEL_TUNE=None,
    )
    assert workspace.report()["trials"][0]["iterations"] == 1
