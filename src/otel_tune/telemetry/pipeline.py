"""One run's way through the SDK: the user's providers where given, and else our own.

Ours are never made global, start no thread, and send only when `flush` is called.
"""

import math
from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.metrics.view import ExplicitBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from otel_tune.events import RunStarted
from otel_tune.telemetry import registry as r
from otel_tune.telemetry import sdk_logs
from otel_tune.telemetry.builder import common_attributes
from otel_tune.telemetry.destinations import Destination
from otel_tune.telemetry.otlp import make_exporters
from otel_tune.telemetry.outbox import Outbox
from otel_tune.telemetry.records import (
    Attributes,
    Measurement,
    Measurements,
    Points,
    Record,
    SpanRecord,
)
from otel_tune.telemetry.sdk_metrics import instruments_of
from otel_tune.telemetry.sdk_spans import Collect, SpanWriter
from otel_tune.telemetry.tally import Tally

# A user's BatchSpanProcessor drops what passes 2,048 in its queue.
FLUSH_USERS_EVERY = 1000


class Pipeline:
    def __init__(
        self,
        start: RunStarted,
        destinations: dict[str, Destination],
        exporters: Callable[[str, Destination], list[Any]] = make_exporters,
    ) -> None:
        self._exporters = exporters
        self.outboxes: dict[str, Outbox] = {}
        self._start = start
        self._origin = round(start.started_unix * 1e6)
        self._common = common_attributes(start)
        self._destinations = destinations
        self._resource = resource_of(start)
        self._readers: list[tuple[InMemoryMetricReader, Tally, Any]] = []
        self._unflushed = 0
        self._spans = self._instruments = self._logs = None
        if traces := destinations.get("traces"):
            self._spans = SpanWriter(traces.provider or self._own_tracers(traces), self._nanos)
        if metrics := destinations.get("metrics"):
            self._meters = metrics.provider or self._own_meters(metrics)
            self._instruments = instruments_of(self._meters)
        if logs := destinations.get("logs"):
            self._logs = sdk_logs.LogWriter(logs.provider or self._own_loggers(logs), self._nanos)

    def write(self, record: Record) -> None:
        if isinstance(record, Measurement):
            if self._instruments:
                span = record.root._replace(span_id=record.span_id)
                sent = self._spans and self._spans.is_sampled(span.trace_id)
                attributes = self._common | {r.TRIAL_PHASE: record.phase}
                self._instruments.record(record.seconds, attributes, span if sent else None)
        elif isinstance(record, Measurements):
            self._measure_many(record)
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
        """Send what our own provider for a signal holds. False if an exporter failed."""
        if signal != "metrics":
            return signal not in self.outboxes or self.outboxes[signal].send()
        try:
            return all(
                exporter.export(tally.add_to(data)).name == "SUCCESS"
                for reader, tally, exporter in self._readers
                if (data := reader.get_metrics_data())
            )
        except OSError:
            return False

    def flush_users(self, signal: str) -> None:
        if signal == "traces":
            self._unflushed = 0
        provider = self._destinations[signal].provider
        if hasattr(provider, "force_flush"):
            provider.force_flush()

    def shutdown(self) -> None:
        for outbox in self.outboxes.values():
            outbox.shutdown()
        for _, _, exporter in self._readers:
            exporter.shutdown()

    def _measure_many(self, record: Measurements) -> None:
        if self._instruments is None:
            return
        # Our readers need only one, so as to have a point that the rest can be added to.
        one_by_one = record.seconds[:1] if self._readers else record.seconds
        attributes = self._common | {r.TRIAL_PHASE: record.phase}
        for seconds in one_by_one:
            self._instruments.record(seconds, attributes)
        for _, tally, _ in self._readers:
            tally.add(record.phase, record.seconds[1:])

    def _nanos(self, at: float) -> int:
        return (self._origin + math.floor(at * 1e6 + 0.5)) * 1000

    def _own_tracers(self, destination: Destination) -> TracerProvider:
        outbox = self.outboxes["traces"] = Outbox(self._exporters("traces", destination))
        provider = TracerProvider(resource=self._resource, shutdown_on_exit=False)
        provider.add_span_processor(Collect(outbox))
        return provider

    def _own_meters(self, destination: Destination) -> MeterProvider:
        self._readers = [
            (InMemoryMetricReader(exporter._preferred_temporality), Tally(), exporter)
            for exporter in self._exporters("metrics", destination)
        ]
        # Fixed buckets also keep exemplars off the global `random`.
        buckets = ExplicitBucketHistogramAggregation(r.BUCKETS)
        return MeterProvider(
            [reader for reader, _, _ in self._readers],
            self._resource,
            shutdown_on_exit=False,
            views=[View(instrument_name=r.PHASE_DURATION.name, aggregation=buckets)],
        )

    def _own_loggers(self, destination: Destination) -> Any:
        outbox = self.outboxes["logs"] = Outbox(self._exporters("logs", destination))
        return sdk_logs.make_provider(self._resource, outbox)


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
