"""Whose profile is shown, a run's or one trial's, and how far it can be trusted."""

from collections.abc import Collection, Iterator
from functools import cached_property

from otel_tune.diagnosis.profile import Profile, uses_accelerator
from otel_tune.model.profile import TRAINING, Purpose, Scope, Stage
from otel_tune.model.tally import Tally
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial

STEPS = (*TRAINING, Stage.ANY)
STAGES = tuple(stage for stage in Stage if stage is not Stage.ANY)
WITHOUT_STAGES = (Scope.RANKS, Scope.WORKERS, Scope.DRIVER)
# From this share of its steps on, a trial's own lines say less than its workers' do.
WAITS_ON_RAY = 0.5
# A loader's processes work ahead, so a much smaller wait already means that they set the pace.
WAITS_IN_LOADER = 0.2
# Workers post their samples in batches, so a live run's profile is always a little behind.
WELL_COVERED = 0.8


class Subject:
    def __init__(self, timeline: Timeline, trial: Trial | None = None) -> None:
        profiles = timeline.profiles
        self.timeline = timeline
        self.trial = trial
        self.tally = profiles.by_trial.get(trial.number, Tally(0)) if trial else profiles.run
        self.steps = (trial or timeline).history.steps

    def profile(self, scope: Scope = Scope.TRIAL, stages: Collection[Stage] = STEPS) -> Profile:
        return Profile.of(self.tally, scope, stages)

    @cached_property
    def own(self) -> Profile:
        """The threads that run trials' code, in steps."""
        return self.profile()

    @cached_property
    def seconds(self) -> dict[Phase, float]:
        return self.trial.seconds(self.timeline.now) if self.trial else self.timeline.seconds()

    @property
    def coverage(self) -> float:
        """The share of the time in steps that was sampled."""
        in_steps = self.seconds[Phase.TRAINING]
        return min(1.0, self.own.total.seconds / in_steps) if in_steps else 1.0

    @property
    def is_partly_covered(self) -> bool:
        return 0 < self.coverage < WELL_COVERED

    @property
    def has_stacks(self) -> bool:
        return any(frame.file for place in self.tally.places for frame in place.stack)

    @property
    def uses_accelerator(self) -> bool:
        return uses_accelerator(self.timeline)

    @cached_property
    def waited_for(self) -> Scope | None:
        """The processes that do the work while the trial waits, if enough is known of them."""
        sampled = (scope for scope in self._awaited() if self.profile(scope).has_enough_samples)
        return next(sampled, None)

    def stages(self, scope: Scope = Scope.TRIAL) -> dict[Stage, Profile]:
        """Those that were sampled."""
        profiles = {stage: self.profile(scope, [stage]) for stage in STAGES}
        return {stage: profile for stage, profile in profiles.items() if profile.places}

    def other_scopes(self) -> dict[Scope, Profile]:
        """Those that were sampled."""
        profiles = {scope: self.profile(scope) for scope in Scope if scope is not Scope.TRIAL}
        return {scope: profile for scope, profile in profiles.items() if profile.places}

    def _awaited(self) -> Iterator[Scope]:
        own = self.own
        if own.share(own.spent_on(Purpose.RAY_WAIT).total.seconds) >= WAITS_ON_RAY:
            yield from (Scope.RANKS, Scope.WORKERS)
        if own.share(own.spent_on(Purpose.LOADER).total.blocked) >= WAITS_IN_LOADER:
            yield Scope.CHILDREN
