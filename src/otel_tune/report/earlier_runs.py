"""Join a restored run to the run before it, which may itself be joined to others."""

from otel_tune.diagnosis.objective import curve_of, diverged_trials
from otel_tune.timeline.curve import MAX_POINTS, Point
from otel_tune.timeline.earlier import Earlier, EarlierRun, EarlierTrial
from otel_tune.timeline.timeline import Timeline


def left_by(timeline: Timeline) -> Earlier:
    """What this run and those before it hand on to one that restores it."""
    diverged, trials = diverged_trials(timeline), {}

    def counted_back(point: Point) -> Point:
        return point._replace(at=point.at - timeline.now)

    for trial in timeline.trials.values():
        before, points = timeline.earlier.trials.get(trial.id), curve_of(timeline, trial)
        if len(points) > 2 * MAX_POINTS:
            points = [*points[:-1:2], points[-1]]
        latest = trial.curve.latest_finite or (before.latest_finite if before else None)
        trials[trial.id] = EarlierTrial(
            trial.redoing.reach if trial.redoing else trial.iterations,
            list(map(counted_back, points)),
            counted_back(latest) if latest else None,
            trial.id in diverged,
        )
    run = EarlierRun(timeline.start.run_id, timeline.status, timeline.now)
    return Earlier((*timeline.earlier.runs, run), trials)
