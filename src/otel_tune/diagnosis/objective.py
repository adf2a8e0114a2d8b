"""The objective over a whole experiment, the runs before a restored one included."""

from collections.abc import Container
from typing import NamedTuple

from otel_tune.diagnosis.divergence import Divergences
from otel_tune.timeline.curve import Point
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial


class Best(NamedTuple):
    trial: Trial
    value: float
    run_id: str | None
    """The run that found it. None if that was an earlier one, whose recording is not at hand."""
    seconds: float | None
    """Into that run."""


def curve_of(timeline: Timeline, trial: Trial) -> list[Point]:
    """Points from earlier runs have negative times."""
    earlier = timeline.earlier.trials.get(trial.id)
    return [*(earlier.points if earlier else ()), *trial.curve.points]


def diverged_trials(timeline: Timeline) -> set[str]:
    earlier = {name for name, trial in timeline.earlier.trials.items() if trial.diverged}
    still = {
        name
        for name in earlier & timeline.by_id.keys()
        if not timeline.by_id[name].curve.latest_finite
    }
    return still | {trial.id for trial in Divergences(timeline).of_all()}


def best_of(timeline: Timeline, diverged: Container[str] | None = None) -> Best | None:
    """By each trial's latest value, as Tune's `get_best_result` has it."""
    if (mode := timeline.plan.mode) is None:
        return None
    diverged = diverged_trials(timeline) if diverged is None else diverged
    latest = (_latest(timeline, t) for t in timeline.trials.values() if t.id not in diverged)
    return max(filter(None, latest), key=lambda best: best.value * mode.sign, default=None)


def _latest(timeline: Timeline, trial: Trial) -> Best | None:
    point = trial.curve.latest_finite
    # Tune drops the buffered results that come after a stop, so its own last value wins.
    if point and trial.objective not in (None, point.value):
        kept = (p for p in trial.curve.points if p.value == trial.objective)
        point = next(kept, point._replace(value=trial.objective or 0.0))
    if point:
        return Best(trial, point.value, timeline.start.run_id, point.at)
    earlier = timeline.earlier.trials.get(trial.id)
    if earlier and (point := earlier.latest_finite):
        seconds = point.at
        for run in reversed(timeline.earlier.runs):
            if (seconds := seconds + run.seconds) >= 0:
                return Best(trial, point.value, run.run_id, seconds)
    return None if trial.objective is None else Best(trial, trial.objective, None, None)
