"""One run's stalled and failed trials."""

from grafana_foundation_sdk.models import dashboard as m

from dashboards import measures, traceql
from dashboards import promql as q
from dashboards.board import Page, board
from dashboards.panels import graph, number
from dashboards.tables import span_table
from otel_tune.model.events import Action, Status
from otel_tune.telemetry import registry as r


def build() -> m.Dashboard:
    step, pending = (q.while_running(q.current(age)) for age in (r.OLDEST_STEP, r.OLDEST_PENDING))
    errors = {r.TRIAL_STATUS: Status.ERROR}
    kills = {r.ACTION_KIND: f"{Action.KILL}|{Action.KILL_BY_HAND}"}
    numbers = [
        number("Stalled now", "Trials that stand still.", "none", measures.STALLED, bad_from=1),
        number("Oldest open step", "The age of the step that began longest ago.", "s", step),
        number(
            "Failed",
            "Trials that ended in an error.",
            "none",
            q.latest(r.TRIALS, errors),
            bad_from=1,
        ),
        number(
            "Ended by otel-tune",
            "Kills, under OTEL_TUNE_ON_STALL=kill or by hand.",
            "none",
            q.by("sum", q.latest(r.ACTIONS, kills)),
        ),
    ]
    actions = span_table(
        "Actions", "Trials that otel-tune ended or gave up on, and why.", traceql.ACTIONS
    )
    ages = graph(
        "Oldest open step, and longest pending trial",
        "A healthy run draws a sawtooth. A straight climb is a step that does not end, or a "
        "trial that does not start.",
        "s",
        {"step": step, "pending": pending},
    )
    counts = graph(
        "Stalled and failed trials",
        "Trials that stood still at each moment, and all that had failed by then.",
        "none",
        {"stalled": measures.STALLED, "failed": q.current(r.TRIALS, errors)},
    )
    return board(
        Page.STALLS,
        "One run's stalled trials, with their stacks, and its failures.",
        [
            (3, numbers),
            (9, [measures.stalled_trials()]),
            (8, [ages, counts]),
            (8, [measures.failed_trials()]),
            (8, [actions]),
        ],
    )
