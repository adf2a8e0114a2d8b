"""From the evidence on one open call: whether it stands still, why, and how serious that is."""

import math
from typing import NamedTuple

from otel_tune.diagnosis.progress import Progress, progress_of
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Name, Severity
from otel_tune.model.evidence import BACKWARD, Wait
from otel_tune.timeline.durations import Expectation
from otel_tune.timeline.trial import CallEvidence

# A busy loop looks like a long validation pass, so its limit is this many times the usual.
SPIN_FACTOR = 5
# What might still end by itself is taken for a hang at this many times its limit.
HANG_FACTOR = 10
# A request, a Retry-After sleep and the same request again are not yet a loop.
MIN_REPEATS = 3
# An inspection has nearly always returned by then, and it may show that the process is gone.
INSPECTION_WITHIN = 20.0


class State(Name):
    BLOCKED = "blocked"
    SPINNING = "spinning"
    GIL_HELD = "gil_held"
    UNREACHABLE = "unreachable"


class Cause(Name):
    DEADLOCK = "deadlock"
    UNTIMED_WAIT = "untimed_wait"
    WAIT_LOOP = "wait_loop"
    FOR_LOOP_OF_WAITS = "for_loop_of_waits"
    TIMED_WAIT = "timed_wait"
    ANOTHER_THREADS_WAIT = "another_threads_wait"
    UNKNOWN_WAIT = "unknown_wait"
    BUSY_LOCK = "busy_lock"
    RAY_WAIT = "ray_wait"
    UNSEEN_WORK = "unseen_work"
    UNWATCHED_ACTOR = "unwatched_actor"
    WAIT_CYCLE = "wait_cycle"
    COLLECTIVE = "collective"
    COLLECTIVE_MISMATCH = "collective_mismatch"
    BUSY_LOOP = "busy_loop"
    GIL_HELD = "gil_held"
    PROCESS_STOPPED = "process_stopped"
    NODE_SILENT = "node_silent"
    PROBE_SILENT = "probe_silent"
    PROBE_FAILING = "probe_failing"


_STATES = {
    Cause.BUSY_LOOP: State.SPINNING,
    Cause.GIL_HELD: State.GIL_HELD,
    Cause.PROCESS_STOPPED: State.UNREACHABLE,
    Cause.NODE_SILENT: State.UNREACHABLE,
    Cause.PROBE_SILENT: State.UNREACHABLE,
    Cause.PROBE_FAILING: State.UNREACHABLE,
}
_CERTAIN = (
    Cause.DEADLOCK,
    Cause.PROCESS_STOPPED,
    Cause.NODE_SILENT,
    Cause.WAIT_CYCLE,
    Cause.COLLECTIVE_MISMATCH,
)
# Each of these ends by itself, or might for all we know. None is ever critical.
MAY_END_BY_ITSELF = (
    Cause.TIMED_WAIT,
    Cause.ANOTHER_THREADS_WAIT,
    Cause.FOR_LOOP_OF_WAITS,
    Cause.UNKNOWN_WAIT,
    Cause.BUSY_LOCK,
    Cause.UNSEEN_WORK,
    Cause.UNWATCHED_ACTOR,
    Cause.COLLECTIVE,
    Cause.PROBE_SILENT,
    Cause.PROBE_FAILING,
)


class Standstill(NamedTuple):
    cause: Cause
    since: float
    has_deadline: bool = False
    """A wait on the way from the trial to that place has a timeout, which has yet to run out."""

    @property
    def state(self) -> State:
        return _STATES.get(self.cause, State.BLOCKED)

    def limit(self, expected: Expectation) -> float:
        """The age of a call at which this begins to count."""
        return expected.overdue_after * (SPIN_FACTOR if self.cause is Cause.BUSY_LOOP else 1)

    def severity(self, expected: Expectation, now: float) -> Severity:
        if self.cause in _CERTAIN and not self.has_deadline:
            return Severity.CRITICAL
        if self.cause is Cause.RAY_WAIT:  # Nested work is not followed, and may be advancing.
            return Severity.NOTE
        limit = expected.overdue_after if expected.usual is None else self.limit(expected)
        is_hang = now - self.since >= HANG_FACTOR * limit
        if expected.usual is None or self.cause in MAY_END_BY_ITSELF or self.has_deadline:
            return Severity.WARNING if is_hang else Severity.NOTE
        return Severity.CRITICAL if is_hang else Severity.WARNING


def standstill_of(
    run: Run, evidence: CallEvidence, *, is_announced: bool = False
) -> Standstill | None:
    seen = evidence.sample
    if evidence.silent_since is not None:
        # Silence is no sign that a standstill has ended.
        cause = _why_silent(
            run, evidence, math.inf if is_announced else run.now - evidence.silent_since
        )
        return Standstill(cause, evidence.silent_since) if cause else None
    # A failing probe's measurements date from when it began to fail.
    sampled_at = evidence.seen_at - seen.failing_for
    progress = progress_of(seen)
    if progress.still_for >= run.stall_after:
        cause = Cause.RAY_WAIT if seen.waits_on_ray else _why_blocked(progress)
        if seen.activity and seen.activity.collective not in ("", BACKWARD):
            cause = Cause.COLLECTIVE
        return Standstill(cause, sampled_at - progress.still_for)
    if progress.spinning_for >= (SPIN_FACTOR - 1) * run.stall_after:
        return Standstill(Cause.BUSY_LOOP, sampled_at - progress.spinning_for)
    if seen.failing_for >= run.stall_after:
        return Standstill(Cause.PROBE_FAILING, sampled_at)
    return None


def _why_silent(run: Run, evidence: CallEvidence, silent_for: float) -> Cause | None:
    inspection = evidence.inspection.state if evidence.inspection else None
    node_id = evidence.sample.worker.node_id
    if inspection == "gil_held":
        return Cause.GIL_HELD
    if inspection == "gone" or any(node.id == node_id for _, node in run.cluster.lost):
        return None  # Tune is about to hear of it, and that is another finding.
    if inspection == "frozen":
        return Cause.PROCESS_STOPPED
    if inspection == "no_answer":
        return Cause.NODE_SILENT
    patience = run.stall_after + (0.0 if inspection else INSPECTION_WITHIN)
    return Cause.PROBE_SILENT if silent_for >= patience else None


def _why_blocked(progress: Progress) -> Cause:
    # Old recordings do not say what the wait was.
    own = _kind_of(progress.wait) if progress.wait else Cause.UNTIMED_WAIT
    if progress.is_deadlocked and own is not Cause.TIMED_WAIT:
        return Cause.DEADLOCK
    others = set(map(_kind_of, progress.other_waits))
    if own is Cause.UNTIMED_WAIT and not others.isdisjoint(MAY_END_BY_ITSELF):
        return Cause.ANOTHER_THREADS_WAIT
    return own


def _kind_of(wait: Wait) -> Cause:
    if wait.repeats >= MIN_REPEATS:
        return Cause.FOR_LOOP_OF_WAITS if wait.in_for_loop else Cause.WAIT_LOOP
    if wait.has_timeout is None:
        return Cause.UNKNOWN_WAIT
    return Cause.TIMED_WAIT if wait.has_timeout else Cause.UNTIMED_WAIT
