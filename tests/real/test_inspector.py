"""The inspector's thread, made to ask every one of its questions."""

from otel_tune.journal.store import find_journal
from otel_tune.report.recording import Recording
from tests.support.waiting import wait_until

SCRIPT = """
    import sys, threading, time
    import ray
    from ray import tune

    def tell(event, arguments):
        if event == "import" and threading.current_thread().name == "otel-tune-inspector":
            print("IMPORTED", arguments[0])

    sys.addaudithook(tell)

    @ray.remote(num_cpus=1)
    class Cache:
        def ready(self):
            pass

    class Model(tune.Trainable):
        def step(self):
            if self.iteration == 2:
                threading.Event().wait()
            return {}

    ray.init(num_cpus=2, object_store_memory=100_000_000, include_dashboard=False)
    cache = Cache.remote()
    ray.get(cache.ready.remote())
    while ray.available_resources()["CPU"] > 1:  # The GCS hears of it a moment later.
        time.sleep(0.05)
    kept = ray.put(bytes(80_000_000))
    settings = tune.TuneConfig(num_samples=2)
    tune.Tuner(Model, tune_config=settings, run_config=tune.RunConfig(verbose=0)).fit()
"""


def test_it_imports_nothing_on_its_own_thread(workspace):
    script = workspace.start(SCRIPT, OTEL_TUNE_STALL_AFTER="2", TUNE_GLOBAL_CHECKPOINT_S="900")
    script.wait_for_output(" trial_stalled")
    recording = Recording(find_journal(workspace.runs, None))

    def all_is_asked():
        timeline = recording.catch_up()
        inspected = any(
            trial.evidence and trial.evidence.inspection for trial in timeline.holding.values()
        )
        return inspected and timeline.cluster.holders and timeline.cluster.last_spill and timeline

    plan = wait_until(all_is_asked, "an inspection, the holders and the object store").plan
    assert "IMPORTED" not in script.output, script.output
    # A Tuner checkpoints a class at its end, and Tune then refuses to buffer.
    assert (plan.allows_buffering, plan.snapshot_period, plan.is_rllib) == (False, 900, False)
