"""The Python interface, `opentelemetry-instrument`, and trainables with no Tuner."""

import sys
from pathlib import Path

from otel_tune.journal.store import stored_runs
from tests.support.receiver import assert_whole_trees


def test_own_providers_get_the_telemetry_and_uninstrument_leaves_nothing(workspace):
    script = workspace.run(
        """
        import threading
        import otel_tune
        from opentelemetry import metrics, trace
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        spans, reader, tracers = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
        tracers.add_span_processor(SimpleSpanProcessor(spans))
        meters, own_ids = MeterProvider([reader]), tracers.id_generator
        otel_tune.instrument()

        import ray
        from ray import tune
        from ray.experimental.internal_kv import _internal_kv_list
        from ray.tune.execution.tune_controller import TuneController

        otel_tune.instrument(tracer_provider=tracers, meter_provider=meters)

        class SwitchOff(tune.Callback):
            def on_trial_result(self, iteration, trials, trial, result, **info):
                assert "__otel_tune__" not in result
                otel_tune.uninstrument()
                otel_tune.uninstrument()

        def train(config):
            for _ in range(3):
                tune.report({"loss": 0})

        ray.init(num_cpus=1, include_dashboard=False)
        tune.run(train, name="traced", callbacks=[SwitchOff()], verbose=0)
        names = [span.name for span in spans.get_finished_spans()]
        assert (names.count("tune.trial"), names.count("tune.experiment")) == (1, 1), names
        assert "ray.tune.trials" in reader.get_metrics_data().to_json()

        assert tracers.id_generator is own_ids
        assert type(trace.get_tracer_provider()).__name__ == "ProxyTracerProvider"
        assert "Proxy" in type(metrics.get_meter_provider()).__name__
        assert type(vars(TuneController)["step"]).__name__ == "function"
        assert not [t.name for t in threading.enumerate() if t.name.startswith("otel-tune")]
        assert not _internal_kv_list(b"", namespace=b"otel_tune")
        tune.run(train, name="untraced", verbose=0)
        """,
        OTEL_TUNE=None,
    )
    assert [run.start.plan.name for run in stored_runs(workspace.runs)] == ["traced"], script.output


STANDALONE = """
    import time
    from ray import tune

    class Agent(tune.Trainable):
        def setup(self, config):
            time.sleep(0.5 * (config["gamma"] == 0.9))

        def step(self):
            if self.config["gamma"] > 1:
                raise ValueError("diverged")
            return {"reward": 1}

        def save_checkpoint(self, folder):
            return {"weights": bytes(1000)}

        def load_checkpoint(self, state):
            pass

    for gamma in (0.9, 1.1):
        agent = Agent(config={"gamma": gamma})
        try:
            assert "__otel_tune__" not in agent.train()
            agent.restore(agent.save())
            agent.train()
        except ValueError:
            pass
        agent.stop()
    began = time.monotonic()
    forgotten = Agent({"gamma": 0.5})
    open("took", "w").write(str(time.monotonic() - began))
    forgotten.train()
"""


def test_trainables_with_no_tuner_are_trials_of_one_run(workspace, receiver):
    workspace.run(STANDALONE, **receiver.variables())
    report = workspace.report()
    assert report["experiment"]["status"] == "finished"
    assert [(t["config"]["gamma"], t["status"], t["iterations"]) for t in report["trials"]] == [
        (0.9, "TERMINATED", 2),
        (1.1, "ERROR", 0),
        (0.5, "TERMINATED", 1),
    ]
    first, _, last = (trial["seconds"] for trial in report["trials"])
    assert first["setup"] >= 0.5
    assert last["setup"] <= float((workspace.folder / "took").read_text())
    assert_whole_trees(receiver.spans())
    (save,) = receiver.spans("tune.trial.saving")
    assert save.attributes["ray.tune.checkpoint.size"] > 1000
    assert len(receiver.spans("tune.trial.restoring")) == 1


def test_a_trainable_that_is_only_built_is_no_run_unless_its_setup_is_in_trouble(workspace):
    source = """
        import threading
        from ray import tune

        class Agent(tune.Trainable):
            def setup(self, config):
                threading.Event().wait(TIMEOUT)

        Agent().stop()
    """
    workspace.run(source.replace("TIMEOUT", "0"))
    assert stored_runs(workspace.runs) == []
    hangs = source.replace("TIMEOUT", "None")
    workspace.start(hangs, OTEL_TUNE_STALL_AFTER="2").wait_for_output("trial_stalled")


def test_opentelemetry_instrument_finds_the_instrumentor(workspace, receiver):
    launcher = (str(Path(sys.executable).with_name("opentelemetry-instrument")), sys.executable)
    workspace.run(STANDALONE, launcher=launcher, OTEL_TUNE=None, **receiver.variables())
    assert len(receiver.spans("tune.trial")) == 3


def test_a_bad_setting_gets_one_line_and_the_run_goes_on(workspace):
    script = workspace.run(
        """
        import ray
        from ray import tune
        ray.init(num_cpus=1, include_dashboard=False)
        for _ in range(2):
            tune.run(lambda config: {"loss": 0}, verbose=0)
        """,
        OTEL_TUNE="Yes",
        OTEL_TUNE_STALL_AFTER="soon",
    )
    assert [line for line in script.output.splitlines() if "STALL_AFTER" in line] == [
        "otel-tune: OTEL_TUNE_STALL_AFTER='soon' is not a number of at least 1; using 30"
    ]
    assert workspace.report()["trials"][0]["status"] == "TERMINATED"


def test_the_standard_local_endpoint_is_used_only_if_it_answers(workspace):
    """In a network namespace of its own, where nobody else can be listening."""
    source = f"""
        import socket, sys, fcntl, struct
        fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 1))  # Bring lo up.
        sys.path.append({str(Path(__file__).parents[2])!r})
        from tests.support.receiver import Receiver
        import otel_tune
        from ray import tune

        class Agent(tune.Trainable):
            def step(self):
                return {{}}

        def run():
            otel_tune.instrument()
            Agent().train()
            otel_tune.uninstrument()

        run()
        assert "opentelemetry.sdk.trace" not in sys.modules
        with Receiver(port=4318) as receiver:
            run()
            assert len(receiver.spans("tune.trial")) == 1
    """
    unset = {f"OTEL_{name}_EXPORTER": None for name in ("TRACES", "METRICS", "LOGS")}
    launcher = ("unshare", "--net", "--map-root-user", sys.executable)
    script = workspace.run(source, launcher=launcher, OTEL_TUNE=None, OTEL_TUNE_QUIET="1", **unset)
    assert script.output == ""
