"""The landing page: every run, which trial is stuck and where, and what holds a driver up."""

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.models import dashboard as m

from dashboards import measures, traceql
from dashboards import promql as q
from dashboards.board import Page, board, everything, runs_where
from dashboards.panels import number
from dashboards.tables import Column, metric_table, span_table
from otel_tune.telemetry import registry as r

RUN = {r.EXPERIMENT_NAME: "Experiment", r.RUN_ID: "Run"}
WASTE = "Held or left idle for nothing, by the findings of the runs in this time range."


def build() -> m.Dashboard:
    stuck = everything(runs_where("stuck", f"({measures.STALLED}) > 0"))
    cpu, gpu = (f"sum({measures.wasted_hours(resource)})" for resource in ("CPU", "GPU"))
    numbers = [
        number("Runs going", "Drivers that are reporting now.", "none", f"count({q.IS_RUNNING})"),
        number(
            "Stalled trials",
            "Trials that stand still now.",
            "none",
            f"sum({measures.STALLED})",
            bad_from=1,
        ),
        number("Wasted CPU hours", WASTE, "short", cpu),
        number("Wasted GPU hours", WASTE, "short", gpu),
    ]
    return board(
        Page.FLEET,
        "Every Ray Tune run: what is stuck, what is backlogged, and what that has cost.",
        [
            (3, numbers),
            (7, [_stuck_trials(), _drivers()]),
            (8, [_runs()]),
            (9, [measures.findings(RUN)]),
        ],
        [stuck.hide(m.VariableHide.HIDE_VARIABLE)],
    )


def _stuck_trials() -> table.Panel:
    shown = (r.TRIAL_ID, r.FUNCTION, r.FINDING_SUMMARY)
    columns = {r.EXPERIMENT_NAME: "Experiment"} | {a: traceql.STALLS.columns[a] for a in shown}
    return span_table(
        "Which trial is stuck, and where?",
        "The stalls of each run in which a trial stands still now, newest first.",
        traceql.STALLS._replace(columns=columns, runs="stuck"),
    )


def _drivers() -> table.Panel:
    shares = q.by("sum", q.rate(r.DRIVER_BUSY, "1m"), r.CULPRIT)
    busiest = q.while_running(f"topk by ({q.RUN}) (1, {shares})")
    return metric_table(
        "Is the driver backlogged, and by what?",
        "For each run that is going: how many trials wait for its driver, and the call that "
        "took most of the driver's last minute." + measures.ESTIMATES,
        RUN | {r.CULPRIT: "Busiest in"},
        [
            Column("Share of its time", "percentunit", busiest, bad_from=0.5),
            Column("Trials waiting", "short", measures.BACKLOG_DEPTH, 1, leads_to=Page.BACKLOG),
        ],
        order="Trials waiting",
    )


def _runs() -> table.Panel:
    return metric_table(
        "Runs",
        f"Every run heard from in this time range. {measures.STATE_MEANING}",
        RUN,
        [
            Column("State", "none", measures.STATE, mappings=measures.STATE_NAMES),
            Column("Duration", "s", q.latest(r.ELAPSED)),
            Column("Time left", "s", measures.REMAINING),
            Column("Goodput", "percentunit", measures.GOODPUT, leads_to=Page.EXPERIMENT),
            Column("Trials", "none", q.by("sum", q.latest(r.TRIALS)), leads_to=Page.TRIALS),
            Column("Stalled now", "none", measures.STALLED, 1, leads_to=Page.STALLS),
            Column("Warnings", "none", measures.WARNINGS, 1, leads_to=Page.EXPERIMENT),
            Column("Wasted CPU hours", "short", measures.wasted_hours("CPU")),
            Column("Wasted GPU hours", "short", measures.wasted_hours("GPU")),
        ],
        order="State",
    )
