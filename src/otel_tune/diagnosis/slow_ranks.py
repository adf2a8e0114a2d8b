"""A `straggler` inside a trial: one rank that the others wait for, time after time."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Process
from otel_tune.model.nested import RankTimes

# Ranks that take turns at being last all wait about as much, and a few tenths of their time.
WAITING_SHARE = 0.3
# The one that is always last waits less than this part of what the others do.
LAST_WAITS = 1 / 3
# One long wait, as while rank 0 downloads the data, is no pattern.
MIN_WAITS = 5


class SlowRank(NamedTuple):
    process: Process
    times: RankTimes
    others: list[Process]
    others_share: float
    """Of the other ranks' time, how much goes on waiting."""
    lost: float
    """How much longer the trial has taken for it."""

    @property
    def own_share(self) -> float:
        return _share(self.times)


def slow_ranks(run: Run) -> Iterator[SlowRank]:
    for members in run.timeline.trees.by_trial.values():
        groups: defaultdict[str, list[tuple[Process, RankTimes]]] = defaultdict(list)
        for member in members.values():
            if (times := member.process.rank_times) and times.seconds:
                groups[member.process.parent].append((member.process, times))
        yield from filter(None, map(_slowest, groups.values()))


def _slowest(ranks: list[tuple[Process, RankTimes]]) -> SlowRank | None:
    # After a restart of the workers, each rank's latest process counts.
    latest = {process.ordinal: (process, times) for process, times in ranks}
    (process, own), *others = sorted(latest.values(), key=lambda rank: _share(rank[1]))
    if not others or process.trial is None:
        return None
    theirs = median(_share(times) for _, times in others)
    if (
        theirs < WAITING_SHARE
        or _share(own) > LAST_WAITS * theirs
        or median(times.waits for _, times in others) < MIN_WAITS
    ):
        return None
    seconds = min(own.seconds, median(t.seconds - t.longest_wait for _, t in others))
    lost = (theirs - _share(own)) * seconds
    return SlowRank(process, own, [each for each, _ in others], theirs, lost)


def _share(times: RankTimes) -> float:
    rest = times.seconds - times.longest_wait
    return (times.in_collectives - times.longest_wait) / rest if rest > 0 else 0.0
