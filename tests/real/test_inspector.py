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
        def wait_until_counted(self):
            # The autoscaler's view, which the inspector reads, is up to a second behind.
            from ray.autoscaler.v2.sdk import get_cluster_resource_state
            from ray.experimental.internal_kv import internal_kv_get_gcs_client

            while True:
                nodes = get_cluster_resource_state(internal_kv_get_gcs_client()).node_states
                if any(node.available_resources["CPU"] == 1 for node in nodes):
                    return
                time.sleep(0.05)

    class Model(tune.Trainable):
        def step(self):
            if self.iteration == 2:
                threading.Event().wait()
            return {}

    ray.init(num_cpus=2, object_store_memory=100_000_000, include_dashboard=False)
    cache = Cache.remote()
    ray.get(cache.wait_until_counted.remote())
    # Over half of the store, and under the 80% at which Ray would spill it and so empty the store.
    kept = ray.put(bytes(65_000_000))
    settings = tune.TuneConfig(num_samples=2)
    tune.Tuner(Model, tune_config=settings, run_config=tune.RunConfig(verbose=0)).fit()
"""


def test_it_imports_nothing_on_its_own_thread(workspace):
    script = workspace.start(SCRIPT, OTEL_TUNE_STALL_AFTER="2", TUNE_GLOBAL_CHECKPOINT_S="900")
    script.wait_for_output(" trial_stalled")
    recording = Recording(find_journal(workspace.runs, None))

    def is_inspected():
        holding = recording.catch_up().holding.values()
        return any(trial.evidence and trial.evidence.inspection for trial in holding)

    wait_until(is_inspected, "an inspection")
    wait_until(lambda: recording.catch_up().cluster.holders, "the holders")
    wait_until(lambda: recording.catch_up().cluster.last_spill, "the object store")
    plan = recording.catch_up().plan
    assert "IMPORTED" not in script.output, script.output
    # A Tuner checkpoints a class at its end, and Tune then refuses to buffer.
    assert (plan.allows_buffering, plan.snapshot_period, plan.is_rllib) == (False, 900, False)
