"""The value of every gauge and counter at one moment. No series depends on a trial."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence

from otel_tune.diagnosis.finding import Finding
from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.profile_gauges import ProfileGauges
from otel_tune.telemetry.records import Attributes, Points
from otel_tune.telemetry.search_gauges import SearchGauges
from otel_tune.telemetry.spans.builder import common_attributes
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import TRIAL_STANDSTILLS, Timeline

MAX_RESOURCES = 16
# Depth is waiting time per second (Little's law), over about this many seconds.
BACKLOG_WINDOW = 10.0


class Gauges:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._common = common_attributes(timeline.start)
        self._profile = ProfileGauges(timeline)
        self._search = SearchGauges(timeline)
        self._waits = deque([(timeline.start.at, 0.0)])
        # A series that is merely left out would keep its last value for a while.
        self._kinds_seen: set[tuple[e.Kind, e.Severity, bool]] = set()

    def read(self, findings: Sequence[Finding], merged: int, dropped: Mapping[str, int]) -> Points:
        timeline = self._timeline
        points: dict[r.Metric, list[tuple[float, Attributes]]] = {}

        def put(metric: r.Metric, value: float, *labels: str) -> None:
            attributes = self._common | dict(zip(metric.attributes, labels, strict=True))
            points.setdefault(metric, []).append((value, attributes))

        running = timeline.status is e.RunStatus.RUNNING
        put(r.RUNNING, int(running))
        put(r.ELAPSED, timeline.now)
        put(r.HEARTBEAT, timeline.start.started_unix + timeline.now + timeline.wall_clock_ahead)
        put(r.SUSPENDED, timeline.suspended_seconds)
        for status in e.Status:
            put(r.TRIALS, timeline.statuses[status], status.value)
        phases = [trial.current(timeline.now) for trial in timeline.live.values()]
        counts = Counter(phase for phase, _ in phases)
        for phase in Phase:
            put(r.TRIALS_IN_PHASE, counts[phase], phase.value)
        stalls = (f for f in findings if running and f.kind in TRIAL_STANDSTILLS and not f.is_past)
        put(r.STALLED, len({trial for finding in stalls for trial in finding.trials}))
        put(r.OLDEST_STEP, max((age for p, age in phases if p is Phase.TRAINING), default=0.0))
        pending = (t.status_since for t in timeline.live.values() if t.status is e.Status.PENDING)
        put(r.OLDEST_PENDING, timeline.now - min(pending, default=timeline.now))

        for culprit in timeline.driver.culprits.values():
            put(r.DRIVER_BUSY, culprit.seconds, culprit.name, culprit.work.value)
        put(r.DRIVER_IDLE, timeline.driver.waited)
        put(r.BACKLOG_DEPTH, self._backlog_depth() if running else 0.0)
        for sample in timeline.driver_samples.samples[-1:]:
            put(r.DRIVER_THREADS, sum(sample.stats.threads.values()))
            put(r.DRIVER_FILES, sample.stats.open_files)
            put(r.DRIVER_MEMORY, sample.stats.memory)

        trees = timeline.trees
        at_work = [m.process for m in trees.active.values() if m.process.trial is not None]
        for role, cpu_seconds in trees.cpu_seconds.items():
            used = [process.usage for process in at_work if running and process.role is role]
            put(r.PROCESSES, len(used), role.value)
            put(r.PROCESSES_CPU, cpu_seconds, role.value)
            put(r.PROCESSES_MEMORY, sum(each.memory for each in used), role.value)
            put(r.PROCESSES_GPU, sum(each.gpu_busy or 0.0 for each in used), role.value)
            put(r.PROCESSES_GPU_MEMORY, sum(each.gpu_memory or 0 for each in used), role.value)
        put(r.STRAY_ACTORS, sum(trees.strays.values()))
        for metric, value, labels in (*self._profile.read(), *self._search.read(findings)):
            put(metric, value, *labels)

        reserved = placement.total([timeline.reserved(), timeline.nested_held()])
        usage = timeline.cluster.usage
        training = placement.total(
            bundle
            for trial, (phase, _) in zip(timeline.live.values(), phases, strict=True)
            if phase is Phase.TRAINING
            for bundle in (*trial.request.bundles, trial.nested_held)
        )
        for name in _series_names(timeline.cluster.total):
            put(r.TOTAL, timeline.cluster.total[name], name)
            put(r.RESERVED, reserved.get(name, 0.0), name)
            put(r.TRAINING, training.get(name, 0.0), name)
            if usage and running:
                put(r.FREE, usage.free.get(name, 0.0), name)
        put(r.CHECKPOINT_IO, timeline.totals.checkpoint_bytes[Phase.SAVING], "save")
        put(r.CHECKPOINT_IO, timeline.totals.checkpoint_bytes[Phase.RESTORING], "restore")
        put(r.PAUSED_BYTES, timeline.paused_bytes)

        held = Counter((f.kind, f.severity, f.is_past) for f in findings)
        self._kinds_seen.update(held)
        for kind, severity, is_past in self._kinds_seen:
            state = "past" if is_past else "open"
            put(r.FINDINGS, held[kind, severity, is_past], kind.value, severity.value, state)
        for kind in {kind for kind, _, _ in self._kinds_seen}:
            put(r.LOST_TIME, sum(f.lost_seconds for f in findings if f.kind is kind), kind.value)
        lost = placement.total(finding.lost_resource_seconds for finding in findings)
        for name in _series_names(timeline.cluster.total):
            put(r.LOST_RESOURCES, lost.get(name, 0.0), name)
        for action in e.Action:
            put(r.ACTIONS, timeline.actions.counts[action], action.value)

        put(r.OWN_CPU, timeline.own_cost.cpu_seconds)
        put(r.OWN_MERGES, merged)
        for signal, count in {**dropped, "journal": timeline.own_cost.dropped_events}.items():
            put(r.OWN_DROPS, count, signal)
        return points

    def _backlog_depth(self) -> float:
        timeline, waits = self._timeline, self._waits
        waited = timeline.seconds()[Phase.WAITING]
        waits.append((timeline.now, waited))
        while len(waits) > 2 and timeline.now - waits[1][0] >= BACKLOG_WINDOW:
            waits.popleft()
        then, waited_then = waits[0]
        if timeline.now <= then:
            return 0.0
        return max(0.0, waited - waited_then) / (timeline.now - then)


def _series_names(resources: e.Resources) -> list[str]:
    """Without the resource that Ray makes for each node."""
    return sorted(name for name in resources if not name.startswith("node:"))[:MAX_RESOURCES]
