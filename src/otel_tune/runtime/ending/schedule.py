"""Start the ending of each trial that is due, and say when otel-tune gives up."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.killing import Fate
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.stall_cases import Case
from otel_tune.diagnosis.way_out import why_given_up
from otel_tune.model import events as e
from otel_tune.runtime.ending.procedure import Procedure
from otel_tune.runtime.ending.targets import Target, actor_of, due_cases, stalled_target
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.errands import UnansweredError
from otel_tune.util.guard import guard
from otel_tune.util.text import duration

# Each starts a process on every node of its trial.
MAX_AT_ONCE = 4
# A trial that is spared at the last moment is tried again after ever longer pauses.
FIRST_PAUSE = 15.0
LONGEST_PAUSE = 3600.0


class _Tried(NamedTuple):
    at: float
    pause: float


_NEVER = _Tried(0.0, 0.0)


def forewarning(start: e.RunStarted) -> str | None:
    """For settings under which a kill costs more than a retry."""
    if start.kill_after is None:
        return None
    opening = f"a trial that has certainly hung for {duration(start.kill_after)} will be ended"
    if start.plan.fail_fast:
        return f"{opening}, and with fail_fast set Tune will then end the whole experiment."
    if start.plan.max_failures == 0:
        return (
            f"{opening}, and with max_failures=0 Tune will then mark it ERROR. To have it retried "
            "from its checkpoint, set FailureConfig(max_failures=...)."
        )
    return None


class KillSchedule:
    """On the recorder's thread."""

    def __init__(self, timeline: Timeline, procedure: Procedure) -> None:
        self._timeline = timeline
        self._procedure = procedure
        self._under_way: dict[int | None, threading.Thread] = {}
        self._tried: dict[int | None, _Tried] = {}
        self._left_hanging: set[int | None] = set()
        """All three are by actor, and hold only those that are still there."""

    def review(self, findings: Sequence[Finding]) -> Iterator[e.Acted]:
        """The caller applies each event."""
        timeline, now = self._timeline, self._timeline.now
        began = (
            f.since for f in findings if f.kind is e.Kind.TRIAL_STALLED and f.since is not None
        )
        kill_after = timeline.start.kill_after
        if kill_after is None or now - min(began, default=now) < kill_after:
            return
        run = Run(timeline)
        due = {actor_of(case): (case, fate) for case, fate in due_cases(run)}
        for actor in [actor for actor, job in self._under_way.items() if not job.is_alive()]:
            del self._under_way[actor]
            pause = 2 * self._tried[actor].pause if actor in self._tried else FIRST_PAUSE
            self._tried[actor] = _Tried(now, min(pause, LONGEST_PAUSE))
        self._tried = {actor: tried for actor, tried in self._tried.items() if actor in due}
        self._left_hanging &= timeline.reserved_by.keys()
        for actor in sorted(due, key=lambda actor: self._tried.get(actor, _NEVER)):
            case, fate = due[actor]
            if fate is Fate.TO_BE_ENDED:
                self._start(run, case)
            elif self._is_news(case, fate):
                trial = case.trial.number if fate is Fate.RETRIES_HANG else None
                yield e.Acted(now, e.Action.GIVE_UP, trial, why_given_up(fate, case.trial.id))

    def _is_news(self, case: Case, fate: Fate) -> bool:
        if fate is Fate.EVERYTHING_HANGS:
            streak = self._timeline.actions.streak
            return streak is not None and not streak.is_given_up
        is_news = actor_of(case) not in self._left_hanging
        self._left_hanging.add(actor_of(case))
        return is_news

    def _start(self, run: Run, case: Case) -> None:
        actor = actor_of(case)
        at, pause = self._tried.get(actor, _NEVER)
        if len(self._under_way) >= MAX_AT_ONCE or actor in self._under_way or run.now < at + pause:
            return
        if target := stalled_target(run, case):
            job = threading.Thread(
                target=self._end, args=(target,), name="otel-tune-ending", daemon=True
            )
            self._under_way[actor] = job
            job.start()

    def _end(self, target: Target) -> None:
        with guard("ending a trial"), contextlib.suppress(UnansweredError):
            self._procedure.end_if_still_stalled(target)
