"""One run: its findings, its trials, its resources and where the time goes."""

from grafana_foundation_sdk.builders import timeseries
from grafana_foundation_sdk.models import dashboard as m

from dashboards import measures, traceql
from dashboards import promql as q
from dashboards.board import Page, board
from dashboards.panels import bars, coloured, graph, legend, number
from dashboards.tables import span_table
from otel_tune.model.events import Status
from otel_tune.telemetry import registry as r
from otel_tune.timeline.phases import Phase


def build() -> m.Dashboard:
    spent = q.latest(r.PHASE_DURATION, part="_sum")
    numbers = [
        number("State", measures.STATE_MEANING, "none", measures.STATE).mappings(
            measures.STATE_NAMES
        ),
        number("Duration", "How long the run has lasted.", "s", q.latest(r.ELAPSED)),
        number(
            "Suspended",
            "How long the driver was stopped, as by Ctrl-Z. The duration leaves that out.",
            "s",
            q.latest(r.SUSPENDED),
        ),
        number("Trials", "Trials created so far.", "none", f"sum({q.latest(r.TRIALS)})"),
        number("Warnings", "Warning and critical findings.", "none", measures.WARNINGS, bad_from=1),
    ]
    outcome = [
        number(
            "Time left",
            "By the simulator, if the trials to come are like those so far.",
            "s",
            measures.REMAINING,
        ).no_value("not known"),
        number(
            "Goodput",
            "The share of the reserved resource time that did useful work.",
            "percentunit",
            measures.GOODPUT,
        ),
        number(
            "Best value",
            "Of the objective. As in Tune, each trial counts with its latest value.",
            "none",
            q.latest(r.BEST),
        ),
        number(
            "Diverged trials",
            "A metric has turned NaN or infinite for good.",
            "none",
            q.latest(r.DIVERGED_TRIALS),
            bad_from=1,
        ),
    ]
    best = graph(
        "Best value so far",
        "A long flat end is time that bought the search nothing.",
        "none",
        {"best": q.current(r.BEST)},
        from_zero=False,
    ).no_value("The run has no metric and mode")
    goodput = bars(
        "What the reserved resources went on",
        "Resource-seconds, which add up to all that trials held. Goodput is the useful part.",
        "s",
        legend(r.USE),
        q.latest(r.RESERVED_TIME),
    )
    finding_spans = span_table(
        "Warnings and advice",
        "Each warning as it was raised, with its advice. Inspect a cell to read all of it.",
        traceql.FINDINGS,
    )
    by_status = graph(
        "Trials by status",
        "Tune's own status for each trial.",
        "none",
        {legend(r.TRIAL_STATUS): q.current(r.TRIALS)},
        stacked=True,
    )
    by_phase = graph(
        "What live trials are doing",
        "Trials in each phase. All but queued and paused hold resources. The phase named training "
        "means in a step, whatever that step is doing.",
        "none",
        {legend(r.TRIAL_PHASE): q.current(r.TRIALS_IN_PHASE)},
        stacked=True,
    )
    totals = bars(
        "Where trial time goes",
        "Summed over all trials. A stretch counts once it has ended. The phase named training is "
        f"all the time in steps, which {Page.STEPS.value} splits up.",
        "s",
        legend(r.TRIAL_PHASE),
        spent,
    )
    starts = measures.durations(
        "Time to start a trial",
        "Starting is the worker process coming up, and setup is the trainable's own.",
        f"{Phase.STARTING}|{Phase.SETUP}",
    )
    return board(
        Page.EXPERIMENT,
        "One run: its findings, its trials, its resources, and where its time goes.",
        [
            (3, numbers),
            (3, outcome),
            (7, [measures.findings({}), finding_spans]),
            (8, [best, goodput]),
            (8, [coloured(by_status, Status), coloured(by_phase, Phase)]),
            (8, [_resource("CPU"), _resource("GPU")]),
            (8, [_ramp_up(), starts]),
            (8, [totals, measures.durations("Step time", "Finished steps.", Phase.TRAINING)]),
        ],
    )


def _resource(name: str) -> timeseries.Panel:
    def amount(metric: r.Metric) -> str:
        return q.current(metric, {r.RESOURCE: name})

    return graph(
        f"{name}: reserved against idle",
        f"Ray's logical {name}s, not utilisation. Reserved and idle is held by trials that are "
        "starting, saving or waiting. What other jobs hold is left out.",
        "short",
        {
            "reserved, in a step": amount(r.TRAINING),
            "reserved and idle": f"clamp_min({amount(r.RESERVED)} - {amount(r.TRAINING)}, 0)",
            "free in the cluster": amount(r.FREE),
        },
        stacked=True,
    ).no_value(f"The cluster has no {name}")


def _ramp_up() -> timeseries.Panel:
    def trials_in(*phases: Phase) -> str:
        return q.by("sum", q.current(r.TRIALS_IN_PHASE, {r.TRIAL_PHASE: "|".join(phases)}))

    return graph(
        "Ramp-up",
        "How quickly queued trials get to work. With resources free, a slow rise means that Tune "
        "stages too few at a time, or that they start slowly.",
        "none",
        {
            "queued": trials_in(Phase.QUEUED),
            "starting": trials_in(Phase.STARTING, Phase.SETUP),
            "at work": trials_in(Phase.TRAINING, Phase.SAVING, Phase.RESTORING, Phase.WAITING),
        },
    )
