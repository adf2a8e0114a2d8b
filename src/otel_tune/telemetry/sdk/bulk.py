"""Count merged steps into the histogram of phases in bulk.

The SDK takes 10 to 20 µs for each value.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from operator import add
from typing import Any

from otel_tune.telemetry import registry as r


class _Counts:
    def __init__(self) -> None:
        self.by_bucket = [0] * (len(r.BUCKETS) + 1)
        self.total, self.least, self.most = 0.0, math.inf, -math.inf

    def add(self, values: Sequence[float]) -> None:
        ordered = sorted(values)
        edges = [0, *(bisect_right(ordered, bound) for bound in r.BUCKETS), len(ordered)]
        for bucket, (before, after) in enumerate(pairwise(edges)):
            self.by_bucket[bucket] += after - before
        self.total += sum(ordered)
        self.least, self.most = min(self.least, ordered[0]), max(self.most, ordered[-1])


class BulkCounts:
    """For a reader of our own. The SDK must have had a value of the phase, or it has no point."""

    def __init__(self, *, is_delta: bool) -> None:
        self._is_delta = is_delta
        self._by_phase: dict[str, _Counts] = {}

    def add(self, phase: str, values: Sequence[float]) -> None:
        if values:
            self._by_phase.setdefault(phase, _Counts()).add(values)

    def add_to(self, data: Any) -> None:
        """To the `MetricsData` that the reader has just collected."""
        for resource in data.resource_metrics:
            for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                if metric.name == r.PHASE_DURATION.name:
                    metric.data.data_points[:] = map(self._with_ours, metric.data.data_points)
        if self._is_delta:
            self._by_phase.clear()

    def _with_ours(self, point: Any) -> Any:
        if (ours := self._by_phase.get(point.attributes[r.TRIAL_PHASE])) is None:
            return point
        return replace(
            point,
            count=point.count + sum(ours.by_bucket),
            sum=point.sum + ours.total,
            bucket_counts=tuple(map(add, point.bucket_counts, ours.by_bucket)),
            min=min(point.min, ours.least),
            max=max(point.max, ours.most),
        )
