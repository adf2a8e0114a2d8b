"""What an experiment optimises, and how its scheduler judges trials."""

import sys
import traceback
from typing import Any

from otel_tune.model.events import EarlyStopping, Mode
from otel_tune.ray_compat import capabilities
from otel_tune.ray_compat.plugins import layers
from otel_tune.util.numbers import finite
from otel_tune.util.redaction import clean_text


def mode_of(scheduler: Any, search: Any) -> Mode | None:
    """A searcher with several objectives has a list of modes, and so none of ours."""
    given = [
        _mode_given_to_run(),
        *(getattr(layer, "_mode", None) for layer in (*layers(scheduler), *layers(search))),
    ]
    return next((Mode(m) for m in given if isinstance(m, str) and m in ("min", "max")), None)


def _mode_given_to_run() -> object:
    """The controller is told the metric but not the mode, which stays in its caller's frame."""
    names = vars(sys.modules["ray.tune.tune"])
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals is names and frame.f_code.co_name == "run":
            return frame.f_locals.get("mode")
    return None


def early_stopping_of(scheduler: Any) -> EarlyStopping | None:
    if not capabilities.EARLY_STOPPING.is_available:
        return None
    tunes = sys.modules["ray.tune.schedulers"]
    for layer in layers(scheduler):
        if isinstance(layer, tunes.AsyncHyperBandScheduler):
            rungs = (milestone for bracket in layer._brackets for milestone, _ in bracket._rungs)
            limits = min(rungs, default=None), layer._max_t
        elif isinstance(layer, tunes.HyperBandScheduler):
            limits = None, layer._max_t_attr
        elif isinstance(layer, tunes.MedianStoppingRule):
            limits = layer._grace_period, None
        else:
            continue
        if isinstance(layer._time_attr, str) and isinstance(layer.metric, str):
            keys = clean_text(layer._time_attr), clean_text(layer.metric)
            return EarlyStopping(*keys, *map(finite, limits))
    return None
