"""Find the start-up that hides in a first step, since a function has no `setup`."""

from typing import NamedTuple

from otel_tune.diagnosis.profile import ENOUGH_SAMPLES, Hotspot, Profile, total_of
from otel_tune.diagnosis.run import MIN_LOSS, Run
from otel_tune.diagnosis.time_sinks import heaviest
from otel_tune.model.profile import STEADY, Purpose, Scope, Stage
from otel_tune.timeline.phases import Phase

# With fewer later steps, the first may be the training itself.
MIN_LATER_STEPS = 3
# Work that does not depend on the config takes much the same time in every trial.
ALIKE = 1.5


class RepeatedWork(NamedTuple):
    seconds: float
    """In each first step."""
    spot: Hotspot
    purpose: Purpose
    """`READING`, `IMPORTING`, or `COMPUTE` for the user's own code, of which less is known."""


def repeated_work(run: Run) -> RepeatedWork | None:
    """The largest thing that each first step does, and later ones do not."""
    history, profiles = run.timeline.history, run.timeline.profiles
    firsts, later = history.first_steps, history.by_phase[Phase.TRAINING]
    extra = firsts.mean - later.mean
    if (firsts.count - run.concurrency) * extra < MIN_LOSS * run.concurrency:
        return None
    in_first = (
        spent
        for key, spent in profiles.totals.items()
        if key[:2] == (Scope.TRIAL, Stage.FIRST_STEP)
    )
    if total_of(in_first).samples < ENOUGH_SAMPLES:
        return None
    first = Profile.of(profiles.run, stages=[Stage.FIRST_STEP])
    steady = Profile.of(profiles.run, stages=STEADY)

    def beyond_later_steps(own: float, in_later_steps: float) -> float:
        return first.share(own) * firsts.mean - steady.share(in_later_steps) * later.mean

    found = []
    for purpose in (Purpose.READING, Purpose.IMPORTING):
        if spot := heaviest(part := first.spent_on(purpose)):
            # A function that mostly reads also builds what it has read.
            around = next(each for each in first.hotspots() if each.frame[:2] == spot.frame[:2])
            besides = around.spent.seconds - spot.spent.seconds
            own = part.total.seconds + besides * (besides < spot.spent.seconds)
            usual = steady.spent_on(purpose).total.seconds
            found.append(RepeatedWork(beyond_later_steps(own, usual), spot, purpose))
    known = max(found, key=lambda work: work.seconds, default=None)
    may_guess = (
        later.count >= MIN_LATER_STEPS * firsts.count and firsts.longest < ALIKE * firsts.mean
    )
    if not may_guess or (known and known.seconds >= extra / 3):
        return known
    again = {spot.frame[:2] for spot in steady.hotspots()}
    for spot in first.spent_on(Purpose.COMPUTE).hotspots()[:1]:
        if spot.frame.is_users and spot.frame[:2] not in again:
            return RepeatedWork(beyond_later_steps(spot.spent.seconds, 0.0), spot, Purpose.COMPUTE)
    return known
