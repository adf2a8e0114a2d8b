"""The processes that work for one run's trials: by role, and one by one."""

from grafana_foundation_sdk.builders import timeseries
from grafana_foundation_sdk.models import dashboard as m

from dashboards import promql as q
from dashboards import traceql
from dashboards.board import Page, board
from dashboards.panels import graph, legend
from dashboards.tables import MAX_PROCESSES_OF_A_TRIAL, span_table
from otel_tune.telemetry import registry as r

FILTER = f"Filter by trial to see one tree, of at most {MAX_PROCESSES_OF_A_TRIAL} processes."
NEEDS_NVML = "Zero where NVML does not tell of single processes."


def build() -> m.Dashboard:
    counts = _by_role(
        "Processes by role",
        "Those that work for a trial. A pooled worker counts while it runs a trial's task.",
        "none",
        q.current(r.PROCESSES),
    )
    cpu = _by_role(
        "CPU by role",
        "The cores that they really use, whatever they have reserved.",
        "short",
        q.by("max", q.rate(r.PROCESSES_CPU), r.PROCESS_ROLE),
    )
    memory = _by_role(
        "Memory by role",
        "Resident memory, less what is shared.",
        "decbytes",
        q.current(r.PROCESSES_MEMORY),
    )
    gpu = _by_role(
        "GPU by role",
        f"The GPUs that they keep busy. {NEEDS_NVML}",
        "short",
        q.current(r.PROCESSES_GPU),
    )
    gpu_memory = _by_role(
        "GPU memory by role",
        f"Their memory on GPUs. {NEEDS_NVML}",
        "decbytes",
        q.current(r.PROCESSES_GPU_MEMORY),
    )
    strays = graph(
        "Stray actors",
        "The job's actors that work for no running trial. A level line is a shared actor, and a "
        "staircase is trials that leave actors behind.",
        "none",
        {"actors": q.current(r.STRAY_ACTORS)},
    )
    started = span_table(
        "All processes",
        f"Trials' actors and child processes as they began, live ones too. {FILTER}",
        traceql.STARTED_PROCESSES,
        per_trace=MAX_PROCESSES_OF_A_TRIAL,
    )
    ended = span_table(
        "Ended processes, with what they used",
        f"CPU time for the trial, and memory when last seen. {FILTER}",
        traceql.ENDED_PROCESSES,
        order="CPU time",
        per_trace=MAX_PROCESSES_OF_A_TRIAL,
    )
    return board(
        Page.PROCESSES,
        "The actors, ranks, env runners and child processes that work for one run's trials.",
        [
            (8, [counts, cpu, memory]),
            (8, [gpu, gpu_memory, strays]),
            (10, [started]),
            (10, [ended]),
        ],
    )


def _by_role(title: str, description: str, unit: str, expression: str) -> timeseries.Panel:
    panel = graph(title, description, unit, {legend(r.PROCESS_ROLE): expression}, stacked=True)
    return panel.no_value("No trial has had workers")
