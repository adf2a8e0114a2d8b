"""The phases of a trial's life, and a finished stretch of one."""

from collections.abc import Iterator
from typing import NamedTuple

from otel_tune.model.events import Call, Config, Failure, Name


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


class Interval:
    """Every result makes two. A named tuple would take longer to make and to read."""

    __slots__ = (
        "cut_short",
        "end",
        "failure",
        "iteration",
        "objective",
        "parts",
        "phase",
        "seconds",
        "size",
        "start",
        "sum_of",
    )

    def __init__(
        self,
        phase: Phase,
        start: float,
        end: float,
        iteration: int | None = None,
        objective: float | None = None,
        parts: "tuple[Interval, ...]" = (),
        size: int | None = None,
        failure: Failure | None = None,
        cut_short: bool = False,
        sum_of: int = 0,
    ) -> None:
        self.phase = phase
        self.start = start
        self.end = end
        self.iteration = iteration
        self.objective = objective
        self.parts = parts
        """Checkpoints written or read within a step. Their time is not training."""
        self.size = size
        self.failure = failure
        self.cut_short = cut_short
        """The trial was stopped, or the run ended, before the worker had finished this."""
        self.sum_of = sum_of
        """If not 0, this is the sum of so many stretches that lay scattered about here."""
        self.seconds: float = end - start
        """The time that counts towards `phase`."""
        if parts:
            self.seconds = max(0.0, self.seconds - sum([part.seconds for part in parts]))

    def pieces(self) -> Iterator[tuple[Phase, float, float]]:
        """The same stretch without nesting."""
        cursor = self.start
        for part in self.parts:
            yield self.phase, cursor, part.start
            yield part.phase, part.start, part.end
            cursor = part.end
        yield self.phase, cursor, self.end
