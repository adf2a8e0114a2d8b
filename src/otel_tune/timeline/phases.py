"""The phases of a trial's life, and a finished stretch of one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_tune.model.events import Call, Config, Failure, Name
from otel_tune.model.profile import Inside


class Phase(Name):
    QUEUED = "queued"
    STARTING = "starting"
    SETUP = "setup"
    TRAINING = "training"
    SAVING = "saving"
    RESTORING = "restoring"
    WAITING = "waiting_for_driver"
    PAUSED = "paused"
    STOPPING = "stopping"


HOLDING = tuple(phase for phase in Phase if phase not in (Phase.QUEUED, Phase.PAUSED))
"""The phases in which a trial holds resources."""

PHASE_OF_CALL = {
    Call.START: Phase.STARTING,
    Call.RESET: Phase.SETUP,
    Call.TRAIN: Phase.TRAINING,
    Call.SAVE: Phase.SAVING,
    Call.RESTORE: Phase.RESTORING,
    Call.STOP: Phase.STOPPING,
}


class Mark(NamedTuple):
    """A moment in a trial's life."""

    at: float
    name: str
    details: Config


@dataclass(slots=True)
class Interval:
    """A finished stretch of one phase."""

    phase: Phase
    start: float
    end: float
    iteration: int | None = None
    objective: float | None = None
    parts: "tuple[Interval, ...]" = ()
    """Checkpoints written or read within a step. Their time is not training."""
    size: int | None = None
    failure: Failure | None = None
    cut_short: bool = False
    """The trial was stopped, or the run ended, before the worker had finished this."""
    sum_of: int = 0
    """If not 0, this is the sum of so many stretches that lay scattered about here."""
    inside: Inside | None = None
    """Of a call that was profiled."""
    seconds: float = field(init=False)
    """The time that counts towards `phase`."""

    def __post_init__(self) -> None:
        seconds = self.end - self.start
        if self.parts:
            seconds -= sum(part.seconds for part in self.parts)
        self.seconds = seconds if seconds > 0 else 0.0

    def pieces(self) -> Iterator[tuple[Phase, float, float]]:
        """The same stretch without nesting."""
        cursor = self.start
        for part in self.parts:
            yield self.phase, cursor, part.start
            yield part.phase, part.start, part.end
            cursor = part.end
        yield self.phase, cursor, self.end
