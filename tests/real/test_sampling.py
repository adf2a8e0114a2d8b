"""A fast loop's inner calls are sampled, and all that must be exact stays so."""

from otel_tune.hooks.sampling import FIRST_TURNS

STEPS = 2 * FIRST_TURNS
SCRIPT = f"""
    import ray
    from ray import tune
    from ray.tune.logger import JsonLoggerCallback
    from otel_tune.hooks import driver_clock, sampling

    sampling.FAST, driver_clock.PAUSE = 0.0, 1e9  # However busy the machine is.
    original = vars(JsonLoggerCallback.__base__)["on_trial_result"]

    class Mine(tune.Callback):
        def on_trial_result(self, **_):
            pass

    def train(config):
        for _ in range({STEPS}):
            tune.report({{"loss": 0.5}})

    ray.init(num_cpus=1, include_dashboard=False)
    tune.run(train, callbacks=[Mine()], verbose=0)
    assert vars(JsonLoggerCallback.__base__)["on_trial_result"] is original
"""


TRACKERS = """
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.logger import CSVLoggerCallback
    from otel_tune.hooks.plugins import _is_tunes_own

    assert _is_tunes_own(CSVLoggerCallback())
    legacy = CSVLoggerCallback()
    legacy.logger_classes = [object]  # As LegacyLoggerCallback, which the newest Ray lacks.
    assert not _is_tunes_own(legacy)
    assert not _is_tunes_own(object.__new__(MLflowLoggerCallback))  # Needs no MLflow.
"""


def test_a_tracker_that_ships_with_ray_is_not_sampled(workspace):
    assert workspace.run(TRACKERS).process.returncode == 0


def test_tunes_loggers_are_estimated_and_the_users_callback_is_counted(workspace):
    workspace.run(SCRIPT)
    report = workspace.report()
    culprits = {culprit["name"]: culprit for culprit in report["driver"]["culprits"]}
    mine, rays = culprits["Mine.on_trial_result"], culprits["JsonLoggerCallback.on_trial_result"]
    assert report["trials"][0]["iterations"] == STEPS
    assert (mine["calls"], mine["estimated"]) == (STEPS, False)
    assert rays["estimated"]
    assert STEPS / 2 < rays["calls"] < STEPS * 2
    assert " (estimated)" in workspace.cli("report").stdout
