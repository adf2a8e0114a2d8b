"""Follow the probe's posts on one open call, and decide which are worth recording."""

import linecache
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from otel_tune.diagnosis.progress import progress_of
from otel_tune.diagnosis.standstill import HANG_FACTOR
from otel_tune.model import events as e
from otel_tune.model.evidence import Inspection, ProbeSample, Stack, Wait, Worker
from otel_tune.probe.sampler import first_post_after, tick_of
from otel_tune.util.redaction import clean_text

# For a busy machine, and for the GCS's round trips.
GRACE = 2.0
MAX_RECORDED_REPEATS = 4


class WatchedCall(NamedTuple):
    """An open call that is overdue, or soon will be."""

    trial: int
    actor: int
    began: float
    is_start: bool
    overdue_at: float
    has_history: bool
    worker: Worker | None = None
    """Known once a probe has answered for this actor, so that a missing post means silence."""


class CallMonitor:
    def __init__(self, call: WatchedCall, stall_after: float) -> None:
        self.call = call
        self.next_read = 0.0
        self.read_at = 0.0
        self.latest: ProbeSample | None = None
        self.silent_since: float | None = None
        self.inspected = False
        self.is_known_still = False
        """By the post that was last recorded."""
        self._stall_after = stall_after
        self._recorded: ProbeSample | None = None
        self._signature: tuple[object, ...] = ()
        self._due = call.began + first_post_after(stall_after) + tick_of(stall_after)
        self._first_read: float | None = None
        self._next_inspection = 0.0

    def read(self, post: ProbeSample | None, now: float) -> Iterator[e.Event]:
        call, first = self.call, self.latest is None
        if post is None:
            if call.worker is None:
                return
            post = self.latest or ProbeSample(0, call.worker, 0.0, 0.0, thread_ids=(0, 0))
        self._first_read = now if self._first_read is None else self._first_read
        # The first post that is read may be left over from the actor's previous call.
        if self.latest is None:
            this_call = first_post_after(self._stall_after) <= post.seconds <= now - call.began
            fresh = post.serial > 0 and (call.is_start or (this_call and not post.finished))
        else:
            fresh = post.serial != self.latest.serial
        self.latest = post
        if fresh:
            self._due, self._next_inspection = now + post.next_in, 0.0
            was_silent, self.silent_since = self.silent_since is not None, None
            self.inspected = (
                self.inspected and not progress_of(post).is_advancing and not was_silent
            )
            signature = signature_of(post, self._stall_after)
            if was_silent or signature != self._signature or self._has_doubled(post):
                self._recorded, self._signature = post, signature
                self.is_known_still = progress_of(post).still_for >= self._stall_after
                recorded = post._replace(stack=with_source(post.stack))
                yield e.ProbeSampled(now, call.trial, call.began, recorded)
        elif not first and self.silent_since is None:
            patience = max(self._due, self._first_read + post.next_in) + GRACE
            if now > patience:
                self.silent_since, self.inspected = self._due, False
                yield e.WentSilent(now, call.trial, call.began, self._due, post.worker)

    def needs_inspection(self, now: float) -> bool:
        """Only for what would be called a stall, as it starts a process and may signal."""
        post, call = self.latest, self.call
        if self.inspected or post is None or now < call.overdue_at:
            return False
        if self.silent_since is not None:
            return now - self.silent_since >= self._stall_after and now >= self._next_inspection
        if not self.is_known_still:
            return False
        progress = progress_of(post)
        wait = progress.wait
        # With no history it is only a note for long, but the warning should have its stacks.
        is_late = progress.still_for >= (HANG_FACTOR - 2) * self._stall_after
        suspect = call.has_history or (is_late and bool(post.waiting_children))
        suspect = progress.is_deadlocked or (suspect and not post.waits_on_ray)
        suspect = suspect and post.ray_wait is None
        suspect = suspect and not (wait and wait.has_timeout and not wait.repeats)
        return suspect and progress.still_for >= self._stall_after

    def saw(self, inspection: Inspection, now: float) -> None:
        """If the inspection did not explain a silence, repeat it when the silence has doubled."""
        if self.silent_since is not None and inspection.state in ("alive", "unknown"):
            self.inspected, self._next_inspection = False, now + (now - self.silent_since)

    def _has_doubled(self, post: ProbeSample) -> bool:
        """Each doubling of the age is recorded, so a long call costs the journal a few records."""
        return self._recorded is None or post.seconds >= 2 * self._recorded.seconds


def signature_of(post: ProbeSample, stall_after: float) -> tuple[object, ...]:
    """All that a rule would go by. A post is recorded if this has changed."""
    progress = progress_of(post)
    still = progress.still_for >= stall_after
    spins = int(progress.spinning_for / stall_after)
    signature = (post.finished, post.failing_for >= stall_after, min(spins, 6), spins.bit_length())
    if not still:
        return signature
    waits = {_wait_signature(wait) for wait in progress.other_waits}
    own = _wait_signature(progress.wait) if progress.wait else None
    # A loop that retries makes a new call of the same actor each time.
    awaited = post.ray_wait and {ref.actor_id or ref.task_id for ref in post.ray_wait.tasks}
    collective = post.activity.collective if post.activity else ""
    return *signature, progress.is_deadlocked, own, waits, awaited, collective


def _wait_signature(wait: Wait) -> tuple[object, ...]:
    """Once a wait has repeated often, further repeats are not worth recording."""
    if wait.repeats > MAX_RECORDED_REPEATS:
        return (wait.in_for_loop,)
    return wait.repeats, wait.has_timeout


@lru_cache(maxsize=64)  # Trials that stall together share a stack.
def with_source(stack: Stack) -> Stack:
    """Add the text of the user's lines, from the driver's copy of each file."""
    return tuple(
        frame._replace(source=clean_text(linecache.getline(frame.file, frame.line).strip(), 160))
        if frame.is_users
        else frame
        for frame in stack
    )


def inspection_with_source(inspection: Inspection) -> Inspection:
    children = tuple(
        child._replace(stack=with_source(child.stack)) for child in inspection.children
    )
    return inspection._replace(stack=with_source(inspection.stack), children=children)
