"""Trials' actors. A pause or a retry makes a new one, so few are kept once they have ended."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_tune.model import events as e
from otel_tune.model.evidence import ProcessStats, Worker
from otel_tune.model.summary import CoreUse, StatsSample
from otel_tune.timeline.series import Series

MAX_ENDED = 32
# Past that, the latest few stay, and for each thing that can leak the few that grew most.
KEPT_LATEST = 8
KEPT_GROWERS = 3
CORE_BANDS = 12


class Held(NamedTuple):
    """How much a process holds of each thing that can leak."""

    threads: int
    open_files: int
    processes: int
    memory: int

    @classmethod
    def by(cls, stats: ProcessStats) -> "Held":
        return cls(sum(stats.threads.values()), stats.open_files, stats.processes, stats.memory)


@dataclass(slots=True)
class Actor:
    resources: e.Resources
    group_id: str
    trials: dict[str, None] = field(default_factory=dict)
    """The ids of those that it has served, as an ordered set."""
    last_trial: str = ""
    stays: int = 0
    """A trial that comes back after a pause counts again."""
    worker: Worker | None = None
    samples: Series[StatsSample] = field(default_factory=lambda: Series(16))

    def serve(self, trial_id: str) -> None:
        self.trials[trial_id], self.last_trial = None, trial_id
        self.stays += 1

    def late_growth(self) -> Held:
        """Over the second half of its life, since the first includes warming up."""
        if len(samples := self.samples.samples) < 3:
            return Held(0, 0, 0, 0)
        middle, last = Held.by(samples[(len(samples) - 1) // 2].stats), Held.by(samples[-1].stats)
        return Held(*(after - before for before, after in zip(middle, last, strict=True)))

    def core_use(self) -> CoreUse | None:
        """None unless it has waited for a core."""
        if not self.samples.samples:
            return None
        stats = self.samples.samples[-1].stats
        waited = stats.waited_for_core
        return CoreUse(stats.ran, waited, waited, self.worker, stats.cores) if waited else None


@dataclass(slots=True)
class CoreBand:
    """Actors that spent a like share of their computing time waiting for a core."""

    use: CoreUse
    trials: dict[str, None]


class Actors(dict[int, Actor]):
    """By number: those that live, and a few that have ended."""

    def __init__(self) -> None:
        super().__init__()
        self.ended: list[int] = []
        self.core_bands: dict[int, CoreBand] = {}
        """CPU totals of evicted actors, keyed by their waiting share in twelfths, rounded up."""

    def end(self, number: int) -> None:
        self.ended.append(number)
        if len(self.ended) <= MAX_ENDED:
            return
        kept = set(self.ended[-KEPT_LATEST:])
        growths = zip(*(self[number].late_growth() for number in self.ended), strict=True)
        for growth in growths:
            ranked = heapq.nlargest(KEPT_GROWERS, zip(growth, self.ended, strict=True))
            kept.update(number for grown, number in ranked if grown > 0)
        for number in self.ended:
            if number not in kept:
                self._forget(self.pop(number))
        self.ended = [number for number in self.ended if number in kept]

    def _forget(self, actor: Actor) -> None:
        if (use := actor.core_use()) is None:
            return
        twelfths = math.ceil(CORE_BANDS * use.waited / (use.ran + use.waited))
        if band := self.core_bands.get(twelfths):
            band.use = total_core_use([band.use, use])
            band.trials |= actor.trials
        else:
            self.core_bands[twelfths] = CoreBand(use, actor.trials)


def total_core_use(uses: Iterable[CoreUse]) -> CoreUse:
    uses = list(uses)
    worst = max(uses, key=lambda use: use.longest_wait)
    return worst._replace(ran=sum(use.ran for use in uses), waited=sum(use.waited for use in uses))
