"""Our instruments on an SDK meter."""

import inspect
import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from opentelemetry.metrics import CallbackOptions, Observation

from otel_tune.model.ids import Root
from otel_tune.model.version import __version__
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import Attributes, Points
from otel_tune.telemetry.sdk.spans import context_of

# A user's reader, which collects once a minute, must still see a run's last values.
LINGER = 130.0


class Instruments:
    """One set for each provider, since the SDK can't unregister callbacks when a run ends."""

    def __init__(self, provider: Any) -> None:
        self._runs: dict[str, tuple[Points, float]] = {}
        meter = provider.get_meter(r.SCOPE, __version__)
        for metric in r.METRICS:
            described = {"unit": metric.unit, "description": metric.meaning.replace("`", "")}
            callbacks = [partial(self._observe, metric)]
            if metric.instrument is r.Instrument.GAUGE:
                meter.create_observable_gauge(metric.name, callbacks, **described)
            elif metric.instrument is r.Instrument.COUNTER:
                meter.create_observable_counter(metric.name, callbacks, **described)
            else:
                advice = "explicit_bucket_boundaries_advisory"
                buckets = {advice: r.BUCKETS} if _takes(meter.create_histogram, advice) else {}
                self._histogram = meter.create_histogram(metric.name, **described, **buckets)
        self._has_exemplars = _takes(self._histogram.record, "context")

    def show(self, run_id: str, points: Points) -> None:
        now = time.monotonic()
        current = {run: shown for run, shown in self._runs.items() if now - shown[1] < LINGER}
        self._runs = current | {run_id: (points, now)}

    def record(self, seconds: float, attributes: Attributes, span: Root | None = None) -> None:
        if span and self._has_exemplars:
            self._histogram.record(seconds, attributes, context_of(*span))
        else:
            self._histogram.record(seconds, attributes)

    def _observe(self, metric: r.Metric, options: CallbackOptions) -> Iterator[Observation]:
        for points, shown_at in list(self._runs.values()):
            if time.monotonic() - shown_at < LINGER:
                for value, attributes in points.get(metric, ()):
                    yield Observation(value, attributes)


_by_provider: "weakref.WeakKeyDictionary[Any, Instruments]" = weakref.WeakKeyDictionary()


def instruments_of(provider: Any) -> Instruments:
    if provider not in _by_provider:
        _by_provider[provider] = Instruments(provider)
    return _by_provider[provider]


def _takes(function: Callable[..., Any], parameter: str) -> bool:
    """Older SDKs have neither exemplars nor bucket advice."""
    return parameter in inspect.signature(function).parameters
