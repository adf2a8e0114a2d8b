"""Make Ray send the probe's code along with whatever refers to it."""

import ray.cloudpickle

from otel_tune import probe
from otel_tune.model import evidence
from otel_tune.util import import_hook


def ship_by_value() -> None:
    for module in (probe, evidence, import_hook):
        ray.cloudpickle.register_pickle_by_value(module)
