"""One run's way through the SDK: the user's providers where given, and else our own.

Ours are never made global, start no thread, and send only when `flush` is called.
"""

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.metrics import Histogram, MeterProvider, ObservableCounter
from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    ConsoleMetricExporter,
    InMemoryMetricReader,
)
from opentelemetry.sdk.metrics.view import ExplicitBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from otel_tune.model.events import RunStarted
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.export.destinations import Destination
from otel_tune.telemetry.export.endpoint import first_set
from otel_tune.telemetry.records import (
    Attributes,
    Measurement,
    Measurements,
    Points,
    Record,
    SpanRecord,
)
from otel_tune.telemetry.sdk import compat
from otel_tune.telemetry.sdk import logs as sdk_logs
from otel_tune.telemetry.sdk.bulk import BulkCounts
from otel_tune.telemetry.sdk.metrics import instruments_of
from otel_tune.telemetry.sdk.spans import Collect, SpanWriter
from otel_tune.telemetry.spans.builder import common_attributes
from otel_tune.util.guard import warn_once
from otel_tune.util.redaction import clean_text

# It brings protobuf, which a user's own provider does not need.
if TYPE_CHECKING:
    from otel_tune.telemetry.export.send_queue import SendQueue

# A user's BatchSpanProcessor drops what passes 2,048 in its queue.
FLUSH_USERS_EVERY = 1000
# Which of our instruments report deltas, under each preference that the specification names.
_DELTAS: dict[str, tuple[type, ...]] = {
    "cumulative": (),
    "delta": (Histogram, ObservableCounter),
    "lowmemory": (Histogram,),
}


class Pipeline:
    def __init__(
        self,
        start: RunStarted,
        destinations: Mapping[str, Destination],
        queues: "Mapping[str, SendQueue]",
    ) -> None:
        self._queues = queues
        self._start = start
        self._origin = round(start.started_unix * 1e6)
        self._common = common_attributes(start)
        self._destinations = destinations
        self._resource = resource_of(start)
        self._reader: InMemoryMetricReader | None = None
        self._bulk: BulkCounts | None = None
        self._unflushed = 0
        self._spans = self._instruments = self._logs = None
        if (traces := destinations.get("traces")) and compat.SPANS.is_available:
            self._spans = SpanWriter(traces.provider or self._own_tracers(traces), self._nanos)
        if metrics := destinations.get("metrics"):
            self._meters = metrics.provider or self._own_meters()
            self._instruments = instruments_of(self._meters)
        can_log = (compat.OTLP_LOGS if "logs" in queues else compat.LOGS).is_available
        if (logs := destinations.get("logs")) and can_log:
            self._logs = sdk_logs.LogWriter(logs.provider or self._own_loggers(logs), self._nanos)

    def is_sampled(self, trace_id: int) -> bool:
        return self._spans is not None and self._spans.is_sampled(trace_id)

    def write(self, record: Record) -> None:
        if isinstance(record, Measurement):
            if self._instruments:
                span = record.root._replace(span_id=record.span_id)
                sent = self.is_sampled(span.trace_id)
                attributes = self._common | {r.TRIAL_PHASE: record.phase}
                self._instruments.record(record.seconds, attributes, span if sent else None)
        elif isinstance(record, Measurements):
            if self._instruments:
                attributes = self._common | {r.TRIAL_PHASE: record.phase}
                by_one = record.seconds[:1] if self._bulk else record.seconds
                for seconds in by_one:
                    self._instruments.record(seconds, attributes)
                if self._bulk:
                    self._bulk.add(record.phase, record.seconds[1:])
        elif isinstance(record, SpanRecord):
            if self._spans:
                self._spans.write(record)
                self._unflushed += 1
                if self._unflushed >= FLUSH_USERS_EVERY:
                    self.flush_users("traces")
        elif self._logs:
            self._logs.write(record)

    def show(self, points: Points) -> None:
        if self._instruments:
            self._instruments.show(self._start.run_id, points)

    def flush(self, signal: str) -> bool:
        """Send what our own provider for a signal holds. False if some of it has to wait."""
        queue = self._queues.get(signal)
        if queue and not queue.send():
            return False
        # Collect only once the queue is empty. The SDK aggregates meanwhile, so no delta is lost.
        if signal == "metrics" and self._reader and (data := self._reader.get_metrics_data()):
            if self._bulk:
                self._bulk.add_to(data)
            if self._destinations[signal].console:
                ConsoleMetricExporter().export(data)
            if queue:
                queue.add_metrics(data)
                return queue.send()
        return True

    def flush_users(self, signal: str) -> None:
        if signal == "traces":
            self._unflushed = 0
        provider = self._destinations[signal].provider
        if hasattr(provider, "force_flush"):
            provider.force_flush()

    def _nanos(self, at: float) -> int:
        return (self._origin + math.floor(at * 1e6 + 0.5)) * 1000

    def _own_tracers(self, destination: Destination) -> TracerProvider:
        provider = TracerProvider(resource=self._resource, shutdown_on_exit=False)
        if queue := self._queues.get("traces"):
            provider.add_span_processor(Collect(queue.add))
        if destination.console:
            provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
        return provider

    def _own_meters(self) -> MeterProvider:
        deltas = _temporality() if "metrics" in self._queues else {}
        self._reader = InMemoryMetricReader(deltas)
        self._bulk = BulkCounts(is_delta=Histogram in deltas)
        # Fixed buckets also keep exemplars off the global `random`.
        buckets = ExplicitBucketHistogramAggregation(r.BUCKETS)
        return MeterProvider(
            [self._reader],
            self._resource,
            shutdown_on_exit=False,
            views=[View(instrument_name=r.PHASE_DURATION.name, aggregation=buckets)],
        )

    def _own_loggers(self, destination: Destination) -> Any:
        queue = self._queues.get("logs")
        add = queue.add if queue else None
        return sdk_logs.make_provider(self._resource, add, console=destination.console)


def _temporality() -> dict[type, AggregationTemporality]:
    name, value = first_set(os.environ, "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE")
    if value and value.lower() not in _DELTAS:
        choices = ", ".join(_DELTAS)
        warn_once(f"{name}={clean_text(value)!r} is not one of {choices}; using cumulative")
    return dict.fromkeys(_DELTAS.get(value.lower(), ()), AggregationTemporality.DELTA)


def resource_of(start: RunStarted) -> Resource:
    ours: Attributes = {
        # Without it, Jaeger warns of clock skew between spans of one machine.
        "host.name": start.driver.host,
        "process.pid": start.driver.pid,
    }
    resource = Resource(ours).merge(Resource.create())
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": r.DEFAULT_SERVICE}))
    return resource
