"""Follow the autoscaler's reports: whether there is one, and whether it is adding nodes."""

import contextlib

from otel_tune.model import events as e
from otel_tune.ray_compat.cluster import AutoscalerReport, ClusterState, read_autoscaler_v1
from otel_tune.ray_compat.gcs import Gcs

# Seconds for a first report. Until then we assume autoscaling, which raises fewer findings.
REPORTS_WITHIN = 12.0
# Autoscaler v1 writes its status this often, and on a large cluster the status is large.
V1_ROUND = 5.0
V1_UNKNOWN_EVERY = 60.0


class AutoscalerReader:
    def __init__(self) -> None:
        self.autoscaling = True
        self.activity: e.Autoscaler | None = None
        """None unless the cluster is autoscaling and has work that is not placed."""
        self._v1: AutoscalerReport | None = None
        self._v1_read_at = 0.0
        self._v1_is_readable = True

    def read(self, gcs: Gcs, state: ClusterState, now: float) -> None:
        if state.autoscaler_v2 is None and self._v1_is_due(state, now):
            self._v1_read_at, self._v1_is_readable = now, False
            # This leans on more of Ray's internals, and the cluster's state is of use without it.
            with contextlib.suppress(Exception):
                self._v1, self._v1_is_readable = read_autoscaler_v1(gcs), True
        report = state.autoscaler_v2 or self._v1
        if report and report.manages_nodes is not None:
            self.autoscaling = report.manages_nodes
        else:
            self.autoscaling = state.has_node_types or (report is None and now < REPORTS_WITHIN)
        if not (
            self.autoscaling and state.demand and (state.autoscaler_v2 or self._v1_is_readable)
        ):
            self.activity = None
            return
        launching, infeasible, _ = report or AutoscalerReport(launching=False)
        before = self.activity
        since = before.since if before and before.launching == launching else now
        self.activity = e.Autoscaler(launching, since, infeasible)

    def _v1_is_due(self, state: ClusterState, now: float) -> bool:
        age = now - self._v1_read_at
        if self._v1 is None and (now < REPORTS_WITHIN or age >= V1_UNKNOWN_EVERY):
            return True
        return self.autoscaling and bool(state.demand) and age >= V1_ROUND
