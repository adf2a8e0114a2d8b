"""Steps grow longer as a trial goes on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from statistics import fmean, median
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding, brief_duration, locate
from otel_tune.diagnosis.profile import Hotspot, Profile
from otel_tune.diagnosis.run import Run, ids, subject
from otel_tune.diagnosis.time_sinks import stack_to_show
from otel_tune.diagnosis.trend import STRETCHES, steady_rise
from otel_tune.model.events import Kind, Severity
from otel_tune.model.libraries import FRAMEWORKS
from otel_tune.model.profile import Purpose, Stage
from otel_tune.simulator.change import without
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration, percent

# Step times wander by half with load and data.
SLOWER = 2.0
MIN_STEPS = 12
# With more of its late steps spent waiting its turn, a trial has been slowed by the others.
CROWDED_SHARE = 0.25


@dataclass(frozen=True)
class SlowingEvidence(Evidence):
    early_seconds: Annotated[float, "A step in the first quarter of the trial that lost most."]
    late_seconds: Annotated[float, "A step in its last quarter."]
    stack: StackField | None = None


class Slowing(NamedTuple):
    trial: Trial
    early: float
    late: float
    lost: float


def find(run: Run) -> Iterator[Finding]:
    found = (_slowing(run, trial) for trial in run.timeline.trials.values())
    slowed = sorted(filter(None, found), key=lambda each: -each.lost)
    seconds = sum(each.lost for each in slowed)
    if (severity := run.grade(seconds / run.concurrency)) is None:
        return
    worst, names = slowed[0], ids(each.trial for each in slowed)
    summary = (
        f"{subject(names, 'slows', 'slow')} down steadily: "
        f"{f'in {worst.trial.id}, ' * (len(names) > 1)}a step took {brief_duration(worst.early)} "
        f"at first, and {duration(worst.late)} in the last quarter so far."
    )
    spot, shares = _grower(run, worst)
    if spot:
        summary += f" What grows is {locate(spot.frame)}, {shares}."
    yield Finding(
        Kind.TRIAL_SLOWING,
        Severity.NOTE if _may_be_by_design(spot) else severity,
        summary,
        f"If steps are not meant to grow, look {'there ' * bool(spot)}for work on something that "
        "gains an item in each: a history, a buffer with no limit, a frame that is concatenated, "
        "a loss kept with its graph. Keep running totals, or only the latest items.",
        names,
        seconds / run.concurrency,
        run.resources_for(seconds),
        SlowingEvidence(worst.early, worst.late, stack_to_show(spot) or None),
        stack=stack_to_show(spot),
        remedy=without(Phase.TRAINING, {each.trial.id: each.lost for each in slowed}),
    )


def _may_be_by_design(spot: Hotspot | None) -> bool:
    """A curriculum, progressive resizing or boosting gives the framework more to do each time."""
    frames = spot.stack if spot else ()
    folders = {part for f in frames if not f.is_users for part in PurePath(f.file).parts}
    return not folders.isdisjoint(FRAMEWORKS)


def _slowing(run: Run, trial: Trial) -> Slowing | None:
    pace = trial.pace
    # The cheap tests first, since every trial comes this way every second.
    if pace.steps < MIN_STEPS or pace.blocks[-2] <= pace.blocks[0] or trial.stalls:
        return None
    means = pace.means()
    quarter = len(means) // STRETCHES
    early, late = median(means[:quarter]), median(means[-quarter:])
    if late < SLOWER * early or steady_rise(means) < (late - early) / 2:
        return None
    lately = Profile.of(run.timeline.profiles.by_trial.get(trial.number), stages=[Stage.LATE])
    crowded = lately.total.waited_for_core + lately.spent_on(Purpose.LOCK).total.seconds
    if lately.share(crowded) > CROWDED_SHARE:
        return None
    return Slowing(trial, early, late, max(0.0, fmean(means) - early) * pace.steps)


def _grower(run: Run, slowing: Slowing) -> tuple[Hotspot | None, str]:
    """The function that explains over half of the growth, and how its share has changed."""
    profiles, number = run.timeline.profiles, slowing.trial.number
    tally = profiles.by_trial[number] if number in profiles.with_stacks else profiles.run
    early, late = (Profile.of(tally, stages=[stage]) for stage in (Stage.EARLY, Stage.LATE))
    if not (early.total.samples and late.has_enough_samples):
        return None, ""
    before = {spot.frame[:2]: early.share(spot.spent.seconds) for spot in early.hotspots()}
    for spot in late.hotspots():
        then, now = before.get(spot.frame[:2], 0.0), late.share(spot.spent.seconds)
        if now * slowing.late - then * slowing.early > (slowing.late - slowing.early) / 2:
            return spot, f"which takes {percent(now)} of the late steps"
    return None, ""
