"""What the runs before a restored one have left, once a reader has joined them to it."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_tune.model.events import RunStatus
from otel_tune.timeline.curve import Point


class EarlierRun(NamedTuple):
    run_id: str
    status: RunStatus
    seconds: float


class EarlierTrial(NamedTuple):
    reach: int
    """The most steps that it had. Tune's snapshot may be older."""
    points: list[Point]
    """Its curve, with times counted back from the start of this run."""
    latest_finite: Point | None
    diverged: bool


class Earlier(NamedTuple):
    runs: tuple[EarlierRun, ...] = ()
    """Oldest first."""
    trials: Mapping[str, EarlierTrial] = {}

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in self.runs)
