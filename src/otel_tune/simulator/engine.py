"""Run jobs through a cluster as Tune would, and say how long that takes.

Cores and the driver are shared as fluids. Jobs keep their recorded pace until together they ask
for more than there is, and then all slow down alike. So starts and work advance on one clock,
which runs slow at such times, and what only waits is on the wall clock.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from otel_tune.model.placement import EPSILON


class Job(NamedTuple):
    """What one trial needs. A pause or a retry makes another stay, and all are taken as equal."""

    trial: str
    share: float
    """Of the cluster."""
    stays: int
    start: float
    """The seconds for which a new process starts, if it has a core to itself."""
    setup: float
    reset: float
    """What a reused actor takes in place of those two."""
    work: float
    """Of all stays."""
    teardown: float
    driver: float
    """The driver's seconds that it takes."""
    is_paused: bool = False
    """Its later stays follow pauses, and not failures."""
    checks: Sequence[float] = ()
    """The parts of its work, from 0 to 1, after which a scheduler may stop it."""


class Conditions(NamedTuple):
    max_concurrent: float = math.inf
    max_pending: float = math.inf
    reuse_actors: bool = False
    handover: float = 0.0
    """From resources coming free until the next trial has them."""
    cores: float = math.inf
    start_cores: float = 0.0
    """What one starting process uses of them. Likewise the next, for a trial at work."""
    work_cores: float = 0.0


class Outcome(NamedTuple):
    seconds: float
    peak_concurrency: int
    is_core_bound: bool
    is_driver_bound: bool


Judge = Callable[[Job, int], bool]
"""Whether a job goes on after its check of that index."""

# A limit is worth naming once it has added this share to the run.
NOTABLE_SLOWING = 0.05


@dataclass(slots=True, eq=False)
class _Stay:
    job: Job
    left: int
    """Stays of this job, this one included."""
    check: int = 0
    load: float = 0.0
    """On the driver."""

    @property
    def is_resumption(self) -> bool:
        return self.job.is_paused and self.left < self.job.stays


class _Clock:
    """The time of things that advance at one rate, and what is due on it."""

    def __init__(self) -> None:
        self.now = 0.0
        self._due: list[tuple[float, int, Callable[[_Stay], None], _Stay]] = []
        self._order = count()

    def after(self, seconds: float, then: Callable[[_Stay], None], stay: _Stay) -> None:
        heapq.heappush(self._due, (self.now + seconds, next(self._order), then, stay))

    @property
    def until_next(self) -> float:
        return max(0.0, self._due[0][0] - self.now) if self._due else math.inf

    def fire(self) -> None:
        self.now, _, then, stay = heapq.heappop(self._due)
        then(stay)


