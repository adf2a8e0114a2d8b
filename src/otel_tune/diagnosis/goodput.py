"""The share of reserved resource time that did useful work, and where the rest went."""

from collections.abc import Sequence
from typing import NamedTuple

from otel_tune.diagnosis.divergence import Divergences
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.time_uses import STALLED, main_resource, uses
from otel_tune.model import placement
from otel_tune.model.events import Name, Status
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial


class Use(Name):
    USEFUL = "useful"
    STARTING = "starting"
    CHECKPOINTS = "checkpoints"
    WAITING = "waiting_for_driver"
    STOPPING = "stopping"
    STALLED = "stalled"
    FAILED = "failed"
    DIVERGED = "diverged"
    REDONE = "redone"


_USE_OF = {
    Phase.STARTING: Use.STARTING,
    Phase.SETUP: Use.STARTING,
    Phase.SAVING: Use.CHECKPOINTS,
    Phase.RESTORING: Use.CHECKPOINTS,
    Phase.WAITING: Use.WAITING,
    Phase.STOPPING: Use.STOPPING,
    STALLED: Use.STALLED,
}


class Goodput(NamedTuple):
    resource: str | None
    """None if the cluster is unknown. Then each trial counts as one."""
    seconds: dict[Use, float]
    """Resource-seconds. Each second that a trial held is in exactly one."""

    @property
    def reserved(self) -> float:
        return sum(self.seconds.values())

    @property
    def share(self) -> float:
        return self.seconds[Use.USEFUL] / self.reserved

    @property
    def losses(self) -> list[tuple[Use, float]]:
        """Shares of the whole, largest first."""
        lost = (
            (u, s / self.reserved) for u, s in self.seconds.items() if s and u is not Use.USEFUL
        )
        return sorted(lost, key=lambda loss: -loss[1])


def goodput_of(timeline: Timeline, findings: Sequence[Finding]) -> Goodput | None:
    """None until a trial has held resources."""
    resource, seconds = main_resource(timeline), dict.fromkeys(Use, 0.0)
    divergences = Divergences(timeline)
    for trial in (trial for trial in timeline.trials.values() if trial.attempts):
        holds = placement.total([*trial.request.bundles, trial.nested_held])
        weight = holds.get(resource, 0.0) if resource else 1.0
        spent = uses(trial, timeline.now, findings)
        for name, use in _USE_OF.items():
            seconds[use] += weight * spent[name]
        left = spent[Phase.TRAINING]
        for use, wasted in _wasted_steps(trial, divergences):
            seconds[use] += weight * (taken := min(left, wasted))
            left -= taken
        seconds[Use.USEFUL] += weight * left
    return Goodput(resource, seconds) if any(seconds.values()) else None


def _wasted_steps(trial: Trial, divergences: Divergences) -> list[tuple[Use, float]]:
    """Where two causes claim the same seconds, the first has them."""
    wasted = []
    if trial.streaks and (divergence := divergences.of(trial)):
        wasted.append((Use.DIVERGED, divergence.seconds))
    if trial.redoing:
        wasted.append((Use.REDONE, trial.redoing.seconds))
    if trial.status is Status.ERROR:
        wasted.append((Use.FAILED, trial.closed_seconds[Phase.TRAINING]))
    elif trial.crashes:  # The steps that a crash cut short.
        wasted.append((Use.FAILED, sum(crash.cut_short for crash in trial.crashes)))
    return wasted
