"""All the Tempo views of one run's trials."""

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable
from grafana_foundation_sdk.models import dashboard as m

from dashboards import measures, traceql
from dashboards.board import LONG_WAIT, SLOW_SAVE, Page, board, threshold
from dashboards.tables import MAX_TRACES, span_table
from otel_tune.telemetry import registry as r

EXAMPLE = f"{r.CONFIG}lr"
FILTER = "Name the hyperparameter above, and filter by its column."


def build() -> m.Dashboard:
    hyperparameter = (
        TextBoxVariable("hyperparameter")
        .label("Hyperparameter")
        .description(f"{r.CONFIG}<key>, with nested keys joined by /.")
        .default_value(EXAMPLE)
        .current(m.VariableOption(True, EXAMPLE, EXAMPLE))
    )
    slowest = span_table(
        "Slowest trials",
        f"Ended trials, longest first. Tempo returns any {MAX_TRACES} that match, so in a large "
        "run raise the threshold above until there are fewer.",
        traceql.SLOWEST,
        order="Duration",
    )
    by_hyperparameter = [
        span_table(
            "All trials by hyperparameter",
            f"Live ones too, with the value that they began with. {FILTER}",
            traceql.CREATED_BY_HYPERPARAMETER,
        ),
        span_table(
            "Results by hyperparameter",
            f"Ended trials, with their last value and objective. {FILTER}",
            traceql.ENDED_BY_HYPERPARAMETER,
            order="Objective",
        ),
    ]
    wasted = [
        span_table(
            "Diverged trials",
            "Ended trials with a metric that turned NaN or infinite.",
            traceql.DIVERGED,
        ),
        span_table(
            "Trials that took steps again",
            "Ended trials, with the seconds that they spent making up lost progress.",
            traceql.REDONE,
            order="Redone",
        ),
    ]
    return board(
        Page.TRIALS,
        "Find one run's trials in Tempo, and open their traces.",
        [
            (8, [slowest]),
            (8, by_hyperparameter),
            (8, [measures.stalled_trials(), measures.failed_trials()]),
            (8, wasted),
            (8, [measures.long_waits(), measures.slow_saves()]),
        ],
        [
            hyperparameter,
            threshold("slow_trial", "Trials over", "1m", "1s,10s,1m,10m,1h,6h"),
            LONG_WAIT,
            SLOW_SAVE,
        ],
    )
