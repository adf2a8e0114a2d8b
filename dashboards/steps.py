"""What one run's steps spend their time on, from the sampling profile."""

from collections.abc import Iterable

from grafana_foundation_sdk.builders import bargauge, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import CustomVariable
from grafana_foundation_sdk.models import dashboard as m

from dashboards import measures, traceql
from dashboards import promql as q
from dashboards.board import Page, board, threshold
from dashboards.panels import bars, coloured, graph, legend, number
from dashboards.tables import Column, metric_table, span_table
from otel_tune.diagnosis.profile import ENOUGH_SAMPLES
from otel_tune.model.events import Kind
from otel_tune.model.profile import TRAINING, Category, Scope, Stage
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.hotspots import TOP

KINDS = (Kind.SLOW_INPUT, Kind.OVER_RESERVED, Kind.TRIAL_SLOWING, Kind.LOCK_CONTENTION)
GPU = (
    "GPU work is asynchronous, so this can mislead: the host's time lands where it waits for the "
    "device, and the device may be busy while the host does something else."
)
NO_PROFILE = "No profile"
# A long-running trial posts its profile only every 5 minutes.
WINDOW_MINUTES = 10
CHOSEN = {r.PROFILE_SCOPE: "$scope"}
IN_STEPS = CHOSEN | {r.PROFILE_STAGE: "|".join([*TRAINING, Stage.ANY])}


def build() -> m.Dashboard:
    scope = (
        CustomVariable("scope")
        .label("Threads of")
        .description("trial is the thread that runs the trainable. The others work beside it.")
        .values(",".join(Scope))
        .current(m.VariableOption(True, Scope.TRIAL.value, Scope.TRIAL.value))
    )
    samples = number(
        "Samples",
        f"With under {ENOUGH_SAMPLES}, a share may be off by more than 10 points.",
        "short",
        q.by("sum", q.latest(r.SAMPLES_TAKEN, IN_STEPS)),
    )
    numbers = [
        _share(
            "Loading data",
            f"The share of steps' time spent loading data or waiting for a loader. {GPU}",
            r.PROFILED,
            Category.DATA_LOADING,
        ),
        _share(
            "Waiting for a core",
            "The share of steps' time in which a thread could run, and had no core to run on.",
            r.IN_STATE,
            r.WAITING_FOR_CORE,
        ),
        samples,
    ]
    categories = _whole_and_recent(
        "Time by category",
        f"What the sampled stacks were for, judged by the libraries in them. {GPU}",
        r.PROFILED,
        Category,
    )
    states = _whole_and_recent(
        "Time by thread state",
        "Blocked is asleep: on I/O, a lock or another thread. GPU work is asynchronous, and a "
        "thread that spins until the device is done counts as running.",
        r.IN_STATE,
        r.THREAD_STATES,
    )
    sections = bars(
        "Time by section",
        "Every pass through each otel_tune.section. A section includes those inside it, so the "
        f"bars need not add up. {GPU}",
        "s",
        legend(r.SECTION_NAME),
        q.latest(r.IN_SECTION),
    ).no_value("No section has ended")
    loading_steps = span_table(
        "Steps that mostly load data",
        f"Loading took over half of each, by more than sampling error. {GPU}",
        traceql.LOADING_STEPS,
        order="Duration",
    )
    long_sections = span_table(
        "Long sections",
        f"Single passes. A long trial has spans for its first ones only. {GPU}",
        traceql.LONG_SECTIONS,
        order="Duration",
    )
    findings = measures.findings({}, {r.FINDING_KIND: "|".join(KINDS)})
    return board(
        Page.STEPS,
        "What one run's steps spend their time on: by category, thread state, function, section.",
        [
            (3, numbers),
            (8, categories),
            (8, [_hotspots(), findings]),
            (8, states),
            (9, [_stages(), sections]),
            (8, [loading_steps, long_sections]),
        ],
        [scope, threshold("long_section", "Sections over", "1s", "10ms,100ms,1s,10s,1m,10m")],
    )


def _share(title: str, description: str, metric: r.Metric, value: str) -> stat.Panel:
    whole = q.latest(metric, IN_STEPS)
    part = q.by("sum", q.latest(metric, IN_STEPS | {metric.attributes[-1]: value}))
    # What was never sampled has no series, and should read as 0%.
    expression = q.share(f"{part} or 0 * {q.by('sum', whole)}", whole)
    return number(title, description, "percentunit", expression).no_value(NO_PROFILE)


def _whole_and_recent(
    title: str, description: str, metric: r.Metric, values: Iterable[str]
) -> tuple[bargauge.Panel, timeseries.Panel]:
    attribute = metric.attributes[-1]
    gained = q.gained(metric, IN_STEPS, f"{WINDOW_MINUTES}m")
    whole = bars(
        title,
        f"Summed over all steps and threads. {description}",
        "s",
        legend(attribute),
        q.by("sum", q.latest(metric, IN_STEPS), attribute),
    )
    recent = graph(
        f"{title}, as it changes",
        f"Shares of the {WINDOW_MINUTES} minutes before each point. {description}",
        "percentunit",
        {legend(attribute): q.share(q.by("sum", gained, attribute), gained)},
        stacked=True,
    )
    return whole.no_value(NO_PROFILE), coloured(recent.max(1), values).no_value(NO_PROFILE)


def _stages() -> table.Panel:
    seconds = q.latest(r.PROFILED, CHOSEN)
    spent = q.by("sum", seconds, r.PROFILE_STAGE, r.PROFILE_CATEGORY)
    return metric_table(
        "Time by stage",
        "Set-up, saves and restores, and first, early and late steps apart. A category that "
        f"grows from early to late is where trials slow down. {GPU}",
        {r.PROFILE_STAGE: "Stage", r.PROFILE_CATEGORY: "Category"},
        [
            Column("Time spent", "s", spent),
            Column("Of its stage", "percentunit", q.share(spent, seconds, r.PROFILE_STAGE)),
        ],
        order="Time spent",
    )


def _hotspots() -> table.Panel:
    return metric_table(
        "Top functions",
        "For the thread that runs the trainable, whatever is chosen above. Time counts for the "
        f"innermost function of yours. For lines and callers, run otel-tune profile. {GPU}",
        {r.FUNCTION: "Function", r.FILE: "File"},
        [Column("Time spent", "s", f"topk({TOP}, {q.latest(r.IN_HOTSPOT)} > 0)")],
        order="Time spent",
    )
