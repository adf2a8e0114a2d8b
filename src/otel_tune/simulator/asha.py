"""Asynchronous successive halving, deciding as Tune's `ASHAScheduler` does with one bracket."""

import math
from bisect import insort
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_tune.model.events import Mode
from otel_tune.simulator.change import Asha
from otel_tune.timeline.curve import Point

# Of a trial's length: long enough to tell trials apart, and leaving room for two rungs.
GRACE_SHARE = 1 / 8


def advised_grace(length: float) -> int:
    return max(1, round(length * GRACE_SHARE))


class Check(NamedTuple):
    """A result at which a trial may be stopped."""

    point: Point
    rung: int | None
    """None at `max_t`, where every trial is."""


class Rungs:
    def __init__(self, asha: Asha, max_t: int, mode: Mode) -> None:
        factor = asha.reduction_factor
        count = int(math.log(max_t / asha.grace_period) / math.log(factor) + 1)
        self._milestones = [asha.grace_period * factor**rung for rung in range(count)]
        self._scores: list[list[float]] = [[] for _ in range(count)]
        self._quantile = 1 - 1 / factor
        self._max_t = max_t
        self._sign = mode.sign

    def checks(self, points: Sequence[Point]) -> Iterator[Check]:
        """Each result counts at the highest rung that it has reached, and not yet counted at."""
        unvisited = list(range(len(self._milestones)))
        for point in points:
            if point.iteration >= self._max_t:
                yield Check(point, None)
                return
            if unvisited and point.iteration >= self._milestones[unvisited[0]]:
                rung = max(r for r in unvisited if point.iteration >= self._milestones[r])
                unvisited.remove(rung)
                yield Check(point, rung)

    def goes_on(self, check: Check) -> bool:
        """NaN is never below a cut-off, and counts towards none."""
        if check.rung is None:
            return False
        scores, score = self._scores[check.rung], self._sign * check.point.value
        is_poor = bool(scores) and score < self._cutoff(scores)
        if not math.isnan(score):
            insort(scores, score)
        return not is_poor

    def _cutoff(self, scores: list[float]) -> float:
        """NumPy's percentile, which interpolates from the nearer side."""
        below, part = divmod(self._quantile * (len(scores) - 1), 1)
        low, high = scores[int(below)], scores[min(int(below) + 1, len(scores) - 1)]
        return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)
