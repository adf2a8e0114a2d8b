"""Two trials that only report, until they are killed."""

import os
import threading

import ray
from ray import tune


def name_our_threads():
    ours = [each.native_id for each in threading.enumerate() if each.name.startswith("otel-tune")]
    print("WARM", *ours)


def train(config):
    while True:
        tune.report({"loss": 0.5})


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


if __name__ == "__main__":
    hook = {"_tracing_startup_hook": "train:trace_to_file"} if "RAY_HOOK" in os.environ else {}
    ray.init(num_cpus=2, include_dashboard=False, **hook)
    # Until about then Tune's heap is growing, and its first full collection is still to come.
    threading.Timer(14, name_our_threads).start()
    tune.run(train, num_samples=2, storage_path=os.path.abspath("results"), verbose=0)
