"""The timeline with the measures that several rules share, each worked out once."""

import math
from collections.abc import Iterable
from functools import cached_property

from otel_tune.diagnosis.finding import alert_key
from otel_tune.model import placement
from otel_tune.model.events import Kind, Resources, RunStatus, Severity
from otel_tune.timeline.driver import DRIVER_BOUND
from otel_tune.timeline.idle import Cause, IdleTime
from otel_tune.timeline.phases import HOLDING, Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trees import Member
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import plural, some

# A fifth of a run is worth a change to the script. A twentieth is worth knowing.
WARNING_SHARE = 0.2
NOTE_SHARE = 0.05
# Nobody would act to save less, whatever share it is of a tiny run.
MIN_LOSS = 5.0


class Run:
    """What every rule is given: the timeline, and measures derived from it."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.plan = timeline.plan
        self.cluster = timeline.cluster
        self.now = timeline.now
        self.stall_after = timeline.start.stall_after
        self.is_live = timeline.status is RunStatus.RUNNING
        self.concurrency = max(1, timeline.peak_concurrency)

    @cached_property
    def seconds(self) -> dict[Phase, float]:
        return self.timeline.seconds()

    @cached_property
    def held(self) -> float:
        """Trial-seconds of holding resources."""
        return sum(self.seconds[phase] for phase in HOLDING)

    @cached_property
    def need(self) -> Resources:
        return placement.total(self.timeline.next_request().bundles)

    @cached_property
    def workers(self) -> dict[str, Member]:
        """The processes at work now, by their actor's id or that of the task that they run."""
        members = self.timeline.trees.active.values()
        tasks = ((task.id, m) for m in members if m.sample for task in m.sample.tasks)
        return dict(tasks) | {member.process.id: member for member in members}

    @cached_property
    def kills_have_helped(self) -> bool:
        """A trial that started after the latest streak of kills began has taken a step."""
        streak = self.timeline.actions.streak
        attempts = (trial.attempt for trial in self.timeline.trials.values())
        return streak is None or any(a.has_stepped and a.began > streak.began for a in attempts)

    @property
    def steps(self) -> int:
        history = self.timeline.history
        return history.first_steps.count + history.by_phase[Phase.TRAINING].count

    @property
    def may_turn_on_reuse(self) -> bool:
        """RLlib's algorithms have no reset_config, and a script with no Tuner has no actors."""
        return not (self.plan.reuse_actors or self.plan.is_rllib or self.plan.standalone)

    def is_announced(self, kind: Kind, topic: str = "") -> bool:
        alert = self.timeline.alerts.get(alert_key(kind, topic))
        return alert is not None and alert.cleared_at is None

    def driver_may_be_why(self, kind: Kind, topic: str = "") -> bool:
        """Whether a busy driver could explain a new finding. False once it has been alerted."""
        driver = self.timeline.driver
        is_bound = driver.busy_share >= DRIVER_BOUND or driver.open_call is not None
        return is_bound and not self.is_announced(kind, topic)

    @property
    def first_wave_is_done(self) -> bool:
        """Until then, start-up looms larger than it will in the end."""
        return not self.is_live or self.timeline.trials_done >= self.concurrency

    def grade(self, lost_seconds: float) -> Severity | None:
        """How much a cost matters, if at all. Early in a live run it is too soon to say."""
        if lost_seconds < MIN_LOSS or (self.is_live and self.now < 2 * self.stall_after):
            return None
        if lost_seconds >= WARNING_SHARE * self.now:
            return Severity.WARNING
        return Severity.NOTE if lost_seconds >= NOTE_SHARE * self.now else None

    def resources_for(self, trial_seconds: float) -> Resources:
        return placement.scaled(self.need, trial_seconds)

    def lost_to(self, idle: IdleTime) -> float:
        """The run's length, less that of the same trials in as few waves as would have fitted."""
        begun = sum(bool(trial.attempts) for trial in self.timeline.trials.values())
        # If the run reached that concurrency anyway, this cause did not limit it.
        if not begun or idle.possible_concurrency <= self.concurrency:
            return 0.0
        waves = math.ceil(begun / idle.possible_concurrency)
        best = (
            self.held / begun * waves
            if self.timeline.is_over
            else self.held / idle.possible_concurrency
        )
        return max(0.0, min(self.now - best, idle.seconds))

    @cached_property
    def slots(self) -> int:
        """How many trials would run at once, if the driver kept up."""
        return max(self.concurrency, self.timeline.idle.by_cause[Cause.DRIVER].possible_concurrency)

    @cached_property
    def lost_to_the_driver(self) -> float:
        """A busy driver costs nothing until a trial, a free slot or the run's end waits for it."""
        idle = self.timeline.idle
        waited = self.seconds[Phase.WAITING] + idle.by_cause[Cause.DRIVER].slot_seconds
        return waited / self.slots + idle.driver_alone

    def most_affected(self, *phases: Phase) -> tuple[str, ...]:
        """The trials that spent a real share of their time in these phases, worst first."""
        spent = []
        for trial in self.timeline.trials.values():
            seconds = trial.seconds(self.now)
            own = sum(seconds[phase] for phase in phases)
            if own > NOTE_SHARE * sum(seconds[phase] for phase in HOLDING):
                spent.append((own, trial.id))
        return tuple(trial for _, trial in sorted(spent, reverse=True))


def ids(trials: Iterable[Trial]) -> tuple[str, ...]:
    return tuple(trial.id for trial in trials)


def subject(names: tuple[str, ...], singular: str, several: str) -> str:
    """`Trial a has`, or `3 trials (a, b and c) have`."""
    if len(names) == 1:
        return f"Trial {names[0]} {singular}"
    return f"{plural(len(names), 'trial')} ({some(names)}) {several}"


def held_by(trials: Iterable[Trial], seconds: float) -> Resources:
    bundles = (bundle for trial in trials for bundle in (*trial.request.bundles, trial.nested_held))
    return placement.scaled(placement.total(bundles), seconds)
