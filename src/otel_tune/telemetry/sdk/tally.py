"""Count many durations into a histogram at once. The SDK takes them one by one, at 10 µs each."""

import math
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from opentelemetry.sdk.metrics.export import AggregationTemporality, MetricsData

from otel_tune.telemetry import registry as r


@dataclass(slots=True)
class _Counts:
    buckets: list[int] = field(default_factory=lambda: [0] * (len(r.BUCKETS) + 1))
    total: float = 0.0
    least: float = math.inf
    most: float = -math.inf


class Tally:
    """What our reader has not been told. It is added to the points that the reader has."""

    def __init__(self) -> None:
        self._by_phase: defaultdict[str, _Counts] = defaultdict(_Counts)

    def add(self, phase: str, durations: list[float]) -> None:
        if not durations:
            return
        counts, ordered, below = self._by_phase[phase], sorted(durations), 0
        for bucket, bound in enumerate((*r.BUCKETS, math.inf)):
            within = bisect_right(ordered, bound, below)
            counts.buckets[bucket] += within - below
            below = within
        counts.total += math.fsum(ordered)
        counts.least, counts.most = min(counts.least, ordered[0]), max(counts.most, ordered[-1])

    def add_to(self, data: MetricsData) -> None:
        for resource in data.resource_metrics:
            for scope in resource.scope_metrics:
                for metric in scope.metrics:
                    if metric.name == r.PHASE_DURATION.name:
                        self._add_to_histogram(metric.data)

    def _add_to_histogram(self, histogram: Any) -> None:
        histogram.data_points[:] = map(self._added_to, histogram.data_points)
        if histogram.aggregation_temporality is AggregationTemporality.DELTA:
            self._by_phase.clear()

    def _added_to(self, point: Any) -> Any:
        counts = self._by_phase[point.attributes[r.TRIAL_PHASE]]
        return replace(
            point,
            count=point.count + sum(counts.buckets),
            sum=point.sum + counts.total,
            bucket_counts=tuple(map(sum, zip(point.bucket_counts, counts.buckets, strict=True))),
            min=min(point.min, counts.least),
            max=max(point.max, counts.most),
        )
