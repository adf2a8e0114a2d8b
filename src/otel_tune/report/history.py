"""What happened when. The timeline keeps totals; this keeps the rest, in bounded memory."""

import heapq
from collections import Counter, defaultdict, deque
from typing import NamedTuple

from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.model.evidence import Worker
from otel_tune.report.lane import PHASES, Block, Lane
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.series import Series
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import ClosedInterval, Trial
from otel_tune.timeline.views import View

# About 10 MB in the driver, and a page that draws without a pause.
MAX_BLOCKS = 100_000
MAX_DRIVER_CALLS = 5000
# More than a screen has pixels.
MAX_MOMENTS = 2000
MAX_INSPECTIONS = 8
# Besides each trial's first and latest. Every pause and retry makes one.
MAX_ATTEMPTS = 10_000


class Attempt(NamedTuple):
    """One stay on an actor."""

    start: float
    end: float
    worker: Worker | None
    reused: bool
    outcome: e.Status


class Moment(NamedTuple):
    """The run's state at one heartbeat, for the page's charts."""

    at: float
    statuses: tuple[int, ...]
    reserved: e.Resources
    total: e.Resources
    driver_waited: float
    """Since the run began, so that a share stays exact when moments are left out."""
    beyond: e.Resources
    """In use outside the trials' groups, when Ray was last asked."""
    nested: e.Resources
    """The part of that which the trials' own workers hold."""


class RunHistory(View):
    """The view behind the HTML report: lanes, attempts, charts and the driver's calls."""

    def __init__(self, timeline: Timeline, max_blocks: int = MAX_BLOCKS) -> None:
        self.timeline = timeline
        self._max_blocks = max_blocks
        self._reset()

    def _reset(self) -> None:
        self.lanes: defaultdict[int, Lane] = defaultdict(Lane)
        self.grain = 0.0
        """Stretches shorter than this many seconds may have been merged."""
        self.moments: Series[Moment] = Series(MAX_MOMENTS)
        self.heartbeats = 0
        self.driver_calls: list[tuple[float, int, e.DriverCall]] = []
        """The longest, as a heap."""
        self.driver_calls_seen = 0
        self.inspections: dict[int, deque[e.WorkerInspected]] = {}
        self.moments_from = self.timeline.driver.last_heartbeat
        self.driver_waited_before = self.timeline.driver.waited
        self._attempts: defaultdict[int, list[Attempt]] = defaultdict(list)
        self._attempts_ended: Counter[int] = Counter()
        self._attempts_kept = 0
        self._blocks = 0

    def attempts(self, trial: Trial) -> list[Attempt]:
        """Those in the middle may have been left out."""
        ended = self._attempts[trial.number]
        if self._attempts_ended[trial.number] == trial.attempts:
            return ended
        return [*ended, _attempt(trial, self.timeline.now)]

    def summary_restored(self) -> None:
        self._reset()
        for number, trial in self.timeline.trials.items():
            steps = trial.history.steps
            seconds = [trial.closed_seconds[phase] for phase in PHASES]
            self.lanes[number].add_block(Block(trial.added_at, trial.since, steps, seconds))
            # A summary has the latest attempt, but not when a pause or a retry ended it.
            self._attempts_ended[number] = trial.attempts - (trial.actor is not None)
            if trial.ended_at is not None:
                self._end_attempt(trial)
            if (evidence := trial.evidence) and evidence.inspection:
                self.event_applied(
                    e.WorkerInspected(self.timeline.now, number, trial.since, evidence.inspection)
                )
        self._blocks = len(self.lanes)

    def interval_closed(self, closed: ClosedInterval) -> None:
        interval = closed.interval
        lane, start = self.lanes[closed.trial.number], interval.start
        if interval.parts:
            *earlier, (_, start, _) = interval.pieces()
            for piece in earlier:
                self._blocks += lane.add(*piece, 0, self.grain)
        steps = 0 if interval.iteration is None else 1
        if interval.sum_of and interval.phase is Phase.TRAINING:
            steps = interval.sum_of
        if lane.add(interval.phase, start, interval.end, steps, self.grain):
            self._blocks += 1
        # A lane can't have less than one block.
        while self._blocks > self._max_blocks + len(self.lanes):
            self._coarsen()

    def trial_ended(self, trial: Trial) -> None:
        self._end_attempt(trial)

    def event_applied(self, event: e.Event) -> None:
        if isinstance(event, e.Heartbeat):
            self._take_moment(event.at)
        elif isinstance(event, e.DriverCall):
            self.driver_calls_seen += 1
            heapq.heappush(self.driver_calls, (event.seconds, self.driver_calls_seen, event))
            if len(self.driver_calls) > MAX_DRIVER_CALLS:
                heapq.heappop(self.driver_calls)
        elif isinstance(event, e.StatusChanged):
            if (trial := self.timeline.trials[event.trial]).actor is None:
                self._end_attempt(trial)
        elif isinstance(event, e.WorkerInspected):
            self.inspections.setdefault(event.trial, deque(maxlen=MAX_INSPECTIONS)).append(event)

    def _end_attempt(self, trial: Trial) -> None:
        if self._attempts_ended[trial.number] == trial.attempts:
            return
        self._attempts_ended[trial.number] = trial.attempts
        self._attempts[trial.number].append(_attempt(trial, trial.since))
        self._attempts_kept += 1
        if self._attempts_kept > MAX_ATTEMPTS + 2 * len(self._attempts):
            for attempts in self._attempts.values():
                del attempts[1 : (len(attempts) + 1) // 2]
            self._attempts_kept = sum(map(len, self._attempts.values()))

    def _take_moment(self, at: float) -> None:
        timeline = self.timeline
        statuses = tuple(timeline.statuses[status] for status in e.Status)
        self.heartbeats += 1
        cluster = timeline.cluster
        self.moments.add(
            Moment(
                at,
                statuses,
                timeline.reserved(),
                cluster.total,
                timeline.driver.waited,
                placement.total([cluster.min_used, cluster.used_beyond]),
                timeline.nested_held(),
            )
        )

    def _coarsen(self) -> None:
        lengths = sorted(length for lane in self.lanes.values() for length in lane.lengths())
        # Twice what most blocks last, so that one pass frees room for a long time.
        self.grain = 2 * max(self.grain, lengths[len(lengths) * 3 // 4], 0.001)
        for lane in self.lanes.values():
            lane.coarsen(self.grain)
        self._blocks = sum(map(len, self.lanes.values()))


def _attempt(trial: Trial, end: float) -> Attempt:
    return Attempt(trial.attempt_began, end, trial.worker, trial.actor_reused, trial.status)
