"""Users' code and Tune's messages see the real searcher, scheduler, stopper and callbacks."""

import json

import pytest

from tests.support.scripts import Workspace

SCRIPT = """
    import copy, json, pickle, sys, time
    import ray
    from ray import cloudpickle, tune
    from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
    from ray.tune.stopper import CombinedStopper

    seen = {}

    def describe(thing):
        method = getattr(thing, "on_trial_result", None) or thing.stop_all
        return [
            type(thing).__name__,
            type(copy.copy(thing)).__name__,
            sorted(vars(thing)),
            type(method).__name__,
            method.__func__ is getattr(type(thing), method.__name__),
            b"otel_tune" in cloudpickle.dumps([type(thing), method.__func__]),
        ]

    class Scheduler(FIFOScheduler):
        def on_trial_result(self, wrapper, trial, result):
            controller = wrapper._tune_controller
            seen["is itself"] = controller.scheduler_alg is self
            seen["deep copy"] = type(copy.deepcopy(controller.search_alg)).__name__
            seen["searcher"] = describe(controller.search_alg)
            seen["scheduler"] = describe(controller.scheduler_alg)
            seen["stopper"] = describe(controller._stopper)
            seen["callback"] = describe(controller._callbacks._callbacks[0])
            return super().on_trial_result(wrapper, trial, result)

    class Patience(tune.Stopper):
        def __call__(self, trial_id, result):
            return False

        def stop_all(self):
            return False

    class Upload(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            pass

    def train(config):
        Upload  # Unpickling this function in the driver resets that class's methods.
        for _ in range(3):
            tune.report({"loss": 1})

    def methods():
        classes = Scheduler, FIFOScheduler, Patience, Upload
        return {f"{c.__name__}.{n}": type(m).__name__ for c in classes for n, m in vars(c).items()}

    ray.init(num_cpus=1, include_dashboard=False)
    try:
        tune.run(train, scheduler=ASHAScheduler(metric="acc", mode="max"), verbose=0)
    except Exception as error:
        seen["message"] = str(error).split("Trial returned")[-1].split("Result:")[0]
    tune.run(
        train, scheduler=Scheduler(), stop=CombinedStopper(Patience()), callbacks=[Upload()],
        verbose=0,
    )
    seen["afterwards"] = methods()
    json.dump(seen, open("seen.json", "w"))
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("invisible")) as workspace:
        seen = []
        for switch in "01":
            workspace.run(SCRIPT, OTEL_TUNE=switch)
            seen.append(json.loads((workspace.folder / "seen.json").read_text()))
        return *seen, workspace.report()


def test_the_script_sees_the_same_as_without_us(runs):
    plain, traced, _ = runs
    assert plain["is itself"]
    assert "AsyncHyperBandScheduler" in plain["message"]
    assert traced == plain


def test_their_calls_are_timed_all_the_same(runs):
    calls = {culprit["name"]: culprit["calls"] for culprit in runs[2]["driver"]["culprits"]}
    assert calls["Upload.on_trial_result"] == 3
    assert calls["Scheduler.on_trial_result"] >= 3
    assert calls["Patience.__call__"] == calls["CombinedStopper.__call__"] >= 3
