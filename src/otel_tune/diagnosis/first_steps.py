"""Find the start-up that hides in a first step, since a function has no `setup`."""

from itertools import islice
from typing import NamedTuple

from otel_tune.diagnosis.profile import Hotspot, Profile
from otel_tune.diagnosis.run import MIN_LOSS, Run
from otel_tune.diagnosis.time_sinks import heaviest
from otel_tune.model.profile import STEADY, Purpose, Stage
from otel_tune.model.tally import Tally
from otel_tune.timeline.durations import DurationStats
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.profiles import MAX_RUN_PLACES

# With fewer later steps, the first may be the training itself.
MIN_LATER_STEPS = 3
# Work that does not depend on the config takes much the same time in every trial.
ALIKE = 1.5
MAX_EXAMINED = 50


class RepeatedWork(NamedTuple):
    seconds: float
    """In each first step."""
    spot: Hotspot
    purpose: Purpose
    """`READING`, `IMPORTING`, or `COMPUTE` for the user's own code, of which less is known."""


def repeated_work(run: Run) -> RepeatedWork | None:
    """The largest thing that each first step does, and later ones do not."""
    history, profiles = run.timeline.history, run.timeline.profiles
    later = history.by_phase[Phase.TRAINING]
    repeats = history.first_steps.count - run.concurrency
    if repeats * (history.first_steps.mean - later.mean) < MIN_LOSS * run.concurrency:
        return None
    firsts, first = _after_the_first_wave(run)
    extra = firsts.mean - later.mean
    if not first.has_enough_samples:
        return None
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
        later.count >= MIN_LATER_STEPS * history.first_steps.count
        and firsts.longest < ALIKE * firsts.mean
    )
    if not may_guess or (known and known.seconds >= extra / 3):
        return known
    again = {spot.frame[:2] for spot in steady.hotspots()}
    for spot in first.spent_on(Purpose.COMPUTE).hotspots()[:1]:
        if spot.frame.is_users and spot.frame[:2] not in again:
            return RepeatedWork(beyond_later_steps(spot.spent.seconds, 0.0), spot, Purpose.COMPUTE)
    return known


def _after_the_first_wave(run: Run) -> tuple[DurationStats, Profile]:
    """The latest first steps. Those of the first trials may hold a download that serves all."""
    profiles, lengths, tally = run.timeline.profiles, DurationStats(), Tally(MAX_RUN_PLACES)
    for number in islice(reversed(profiles.with_stacks), MAX_EXAMINED):
        own = run.timeline.trials[number].history.first_steps
        # A trial that is paused and resumed takes a first step each time.
        if own.count > (0 if number >= run.concurrency else 2):
            lengths.add(own.mean)
            places = Profile.of(profiles.by_trial[number], stages=[Stage.FIRST_STEP]).places
            for place, spent in places.items():
                tally.add(place, spent)
    return lengths, Profile(tally.places.items())
