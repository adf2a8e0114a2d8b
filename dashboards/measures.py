"""The figures and panels that more than one dashboard shows."""

from collections.abc import Mapping

from grafana_foundation_sdk.builders import table, timeseries
from grafana_foundation_sdk.models import dashboard as m

from dashboards import promql as q
from dashboards import traceql
from dashboards.panels import graph, legend
from dashboards.tables import Column, metric_table, span_table
from otel_tune.telemetry import registry as r

ESTIMATES = " Above 50 results a second, the split among Tune's own calls is an estimate."
_LAST_RUNNING = q.by("min", f"last_over_time({q.select(r.RUNNING)}[$__range])")
STATE = f"({_LAST_RUNNING} == 0) or (2 * {q.IS_RUNNING}) or {_LAST_RUNNING}"
STATE_NAMES: list[m.ValueMapping] = [
    m.ValueMap(
        {
            "0": m.ValueMappingResult("ended", "text"),
            "1": m.ValueMappingResult("silent", "orange"),
            "2": m.ValueMappingResult("running", "green"),
        }
    )
]
STATE_MEANING = "Silent means that the driver stopped reporting without an ending."

STALLED = q.while_running(q.current(r.STALLED))
BACKLOG_DEPTH = q.while_running(q.current(r.BACKLOG_DEPTH))
GOODPUT = q.by("max", q.latest(r.GOODPUT))
REMAINING = q.while_running(f"({q.by('max', q.current(r.REMAINING))} >= 0)")
WARNINGS = q.by("sum", q.latest(r.FINDINGS, {r.FINDING_SEVERITY: "warning|critical"}))


def wasted_hours(resource: str) -> str:
    return f"{q.by('sum', q.latest(r.LOST_RESOURCES, {r.RESOURCE: resource}))} / 3600"


def findings(labels: Mapping[str, str], where: q.Where = None) -> table.Panel:
    held = q.by("group", f"{q.latest(r.FINDINGS, where)} > 0", r.FINDING_KIND, r.FINDING_SEVERITY)
    same_kind = f"on ({q.RUN}, {q.label(r.FINDING_KIND)}) group_left ()"
    return metric_table(
        "Findings",
        "Each kind of finding, and how much sooner the run would have ended without that kind.",
        {**labels, r.FINDING_KIND: "Kind", r.FINDING_SEVERITY: "Severity"},
        [Column("Time lost", "s", f"{held} * {same_kind} {q.latest(r.LOST_TIME)}")],
        order="Time lost",
    )


def durations(title: str, description: str, phases: str) -> timeseries.Panel:
    phase = legend(r.TRIAL_PHASE)
    return graph(
        title,
        f"{description} Each dot is an exemplar, and opens that trial's trace.",
        "s",
        {f"{phase} p95": q.quantile(0.95, phases), f"{phase} median": q.quantile(0.5, phases)},
        exemplars=True,
    )


def stalled_trials() -> table.Panel:
    return span_table(
        "Stalls, with their stacks",
        "Newest first, whether or not the trial has since moved on. A stall that lasts is "
        "repeated, at least every 10 minutes. If a worker holds the trial up, the stack is that "
        "worker's. Inspect a cell to read all of it.",
        traceql.STALLS,
    )


def failed_trials() -> table.Panel:
    return span_table(
        "Failed trials",
        "Trials that ended in an error. The trace has the traceback.",
        traceql.FAILED,
    )


def long_waits() -> table.Panel:
    return span_table(
        "Long waits for the driver",
        "A result was ready, and the trial held its resources until the driver got to it.",
        traceql.LONG_WAITS,
        order="Duration",
    )


def slow_saves() -> table.Panel:
    return span_table(
        "Slow saves", "Checkpoints that took long to write.", traceql.SLOW_SAVES, order="Duration"
    )
