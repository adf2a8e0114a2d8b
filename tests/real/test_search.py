"""What the hooks read of a real search: its objective, its scheduler, and its resumptions."""

import pytest

from otel_tune.journal.store import find_journal
from otel_tune.report.recording import Recording
from otel_tune.simulator.change import Asha, Change
from otel_tune.simulator.early_stopping import AshaReplay
from otel_tune.simulator.engine import run_jobs
from otel_tune.simulator.jobs import conditions_of, jobs_of
from otel_tune.simulator.workload import Workload
from tests.support.scripts import Workspace

SCRIPT = """
    import math, pathlib, tempfile
    import numpy as np
    import ray
    from ray import train, tune
    from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

    api = tune if hasattr(tune, "Checkpoint") else train
    SCALES = [0.5, 0.9, 0.2, 0.7, 3.0, 0.3, 0.1, 0.8]

    def curves(config):
        for step in range(1, 10):
            loss = math.nan if config["scale"] > 1 and step > 2 else config["scale"] / step
            api.report({"val": {"loss": np.float32(loss)}})

    def resumes(config):
        first = 0
        if config["loads"] and (checkpoint := api.get_checkpoint()):
            first = int(pathlib.Path(checkpoint.path, "epoch").read_text())
        for epoch in range(first + 1, 6):
            with tempfile.TemporaryDirectory() as folder:
                pathlib.Path(folder, "epoch").write_text(str(epoch))
                api.report({"score": 7}, checkpoint=api.Checkpoint.from_directory(folder))

    class PauseOnce(FIFOScheduler):
        def on_trial_result(self, tune_controller, trial, result):
            return self.PAUSE if result["training_iteration"] == 3 else self.CONTINUE

    def fit(name, trainable, space, **options):
        settings = tune.TuneConfig(reuse_actors=True, **options)
        run = api.RunConfig(name=name, verbose=0)
        return tune.Tuner(trainable, param_space=space, tune_config=settings, run_config=run).fit()

    ray.init(num_cpus=1, include_dashboard=False)
    scales, objective = {"scale": tune.grid_search(SCALES)}, {"metric": "val/loss", "mode": "min"}
    best = fit("plain", curves, scales, **objective).get_best_result().metrics["trial_id"]
    print("BEST", best)
    fit("asha", curves, scales, scheduler=ASHAScheduler(max_t=9, reduction_factor=3, **objective))
    fit("no_key", curves, scales, scheduler=ASHAScheduler(time_attr="epoch"), **objective)
    fit("paused", resumes, {"loads": tune.grid_search([True, False])}, scheduler=PauseOnce())
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("search")) as workspace:
        yield workspace, workspace.run(SCRIPT).output


def test_the_best_trial_is_tunes_own_and_a_nested_nan_is_kept(ran):
    workspace, output = ran
    report = workspace.report("plain")
    assert f"BEST {report['experiment']['best']['trial']}" in output
    (diverged,) = (trial for trial in report["trials"] if trial["diverged"])
    assert [point["value"] for point in diverged["curve"]] == [3.0, 1.5, *["nan"] * 7]


def test_the_simulated_asha_stops_the_trials_that_the_real_one_does(ran):
    workspace, _ = ran
    real = workspace.report("asha")
    assert real["experiment"]["mode"] == "min"
    timeline = Recording(find_journal(workspace.runs, "plain")).catch_up()
    # Straight to the replay, since steps this short leave the simulator's error to chance.
    workload = Workload(timeline)
    asha = AshaReplay(workload, Asha(reduction_factor=3))
    run_jobs(
        asha.with_checks(jobs_of(workload, Change())), conditions_of(workload, Change()), asha.judge
    )
    simulated = [asha.stopped[t].iteration if t in asha.stopped else 9 for t in timeline.by_id]
    assert simulated == [trial["iterations"] for trial in real["trials"]]
    assert 1 in simulated


def test_a_key_that_the_scheduler_lacks_is_named(ran):
    findings = ran[0].report("no_key")["findings"]
    assert [f["evidence"].get("key") for f in findings if f["kind"] == "scheduler_ineffective"] == [
        "epoch"
    ]


def test_only_the_function_that_does_not_ask_for_its_checkpoint_takes_steps_again(ran):
    loads, ignores = Recording(find_journal(ran[0].runs, "paused")).catch_up().trials.values()
    assert loads.redoing.redone == []
    assert [(each.lapse, each.steps) for each in ignores.redoing.redone] == [("never_loaded", 3)]


RESTORED = """
    import pathlib
    import ray
    from ray import train, tune

    api = tune if hasattr(tune, "Checkpoint") else train

    class Model(tune.Trainable):
        def step(self):
            return {"loss": 1 / (self.iteration + 1), "done": self.iteration == 11}

        def save_checkpoint(self, folder):
            pathlib.Path(folder, "weights").touch()

        def load_checkpoint(self, folder):
            pass

    class Breaks(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            if result["training_iteration"] == 8 and not pathlib.Path("broke").exists():
                pathlib.Path("broke").touch()
                raise OSError("the tracker is down")

    ray.init(num_cpus=1, include_dashboard=False)
    results = pathlib.Path("results").resolve()
    if pathlib.Path("broke").exists():
        tune.Tuner.restore(str(results / "twice"), Model, resume_errored=True).fit()
    else:
        saves = api.CheckpointConfig(checkpoint_frequency=5)
        run = api.RunConfig("twice", str(results), checkpoint_config=saves, callbacks=[Breaks()])
        objective = tune.TuneConfig(metric="loss", mode="min")
        try:
            tune.Tuner(Model, tune_config=objective, run_config=run).fit()
        except Exception:
            pass
"""


@pytest.mark.thorough
def test_a_run_that_tune_restores_is_joined_to_the_one_before(workspace):
    for _ in range(2):
        workspace.run(RESTORED, TUNE_GLOBAL_CHECKPOINT_S="0")
    report = workspace.report()
    experiment, (trial,) = report["experiment"], report["trials"]
    assert [run["status"] for run in experiment["earlier_runs"]] == ["failed"]
    assert [point["iteration"] for point in trial["curve"]] == [*range(1, 9), *range(6, 13)]
    assert experiment["best"]["value"] == 1 / 12
    timeline = Recording(find_journal(workspace.runs, None)).catch_up()
    (redone,) = timeline.trials[0].redoing.redone
    # Tune never took in the result at which the callback raised.
    assert (redone.setback, redone.lapse, redone.steps) == ("restore", "too_few", 2)
