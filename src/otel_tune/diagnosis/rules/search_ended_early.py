"""The run ended with far fewer trials than were asked for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Kind, Severity
from otel_tune.util.text import plural

# A searcher may skip a few duplicates.
LARGEST_SHARE = 0.5
MIN_MISSING = 4


@dataclass(frozen=True)
class EarlyEndEvidence(Evidence):
    searcher: Annotated[str, "The searcher's class."]
    trials_asked: Annotated[int, "By `num_samples`."]
    trials_suggested: Annotated[int, "Before the searcher said that it had finished."]


def find(run: Run) -> Iterator[Finding]:
    timeline, plan = run.timeline, run.plan
    asked, suggested = plan.total_trials or 0, len(timeline.trials)
    # A stopper, a time budget and fail_fast end a search without the searcher's word.
    if not timeline.search_finished or plan.searcher == "BasicVariantGenerator":
        return
    if suggested > LARGEST_SHARE * asked or asked - suggested < MIN_MISSING:
        return
    # A restored run may have been stopped for good, in a run before it.
    if plan.restored and not any(trial.attempts for trial in timeline.trials.values()):
        return
    if _is_a_whole_grid(run):
        return
    advice = (
        f"See why {plan.searcher}.suggest returned Searcher.FINISHED. A searcher that takes "
        "repeated suggestions for convergence gets them when it is asked again before any result "
        "has come: limit it with max_concurrent_trials, or raise its patience. If it did try all "
        "that it could, lower num_samples."
    )
    yield Finding(
        Kind.SEARCH_ENDED_EARLY,
        Severity.WARNING,
        f"{plan.searcher} ended the search after {plural(suggested, 'trial')}, where num_samples "
        f"asks for {asked:,}.",
        advice,
        evidence=EarlyEndEvidence(plan.searcher, asked, suggested),
    )


def _is_a_whole_grid(run: Run) -> bool:
    """The searcher has tried every mix of some values, as a grid sampler does before it ends."""
    configs = [trial.config for trial in run.timeline.trials.values()]
    keys = {key for config in configs for key in config}
    values = [{config.get(key) for config in configs} for key in keys]
    axes = [axis for axis in values if len(axis) > 1]
    # Any set of draws along one axis is a whole grid, so there the values must look chosen.
    if len(axes) == 1 and any(isinstance(v, float) and len(repr(v)) > 8 for v in axes[0]):
        return False
    return bool(axes) and math.prod(map(len, axes)) == len(set(map(repr, configs)))
