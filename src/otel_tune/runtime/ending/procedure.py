"""The steps of ending one trial. They block, so each caller has a thread of its own."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from msgspec.structs import replace

from otel_tune.diagnosis.killing import Fate
from otel_tune.diagnosis.run import Run
from otel_tune.hooks.killer import Killer, OpenCalls
from otel_tune.inspector.inspector import Inspector
from otel_tune.inspector.visit import Visit
from otel_tune.model import events as e
from otel_tune.model.evidence import ProcessStacks
from otel_tune.report.actions import stack_lines
from otel_tune.runtime.ending.targets import Target, actor_of, due_cases, stalled_target
from otel_tune.util.guard import warn_once
from otel_tune.util.redaction import clean_output
from otel_tune.util.settings import Settings
from otel_tune.util.text import printable, some

T = TypeVar("T")

# Workers' posts are read at least four times in `stall_after`, unless the GCS is down.
MIN_WAIT_FOR_POSTS = 20.0
MAX_RECORDED_PROCESSES = 8
MAX_RECORDED_THREADS = 4
_POLL = 0.05
_LEAVE_WITHIN = 0.3
_WHY = {
    e.Action.KILL: "as OTEL_TUNE_ON_STALL=kill asks",
    e.Action.KILL_BY_HAND: "on a request from `otel-tune kill`",
}


class LiveRun(Protocol):
    """What the recorder offers to other threads."""

    settings: Settings
    now: Callable[[], float]

    def emit(self, event: e.Event, /) -> None: ...

    def look(self, question: Callable[[Run], T]) -> T: ...

    def say(self, text: str) -> None: ...


class Procedure:
    """Its methods raise `UnansweredError` if the recorder or Tune's loop is held up."""

    def __init__(self, run: LiveRun, inspector: Inspector, killer: Killer) -> None:
        self._visits: set[Visit] = set()
        self._reaping: set[Visit] = set()
        self._run_is_over = threading.Event()
        self._run = run
        self._inspector = inspector
        self._killer = killer

    def close(self, deadline: float) -> None:
        """A kill may have ended the run, and its orphans must not outlive the script."""
        while self._reaping and time.monotonic() < deadline - _LEAVE_WITHIN:
            time.sleep(_POLL)
        self._run_is_over.set()
        while self._visits and time.monotonic() < deadline:
            time.sleep(_POLL)

    @contextlib.contextmanager
    def _visit(self, target: Target) -> Iterator[Visit]:
        self._visits.add(visit := Visit(target.workers, self._run_is_over))
        try:
            with contextlib.closing(visit):
                yield visit
        finally:
            self._reaping.discard(visit)
            self._visits.discard(visit)

    def take_stacks(self, target: Target) -> list[ProcessStacks]:
        with self._visit(target) as visit:
            return visit.survey(may_signal=self._run.settings.signals)

    def end_on_request(self, target: Target) -> str | None:
        """Returns what was done, or None if the trial had left that actor."""
        with self._visit(target) as visit:
            stacks = visit.survey(may_signal=self._run.settings.signals)
            return self._kill(target, e.Action.KILL_BY_HAND, visit, stacks, None)

    def end_if_still_stalled(self, target: Target) -> None:
        # Named first: if they are still open after the second look, it was a look at them.
        if not (calls := self._killer.open_calls(target.actor)):
            return
        with self._visit(target) as visit:
            stacks = visit.survey(may_signal=self._run.settings.signals)
            if (fresh := self._look_again(target)) is None:
                return
            if obstacle := visit.obstacle(stacks):
                line = f"trial {target.trial_id} is left alone for now, since {obstacle}."
                warn_once(line, key="a trial is left alone")
                return
            self._kill(fresh, e.Action.KILL, visit, stacks, calls)

    def _look_again(self, target: Target) -> Target | None:
        """Diagnose it anew, from posts that are read after this moment."""
        asked_at = self._run.now()
        deadline = time.monotonic() + max(MIN_WAIT_FOR_POSTS, self._run.settings.stall_after)
        while self._inspector.last_read(target.trial, target.call_began) <= asked_at:
            if time.monotonic() > deadline or self._run_is_over.wait(_POLL):
                return None

        def diagnose(run: Run) -> Target | None:
            for case, fate in due_cases(run):
                if actor_of(case) == target.actor and fate is Fate.TO_BE_ENDED:
                    return stalled_target(run, case)
            return None

        fresh = self._run.look(diagnose)
        return fresh if fresh and fresh.call_began == target.call_began else None

    def _kill(
        self,
        target: Target,
        action: e.Action,
        visit: Visit,
        stacks: Sequence[ProcessStacks],
        still_open: OpenCalls | None,
    ) -> str | None:
        whose = target.trial_id + "'s old process" * target.is_left_behind
        done = f"{e.WE_ENDED} {whose}, {_WHY[action]}; {target.outcome}."
        summary, kept = f"{done} {target.seen}".strip(), _worth_keeping(stacks, target)
        acted = e.Acted(
            0.0, action, target.trial, summary, target.stood_for, kept, target.earlier_kills_helped
        )
        reason = clean_output("\n".join(map(printable, [summary, *stack_lines(kept)])))

        def record() -> None:
            self._reaping.add(visit)
            self._run.emit(replace(acted, at=self._run.now()))

        visit.recount()
        if not self._killer.kill(target.actor, target.trial_id, still_open, reason, record):
            return None
        self._run.say(printable(f"otel-tune: {summary.removeprefix('otel-tune ')}"))
        if survivors := visit.reap():
            pids = some(list(map(str, survivors)))
            line = f"SIGKILL has not ended pid {pids} of trial {target.trial_id}."
            warn_once(line, key="SIGKILL has not ended")
            return f"{reason}\n{printable(line)}"
        return reason


def _worth_keeping(stacks: Sequence[ProcessStacks], target: Target) -> tuple[ProcessStacks, ...]:
    """Each place once, in the order of `target.workers`, with every worker's children after it."""
    places = {known.worker[:2]: index for index, known in enumerate(target.workers)}
    ranked, rank = [], 0
    for process in stacks:
        rank = places.get((process.host, process.pid), rank)
        ranked.append((rank, process._replace(threads=process.threads[:MAX_RECORDED_THREADS])))
    kept: dict[object, ProcessStacks] = {}
    for _, process in sorted(ranked, key=lambda row: row[0]):
        if process.threads:
            kept.setdefault(tuple(thread.stack for thread in process.threads), process)
    return tuple(kept.values())[:MAX_RECORDED_PROCESSES]
