"""Measure what a run asked of its cluster, apart from how it was scheduled."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from statistics import fmean, median
from typing import NamedTuple

from otel_tune.model import placement
from otel_tune.model.events import Resources
from otel_tune.model.nested import Role
from otel_tune.model.profile import Scope
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial

# Importing Ray and a framework keeps a core busy. What a start takes beyond that is waiting.
MAX_START_CPU = 5.0
MAX_START_CPU_WITH_FRAMEWORK = 20.0
# A longer gap before a trial starts has another cause than Ray's handing over of resources.
MAX_HANDOVER = 2.0


class Recorded(NamedTuple):
    trial: Trial
    seconds: dict[Phase, float]


class Workload:
    """It needs only the timeline's totals, so a live run and a compacted one have it too."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        now, begun = timeline.now, (t for t in timeline.trials.values() if t.attempts)
        self.trials = [Recorded(trial, trial.seconds(now)) for trial in begun]
        first = min((self._first_start(each) for each in self.trials), default=now)
        ends = (
            now if t.actor is not None and t.ended_at is None else t.since for t, _ in self.trials
        )
        last = now if timeline.live else max(ends, default=now)
        self.outside = first - timeline.start.at + max(0.0, now - last)
        """The seconds before the first trial and after the last."""
        idle = timeline.idle
        self.driver_outside = min(self.outside, idle.driver_ahead + idle.driver_behind)
        """The part of that in which the driver worked."""

    @staticmethod
    def _first_start(recorded: Recorded) -> float:
        """Of a trial that has had several stays, only the latest's start is known."""
        trial = recorded.trial
        return trial.attempt_began if trial.attempts == 1 else trial.added_at

    @cached_property
    def nodes(self) -> list[Resources]:
        """A cluster that changed is taken as one node of its mean size."""
        timeline = self.timeline
        if not self.cluster_changed:
            return [node.total for node in timeline.cluster.nodes.values()]
        measured = timeline.driver.last_heartbeat or 1.0
        return [
            {
                name: max(1, round(n / measured))
                for name, n in timeline.idle.capacity_seconds.items()
            }
        ]

    @property
    def cluster_changed(self) -> bool:
        return bool(self.timeline.cluster.joined or self.timeline.cluster.nodes_lost)

    @cached_property
    def total(self) -> Resources:
        return placement.total(self.nodes)

    @cached_property
    def cores(self) -> float:
        """The real ones, which Ray's CPUs need not match. Infinite if they are not known."""
        timeline = self.timeline
        samples = (s for actor in timeline.actors.values() for s in actor.samples.samples[-1:])
        each = max((sample.stats.cores for sample in samples), default=0.0)
        machines = {node.address for node in timeline.cluster.nodes.values()}
        return each * len(machines) or math.inf

    @cached_property
    def work_cores(self) -> float:
        """What a trial's processes use on average. 0 with no profile."""
        profiles, trees = self.timeline.profiles, self.timeline.trees
        own = sum(spent.seconds for key, spent in profiles.totals.items() if key[0] is Scope.TRIAL)
        others = sum(used for role, used in trees.cpu_seconds.items() if role is not Role.TRIAL)
        used = (profiles.run.cpu_seconds + others) / own if own else 0.0
        # They can't have used more than there is, so that the replay is not slowed.
        return min(used, self.cores / max(1, self.timeline.peak_concurrency))

    @cached_property
    def starts(self) -> dict[str, float]:
        """By trial: how long a process of its own would have taken to start, alone on the cores."""
        spans = {}
        for trial, seconds in self.trials:
            own = trial.history.by_phase[Phase.STARTING]
            if own.count:
                spans[trial.id] = (trial.attempt_began, trial.attempt_began + own.mean)
            elif trial.phase is Phase.STARTING or not trial.actor_reused:
                spent = seconds[Phase.STARTING] / trial.attempts
                spans[trial.id] = (trial.attempt_began, trial.attempt_began + spent)
        alone = _without_crowding(list(spans.values()), self.cores / self.start_cores)
        return dict(zip(spans, alone, strict=True))

    @cached_property
    def usual_start(self) -> float:
        by_id = self.timeline.by_id
        whole = (
            s for id_, s in self.starts.items() if by_id[id_].history.by_phase[Phase.STARTING].count
        )
        return fmean(list(whole) or [0.0])

    @cached_property
    def start_cores(self) -> float:
        timeline = self.timeline
        most = MAX_START_CPU_WITH_FRAMEWORK if timeline.plan.loads_framework else MAX_START_CPU
        crowd = max(1.0, timeline.peak_concurrency / self.cores)
        own = (trial.history.by_phase[Phase.STARTING] for trial, _ in self.trials)
        quickest = min((each.mean for each in own if each.count), default=0.0)
        return min(1.0, most * crowd / quickest) if quickest else 1.0

    @cached_property
    def usual_setup(self) -> float:
        """On a new actor."""
        fresh = (s[Phase.SETUP] / t.attempts for t, s in self.trials if not t.actor_reused)
        return fmean(list(fresh) or [0.0])

    @cached_property
    def usual_reset(self) -> float:
        reused = (s[Phase.SETUP] / t.attempts for t, s in self.trials if t.actor_reused)
        return fmean(list(reused) or [0.0])

    @cached_property
    def handover(self) -> float:
        ends = sorted(trial.ended_at for trial, _ in self.trials if trial.ended_at is not None)
        gaps = [
            trial.attempt_began - ends[before - 1]
            for trial, _ in self.trials
            if (before := bisect_right(ends, trial.attempt_began))
        ]
        return median([gap for gap in gaps if gap <= MAX_HANDOVER] or [0.0])


def _without_crowding(spans: Sequence[tuple[float, float]], room: float) -> list[float]:
    """Each span's length, had it never shared with more than `room` in all."""
    edges = sorted([(begin, 1) for begin, _ in spans] + [(end, -1) for _, end in spans])
    crowds = accumulate(step for _, step in edges)
    progress, total, before, rate = {}, 0.0, 0.0, 1.0
    for (at, _), crowd in zip(edges, crowds, strict=True):
        progress[at] = total = total + (at - before) * rate
        before, rate = at, min(1.0, room / max(1, crowd))
    return [progress[end] - progress[begin] for begin, end in spans]
