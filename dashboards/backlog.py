"""One run's driver: what keeps it busy, who waits for it, and whether it grows."""

from grafana_foundation_sdk.models import dashboard as m

from dashboards import measures
from dashboards import promql as q
from dashboards.board import LONG_WAIT, SLOW_SAVE, Page, board
from dashboards.panels import bars, graph, legend
from otel_tune.telemetry import registry as r
from otel_tune.timeline.phases import Phase

LEAK = "Growth that goes on after the number of live trials has levelled off is a leak."


def build() -> m.Dashboard:
    share = graph(
        "Busy share by culprit",
        "The driver is one loop. As this nears 100%, every trial waits for it."
        + measures.ESTIMATES,
        "percentunit",
        {legend(r.CULPRIT): q.by("sum", q.rate(r.DRIVER_BUSY), r.CULPRIT) + " > 0"},
        stacked=True,
    ).axis_soft_max(1)
    totals = bars(
        "Busy time by culprit",
        "The ten calls that have taken most of the driver's time, less calls made inside them."
        + measures.ESTIMATES,
        "s",
        legend(r.CULPRIT),
        f"topk(10, {q.by('sum', q.latest(r.DRIVER_BUSY), r.CULPRIT)})",
    )
    depth = graph(
        "Backlog depth",
        "Trials whose result is ready and waits for the driver, averaged over 10 s.",
        "short",
        {"trials waiting": measures.BACKLOG_DEPTH},
    )
    wait = measures.durations(
        "Backlog wait", "From a result being ready to the trial's next order.", Phase.WAITING
    )
    checkpoints = [
        measures.durations(
            "Checkpoint time", "Finished saves and restores.", f"{Phase.SAVING}|{Phase.RESTORING}"
        ),
        graph(
            "Checkpoint traffic",
            "Bytes saved and restored, where their size is known.",
            "Bps",
            {legend(r.OPERATION): q.by("sum", q.rate(r.CHECKPOINT_IO), r.OPERATION)},
        ),
        graph(
            "Held by paused trials",
            "The latest checkpoints of the paused trials, which must be kept and read again.",
            "decbytes",
            {"checkpoints": q.current(r.PAUSED_BYTES)},
        ),
    ]
    leaks = [
        graph("Driver memory", LEAK, "decbytes", {"resident": q.current(r.DRIVER_MEMORY)}),
        graph("Driver threads", LEAK, "none", {"threads": q.current(r.DRIVER_THREADS)}),
        graph("Driver open files", LEAK, "none", {"files": q.current(r.DRIVER_FILES)}),
    ]
    return board(
        Page.BACKLOG,
        "One run's driver: what keeps it busy, how long trials wait for it, and whether it leaks.",
        [
            (9, [share, totals]),
            (8, [depth, wait]),
            (8, checkpoints),
            (8, [measures.long_waits(), measures.slow_saves()]),
            (7, leaks),
        ],
        [LONG_WAIT, SLOW_SAVE],
    )
