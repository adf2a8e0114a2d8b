"""A trial's values of the objective, in bounded memory. NaN and infinity are kept as such."""

import math
from array import array
from functools import partial
from itertools import chain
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
# As `Point._make`, but all in C: a large report reads half a million points.
_as_point = partial(tuple.__new__, Point)


class Curve:
    """Keeps evenly spaced points, the first and the latest among them."""

    __slots__ = ("_capacity", "_kept", "_latest_finite", "_stride", "reports")

    def __init__(self, capacity: int = MAX_POINTS) -> None:
        self.reports = 0
        self._capacity = capacity
        self._stride = 1
        self._kept = array("d")  # Tuples would take five times the room.
        self._latest_finite: tuple[float, int, float, float] | None = None

    @property
    def latest_finite(self) -> Point | None:
        """Where the latest finite value first came, if it has been repeated since."""
        return Point(*self._latest_finite) if self._latest_finite else None

    @property
    def is_thinned(self) -> bool:
        return self._stride > 1

    @property
    def points(self) -> list[Point]:
        at, iteration, *rest = (self._kept[column::_WIDTH] for column in range(_WIDTH))
        return list(map(_as_point, zip(at, map(int, iteration), *rest, strict=True)))

    def add(self, at: float, iteration: int, value: float, trained: float) -> None:
        kept, point, latest = self._kept, (at, iteration, value, trained), self._latest_finite
        if self.reports and (self.reports - 1) % self._stride:
            kept[-4], kept[-3], kept[-2], kept[-1] = point
        else:
            if len(kept) > _WIDTH * self._capacity:
                self._kept = array("d", chain.from_iterable(self.points[::2]))
                self._stride *= 2
            self._kept.extend(point)
        self.reports += 1
        if math.isfinite(value) and (latest is None or latest[2] != value):
            self._latest_finite = point

    def summary(self) -> CurveSummary:
        kept = tuple(x if math.isfinite(x) else Reading(str(x)) for x in self._kept)
        return CurveSummary(kept, self.reports, self._latest_finite)

    def resume(self, summary: CurveSummary) -> None:
        """Only the live run makes summaries, so they are of the usual capacity."""
        self._kept, self.reports = array("d", map(float, summary.kept)), summary.reports
        self._latest_finite = summary.latest_finite
        while self.reports - 2 >= MAX_POINTS * self._stride:
            self._stride *= 2


def first_finite(points: list[Point]) -> float | None:
    return next((point.value for point in points if math.isfinite(point.value)), None)
