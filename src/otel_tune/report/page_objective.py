"""The HTML report's data on the objective: each trial's curve, the best, and what diverged."""

import math
from collections.abc import Iterator
from typing import Any

from otel_tune.diagnosis.divergence import Divergences
from otel_tune.diagnosis.objective import best_of, curve_of, diverged_trials
from otel_tune.model.events import Reading
from otel_tune.report.search import best_line
from otel_tune.timeline.curve import Point
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial

# Trials share this many evenly. Up to some 3,000 of them keep all that the timeline has.
MAX_CURVE_POINTS = 150_000
# Ten thousand take a second to write, which a run that is ending can't spare.
MAX_CURVES_IN_A_HURRY = 2000

Json = dict[str, Any]


class PageObjective:
    def __init__(self, timeline: Timeline, *, in_a_hurry: bool) -> None:
        self._has_cut_curve = False
        self._stride = math.ceil(len(timeline.trials) / MAX_CURVES_IN_A_HURRY) if in_a_hurry else 1
        self._timeline = timeline
        self._divergences = Divergences(timeline)
        self._diverged = diverged_trials(timeline)
        self._best = best_of(timeline, self._diverged)
        self._max_points = max(2, MAX_CURVE_POINTS // max(1, len(timeline.trials)))

    def run(self) -> Json:
        return {
            "mode": self._timeline.plan.mode,
            "best": self._best.trial.id if self._best else None,
            "summary": best_line(self._timeline),
        }

    def trial(self, trial: Trial) -> Json:
        points = self._points(trial)
        value, at = self._latest(trial)
        return {
            "objective": value,
            "objectiveAt": round(at, 4),
            "curve": {
                "iterations": [point.iteration for point in points],
                "values": [float(f"{point.value:.6g}") for point in points],
            },
            "diverged": self._divergence(trial),
        }

    def omissions(self) -> Iterator[str]:
        """To be called after `trial`."""
        if self._stride > 1 and self._timeline.plan.metric:
            yield f"One trial in {self._stride} has its curve here. otel-tune report has them all."
        if self._has_cut_curve:
            yield "Curves of the objective have fewer points than the recording."

    def _points(self, trial: Trial) -> list[Point]:
        stands_out = trial.id in self._diverged or (self._best and self._best.trial is trial)
        if trial.number % self._stride and not stands_out:
            return []
        points = _last_pass(curve_of(self._timeline, trial))
        if len(points) <= self._max_points:
            return points
        self._has_cut_curve = True
        step = (len(points) - 1) / (self._max_points - 1)
        return [points[round(index * step)] for index in range(self._max_points)]

    def _latest(self, trial: Trial) -> tuple[float | None, float]:
        """Its latest finite value, and when that came. One from an earlier run came at 0."""
        if (best := self._best) and best.trial is trial:
            is_of_this_run = best.run_id == self._timeline.start.run_id
            return best.value, (best.seconds or 0.0) if is_of_this_run else 0.0
        point = trial.curve.latest_finite
        if trial.objective is not None and math.isfinite(trial.objective):
            return trial.objective, point.at if point else 0.0
        return (point.value, point.at) if point else (None, 0.0)

    def _divergence(self, trial: Trial) -> Json | None:
        if trial.id not in self._diverged:
            return None
        if (found := self._divergences.of(trial)) is None:
            return {"at": None, "how": "in an earlier run"}
        streak = found.streak
        value = "NaN" if streak.value is Reading.NAN else "infinite"
        how = f"when {found.metric} turned {value} at iteration {streak.iteration:,}"
        return {"at": streak.began, "how": how}


def _last_pass(points: list[Point]) -> list[Point]:
    """The finite ones, without those whose iterations were taken again after a setback."""
    kept: list[Point] = []
    for point in points:
        while kept and kept[-1].iteration >= point.iteration:
            kept.pop()
        if math.isfinite(point.value):
            kept.append(point)
    return kept
