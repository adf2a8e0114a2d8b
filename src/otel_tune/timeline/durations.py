"""How long things have taken so far, and so when they are overdue."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_tune.timeline.phases import Phase

# Step times wander with load and data; threefold is beyond that, and still comes soon enough.
OVERDUE_FACTOR = 3.0


@dataclass(slots=True)
class DurationStats:
    count: int = 0
    total: float = 0.0
    longest: float = 0.0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.total += seconds
        if seconds > self.longest:
            self.longest = seconds

    def add_many(self, count: int, total: float, longest: float) -> None:
        self.count += count
        self.total += total
        self.longest = max(self.longest, longest)

    @property
    def mean(self) -> float:
        return self.total / self.count if self.count else 0.0


@dataclass(slots=True)
class History:
    """The finished calls of one trial, or of all."""

    by_phase: defaultdict[Phase, DurationStats] = field(
        default_factory=lambda: defaultdict(DurationStats)
    )
    first_steps: DurationStats = field(default_factory=DurationStats)
    """The first step after each start, kept apart because it warms up."""
    longest_extra: float = 0.0
    """The most that a step has added to its trial's mean, as a validation pass does."""

    standstills: int = 0

    @property
    def steps(self) -> int:
        return self.first_steps.count + self.by_phase[Phase.TRAINING].count

    def learn_extra(self, extra: float, stood_still: bool) -> None:
        """One recovered stall must not raise every trial's limit. From the second, it is normal."""
        self.standstills += stood_still
        if not stood_still or self.standstills > 1:
            self.longest_extra = extra

    def of(self, phase: Phase, first_step: bool) -> DurationStats:
        return self.first_steps if first_step else self.by_phase[phase]


class Expectation(NamedTuple):
    """How long a call usually takes, and the age at which it is overdue."""

    usual: float | None
    """None with no history."""
    overdue_after: float
    from_peers: bool = False


def expect(
    phase: Phase, first_step: bool, own: History, peers: History, stall_after: float
) -> Expectation:
    mine, theirs = own.of(phase, first_step), peers.of(phase, first_step)
    if mine.count:
        extra = peers.longest_extra if phase is Phase.TRAINING else 0.0
        return Expectation(
            mine.mean, max(stall_after, OVERDUE_FACTOR * max(mine.longest, mine.mean + extra))
        )
    if phase is Phase.TRAINING and own.first_steps.count:
        longest = max(own.first_steps.longest, theirs.longest, peers.longest_extra)
        return Expectation(own.first_steps.mean, max(stall_after, OVERDUE_FACTOR * longest))
    if theirs.count:
        return Expectation(theirs.mean, max(stall_after, OVERDUE_FACTOR * theirs.longest), True)
    return Expectation(None, stall_after)
