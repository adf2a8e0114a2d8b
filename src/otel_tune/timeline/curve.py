"""A trial's values of the objective, in bounded memory. NaN and infinity are kept as such."""

import math
from array import array
from typing import NamedTuple

from otel_tune.model.events import Reading
from otel_tune.model.summary import CurveSummary

# Enough to draw, and under 2 kB a trial.
MAX_POINTS = 48


class Point(NamedTuple):
    at: float
    iteration: int
    value: float
    trained: float
    """The trial's seconds in steps so far."""


_WIDTH = len(Point._fields)


class Curve:
    """Keeps evenly spaced points, the first and the latest among them."""

    __slots__ = ("_capacity", "_kept", "_stride", "highest", "latest_finite", "lowest", "reports")

    def __init__(self, capacity: int = MAX_POINTS) -> None:
        self.reports = 0
        self.latest_finite: Point | None = None
        """Where the latest finite value first came, if it has been repeated since."""
        self.lowest, self.highest = math.inf, -math.inf
        """Of all finite values, kept or not."""
        self._capacity = capacity
        self._stride = 1
        self._kept = array("d")  # Tuples would take five times the room.

    @property
    def is_thinned(self) -> bool:
        return self._stride > 1

    @property
    def points(self) -> list[Point]:
        columns = (self._kept[column::_WIDTH] for column in range(_WIDTH))
        rows = zip(*columns, strict=True)
        return [Point(at, int(iteration), value, trained) for at, iteration, value, trained in rows]

    def add(self, at: float, iteration: int, value: float, trained: float) -> None:
        kept, point = self._kept, (at, iteration, value, trained)
        if self.reports and (self.reports - 1) % self._stride:
            del kept[-_WIDTH:]
        elif len(kept) > _WIDTH * self._capacity:
            self._kept = kept = array("d", [x for each in self.points[::2] for x in each])
            self._stride *= 2
        kept.extend(point)
        self.reports += 1
        if math.isfinite(value) and not (self.latest_finite and self.latest_finite.value == value):
            self.latest_finite = Point(*point)
            if value < self.lowest:
                self.lowest = value
            if value > self.highest:
                self.highest = value

    def summary(self) -> CurveSummary:
        kept = tuple(x if math.isfinite(x) else Reading(str(x)) for x in self._kept)
        extremes = (self.lowest, self.highest) if self.latest_finite else None
        return CurveSummary(kept, self.reports, self.latest_finite, extremes)

    def resume(self, summary: CurveSummary) -> None:
        """Only the live run makes summaries, so they are of the usual capacity."""
        self._kept, self.reports = array("d", map(float, summary.kept)), summary.reports
        self.latest_finite = Point(*summary.latest_finite) if summary.latest_finite else None
        self.lowest, self.highest = summary.extremes or (math.inf, -math.inf)
        while self.reports - 2 >= MAX_POINTS * self._stride:
            self._stride *= 2


def first_finite(points: list[Point]) -> float | None:
    return next((point.value for point in points if math.isfinite(point.value)), None)
