"""Two trials that only report, until killed. BUSY adds ASHA, a callback and checkpoints."""

import itertools
import os
import tempfile
import threading
from pathlib import Path

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler


def name_our_threads():
    ours = [each.native_id for each in threading.enumerate() if each.name.startswith("otel-tune")]
    hidden = Path("/proc/self/task").glob("*/comm")
    ours += [int(name.parent.name) for name in hidden if name.read_text().startswith("otel-tune")]
    print("WARM", *set(ours))


def train(config):
    while True:
        tune.report({"loss": 0.5})


def train_and_save(config):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "weights").write_bytes(bytes(1000))
        for step in itertools.count(1):
            checkpoint = None if step % 10 else tune.Checkpoint.from_directory(folder)
            tune.report({"loss": 0.5}, checkpoint=checkpoint)


class KeepBest(tune.Callback):
    best = 1.0

    def on_trial_result(self, result, **_):
        self.best = min(self.best, result["loss"])


def trace_to_file():
    """As Ray's own example hook does, though not into a fixed folder."""
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    file = open(os.path.expanduser(f"~/spans-{os.getpid()}.txt"), "a")  # noqa: SIM115
    exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(None) + "\n")
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)


def overlook_freezes():
    """A freeze looks like a slow call in a slow loop, and either would suspend the sampling."""
    from otel_tune.hooks import driver_clock, sampling

    sampling.FAST, driver_clock.PAUSE = 0.0, 1e9


if __name__ == "__main__":
    if "OTEL_TUNE" in os.environ:
        overlook_freezes()
    hook = {"_tracing_startup_hook": "train:trace_to_file"} if "RAY_HOOK" in os.environ else {}
    ray.init(num_cpus=2, include_dashboard=False, **hook)
    # Until about then Tune's heap is growing, and its first full collection is still to come.
    threading.Timer(14, name_our_threads).start()
    options = {"num_samples": 2, "storage_path": os.path.abspath("results"), "verbose": 0}
    if "BUSY" in os.environ:
        tune.run(
            train_and_save,
            scheduler=ASHAScheduler(max_t=10**9),  # It stops neither of two trials that tie.
            metric="loss",
            mode="min",
            callbacks=[KeepBest()],
            checkpoint_config=tune.CheckpointConfig(num_to_keep=100),
            **options,
        )
    else:
        tune.run(train, **options)