class _Engine:
    def __init__(self, jobs: Iterable[Job], conditions: Conditions, judge: Judge | None) -> None:
        self._conditions = conditions
        self._judge = judge
        self._unsuggested = deque(jobs)
        self._queues: dict[tuple[float, bool], deque[tuple[int, _Stay]]] = {}
        """By share, since Ray places a small request while a large one waits, and by resumption."""
        self._arrivals = count()
        self._starting: dict[_Stay, None] = {}
        self._wall, self._fluid = _Clock(), _Clock()
        self._live = self._pending = self._resuming = self._working = self._holding = self._peak = 0
        self._used = self._driver_load = 0.0

    def run(self) -> Outcome:
        given, wall, fluid = self._conditions, self._wall, self._fluid
        lost_to_cores = lost_to_driver = 0.0
        self._place()
        while self._holding:
            wanted = len(self._starting) * given.start_cores + self._working * given.work_cores
            by_cores = min(1.0, given.cores / wanted) if wanted else 1.0
            by_driver = 1.0 / max(1.0, self._driver_load)
            rate = min(by_cores, by_driver)
            on_wall, on_fluid = wall.until_next, fluid.until_next / rate
            wait = min(on_wall, on_fluid)
            wall.now += wait
            fluid.now += wait * rate
            lost_to_cores += wait * (1 - by_cores)
            lost_to_driver += wait * (1 - by_driver)
            (wall if on_wall <= on_fluid else fluid).fire()
            self._place()
        notable = NOTABLE_SLOWING * self._wall.now
        return Outcome(
            self._wall.now, self._peak, lost_to_cores > notable, lost_to_driver > notable
        )

    def _suggest(self) -> None:
        while self._unsuggested and self._live < self._conditions.max_concurrent:
            self._live += 1
            job = self._unsuggested.popleft()
            self._enqueue(_Stay(job, job.stays))

    def _enqueue(self, stay: _Stay) -> None:
        queue = self._queues.setdefault((stay.job.share, stay.is_resumption), deque())
        queue.append((next(self._arrivals), stay))

    def _dequeue(self, fits: Callable[[float, bool], bool]) -> _Stay | None:
        heads = [(queue[0][0], key) for key, queue in self._queues.items() if fits(*key)]
        if not heads:
            return None
        _, stay = self._queues[key := min(heads)[1]].popleft()
        if not self._queues[key]:
            del self._queues[key]
        return stay

    def _may_start(self, share: float, is_resumption: bool) -> bool:
        """A scheduler chooses the same paused trial until it runs, so they resume one by one."""
        return self._used + share <= 1 + EPSILON and not (is_resumption and self._resuming)

    def _place(self) -> None:
        self._suggest()
        while self._pending < self._conditions.max_pending and (
            stay := self._dequeue(self._may_start)
        ):
            self._used += stay.job.share
            self._holding += 1
            self._stage(stay, stay.job.start + stay.job.setup)
            self._starting[stay] = None
            self._fluid.after(stay.job.start, self._started, stay)

    def _stage(self, stay: _Stay, until_ready: float) -> None:
        job = stay.job
        stay.load = job.driver / (until_ready * job.stays + job.work or 1.0)
        self._driver_load += stay.load
        self._pending += 1
        self._peak = max(self._peak, self._pending + self._working)
        self._resuming += stay.is_resumption

    def _unstage(self, stay: _Stay) -> None:
        self._pending -= 1
        self._resuming -= stay.is_resumption

    def _started(self, stay: _Stay) -> None:
        if stay in self._starting:
            del self._starting[stay]
            self._wall.after(stay.job.setup, self._ready, stay)

    def _ready(self, stay: _Stay) -> None:
        self._unstage(stay)
        self._working += 1
        self._work(stay)

    def _work(self, stay: _Stay) -> None:
        job, check = stay.job, stay.check
        done = job.checks[check - 1] if check else 0.0
        if check < len(job.checks):
            self._fluid.after(job.work * (job.checks[check] - done), self._checked, stay)
        else:
            self._fluid.after(job.work * (1 - done) / job.stays, self._worked, stay)

    def _checked(self, stay: _Stay) -> None:
        stay.check += 1
        if self._judge is None or self._judge(stay.job, stay.check - 1):
            self._work(stay)
        else:
            self._worked(stay)

    def _worked(self, stay: _Stay) -> None:
        self._working -= 1
        self._driver_load -= stay.load
        if stay.left > 1:
            self._enqueue(_Stay(stay.job, stay.left - 1))
        else:
            self._live -= 1
            self._suggest()
        if self._conditions.reuse_actors and (heir := self._heir(stay.job.share)):
            self._stage(heir, heir.job.reset)
            self._wall.after(self._conditions.handover + heir.job.reset, self._ready, heir)
        else:
            handover = self._conditions.handover * bool(self._queues)
            self._wall.after(stay.job.teardown + handover, self._released, stay)

    def _heir(self, share: float) -> _Stay | None:
        """Tune gives a free actor to the first pending trial, even one whose own is starting."""
        if starting := next((stay for stay in self._starting if stay.job.share == share), None):
            del self._starting[starting]
            self._unstage(starting)
            self._driver_load -= starting.load
            self._released(starting)
            return _Stay(starting.job, starting.left)
        return self._dequeue(lambda other, _: other == share)

    def _released(self, stay: _Stay) -> None:
        self._used -= stay.job.share
        self._holding -= 1


def run_jobs(jobs: Iterable[Job], conditions: Conditions, judge: Judge | None = None) -> Outcome:
    """Each job must fit the cluster, and one with checks must have a single stay."""
    return _Engine(jobs, conditions, judge).run()
