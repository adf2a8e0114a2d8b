"""A live run's spans, logs and gauges, from its timeline to the export thread."""

import os
import time
from collections.abc import Sequence

from otel_tune.diagnosis.finding import Finding
from otel_tune.model.ids import trial_root
from otel_tune.probe.span_parent import Parent
from otel_tune.telemetry.export.destinations import Providers as Providers
from otel_tune.telemetry.export.destinations import choose_destinations
from otel_tune.telemetry.export.exporter import Exporter
from otel_tune.telemetry.gauges import Gauges
from otel_tune.telemetry.spans.builder import RecordBuilder
from otel_tune.timeline.views import Feed
from otel_tune.util.guard import warn_once


class LiveTelemetry:
    def __init__(self, feed: Feed, providers: Providers) -> None:
        timeline = feed.timeline
        destinations = choose_destinations(providers, os.environ, warn_once)
        self.exporter = Exporter(timeline.start, destinations)
        self._feed = feed
        self._has_metrics = "metrics" in destinations
        self._builder = RecordBuilder(timeline, self.exporter.accept)
        self._gauges = Gauges(timeline)

    def start(self) -> None:
        self.exporter.start()
        if self.exporter.active:
            self._feed.views.append(self._builder)

    def parent_of(self, trial_id: str) -> Parent | None:
        """For the spans that a trial's own code makes. None if ours go nowhere."""
        root = trial_root(self._feed.timeline.start.run_id, trial_id)
        sampled = self.exporter.samples(root)
        return None if sampled is None else Parent(*root, sampled)

    @property
    def wants_gauges(self) -> bool:
        return time.monotonic() >= self.exporter.points_due

    def publish_gauges(self, findings: Sequence[Finding]) -> None:
        if self.exporter.active and self._has_metrics:
            merged, dropped = self._builder.merged_spans, self.exporter.dropped()
            self.exporter.show(self._gauges.read(findings, merged, dropped))
