"""Count the steps that a trial takes again after a pause, a retry or a restore.

Tune's iteration tells only what Tune restored. A trial may resume from files of its own, or start
afresh though it was given a checkpoint, so its own count and its objective are heard too.
"""

from typing import NamedTuple

from otel_tune.model.events import Resumed
from otel_tune.model.summary import Comeback, Lapse, RedoingSummary, Redone


class Values(NamedTuple):
    """Of the objective."""

    first: float | None
    """None if it came in an earlier run, whose recording is not at hand."""
    before: float
    now: float


class Redoing:
    __slots__ = ("comeback", "first_value", "position", "reach", "redone")

    def __init__(self, position: int, reach: int, first_value: float | None = None) -> None:
        self.first_value = first_value
        """Of the objective, if it came in an earlier run."""
        self.position = position
        """How many steps the trial's present state has had."""
        self.reach = max(position, reach)
        """The most that it ever had."""
        self.redone: list[Redone] = []
        """The reason that holds now comes last."""
        self.comeback: Comeback | None = None

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.redone)

    def first_step(self, comeback: Comeback, back: int, values: Values | None) -> None:
        """`back` is by how many steps Tune's own count has gone back."""
        self.comeback, resumed = None, comeback.resumed or Resumed(0.0, 0)
        is_anothers = comeback.restored and (resumed.borrowed or comeback.reconfigured)
        values = None if comeback.reconfigured else values
        lapse = Lapse.TOO_FEW
        if is_anothers and not resumed.ignored:
            self.position = self.reach = max(0, self.position - back)
        elif resumed.ignored or (back > 0 and not comeback.restored):
            if _went_on(resumed, values):
                self.position = self.reach
            else:
                self.position = 0
                lapse = Lapse.NEVER_LOADED if comeback.restored else Lapse.NONE_WRITTEN
        elif back > 0:
            self.position = max(0, self.position - back * (not _went_on(resumed, None)))
        elif back == 0 and _began_again(resumed, values):
            self.position, lapse = 0, Lapse.NEVER_LOADED
        elif _leapt(resumed, self.position):
            self.position = self.reach
        if self.position < self.reach:
            reason = Redone(comeback.setback, lapse)
            so_far = next((each for each in self.redone if each[:2] == reason[:2]), reason)
            self.redone = [each for each in self.redone if each is not so_far]
            self.redone.append(so_far._replace(times=so_far.times + 1))

    def step_done(self, seconds: float) -> None:
        self.position += 1
        if self.position > self.reach:
            self.reach = self.position
        elif self.redone:
            last = self.redone[-1]
            self.redone[-1] = last._replace(steps=last.steps + 1, seconds=last.seconds + seconds)

    def summary(self) -> RedoingSummary:
        return RedoingSummary(self.position, self.reach, tuple(self.redone), self.comeback)

    @classmethod
    def resume(cls, summary: RedoingSummary) -> "Redoing":
        redoing = cls(summary.position, summary.reach)
        redoing.redone, redoing.comeback = list(summary.redone), summary.comeback
        return redoing


def _went_on(resumed: Resumed, values: Values | None) -> bool:
    """Its own count has risen, or its objective is near the last value or beyond it."""
    if resumed.counter and resumed.counter[1] > resumed.counter[0]:
        return True
    if values is None:
        return False
    first, before, now = values
    if first is None:
        return resumed.counter is None  # Nothing says that it did not.
    return abs(now - before) < abs(now - first) / 2 or (now - before) * (before - first) > 0


def _began_again(resumed: Resumed, values: Values | None) -> bool:
    """A noisy objective may come near its first value by chance, but does not repeat it."""
    if values is None or values.first is None or _went_on(resumed, values):
        return False
    # A loop over epochs may begin again, with weights that were loaded.
    if resumed.counter and resumed.counter[1] <= 1 < resumed.counter[0]:
        return abs(values.now - values.first) < abs(values.now - values.before) / 2
    return values.now == values.first != values.before


def _leapt(resumed: Resumed, position: int) -> bool:
    """By its own count it is several steps past Tune's snapshot, so its own files were newer."""
    then, now = resumed.counter or (0, 0)
    return then > 0 and position * now / then > position + 3
