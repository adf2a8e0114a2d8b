"""Judge a probe's sample: is the call advancing, standing still, spinning or deadlocked?

Using the CPU, moving data and getting answers are progress. Going from one wait to the next is not,
and neither is a helper thread that ticks beside the user's.
"""

from typing import NamedTuple

from otel_tune.model.evidence import Activity, ProbeSample, Signal, Wait

# In cores. Polling and heartbeats stay well under the first; a helper thread that works in bursts
# stays under the second.
BUSY = 0.05
HELPER_BUSY = 0.6
# Above what log lines, liveness pings and error pages move, below the slowest useful transfer.
BYTES_PER_SECOND = 4000
# A loop that passes through more chains of functions is doing work, not waiting for a flag.
MAX_SPIN_CALL_PATHS = 4

# These show work even in a loop that would otherwise count as spinning.
_MOVING_DATA = {
    Signal.THREAD_BYTES.value: BYTES_PER_SECOND,
    Signal.CHILDREN_CPU.value: BUSY,
    Signal.CHILD_BYTES.value: BYTES_PER_SECOND,
    Signal.GPU_BUSY.value: 1.0,
}
PROGRESS_LEVELS: dict[str, float] = {
    Signal.THREAD_CPU.value: BUSY,
    Signal.PROCESS_CPU.value: HELPER_BUSY,
    Signal.ANSWERED_ON_SOCKET.value: 1.0,
    Signal.MOVED_ON.value: 1.0,
    **_MOVING_DATA,
    # Native pools, as in TensorFlow or Arrow, count together. Ray's own threads use about 0.01.
    Signal.NATIVE_CPU.value: 0.15,
    Signal.OTHER_THREAD_CPU.value: HELPER_BUSY,
    # On a crowded machine bursts stretch, so then only a thread that never sleeps counts.
    Signal.OTHER_THREAD_RUNNABLE.value: 0.95,
    Signal.JOINED_THREAD_RUNNABLE.value: BUSY,
    Signal.JOINED_THREAD_BYTES.value: BYTES_PER_SECOND,
    Signal.OTHER_THREAD_MOVED_ON.value: 1.0,
}
"""A call with any signal at its level, or above, is not standing still."""


class Progress(NamedTuple):
    still_for: float
    spinning_for: float
    is_advancing: bool
    is_deadlocked: bool
    """It waits with no timeout, and nothing in the process or its children is due to wake."""
    wait: Wait | None
    """Its `repeats` count only since the call last advanced, as do those of `other_waits`."""
    other_waits: tuple[Wait, ...]


def progress_of(sample: ProbeSample) -> Progress:
    if (activity := sample.activity) is None:
        # Older probes wrote their verdicts, with "unknown" while they were failing.
        is_advancing = sample.between_calls or sample.advancing_by not in ("", "unknown")
        verdicts = (sample.still_for, sample.spinning_for, is_advancing, sample.deadlocked)
        return Progress(*verdicts, sample.wait, sample.other_waits)
    still_for = activity.quiet_for(PROGRESS_LEVELS.items())
    spinning_for = _spinning_for(activity)
    is_fresh = activity.watched_for > 0 and not sample.sampling_error
    return Progress(
        still_for,
        spinning_for,
        is_advancing=is_fresh and not still_for and not spinning_for,
        is_deadlocked=still_for > 0 and _is_deadlocked(activity, still_for),
        wait=sample.wait and _since_progress(sample.wait, still_for),
        other_waits=tuple(_since_progress(wait, still_for) for wait in sample.other_waits),
    )


def has_moved(earlier: ProbeSample | None, later: ProbeSample) -> bool:
    """Whether a call is advancing now, or has advanced since the earlier sample."""
    now = progress_of(later)
    if now.is_advancing or earlier is None:
        return now.is_advancing
    then = progress_of(earlier)
    return max(now.still_for, now.spinning_for) < max(then.still_for, then.spinning_for)


def _spinning_for(activity: Activity) -> float:
    """For how long it has been on the CPU in one small `while` loop, with no data moving."""
    busy = BUSY if activity.is_per_thread else HELPER_BUSY
    breaks = {Signal.OFF_CPU.value: 1 - busy, Signal.LEFT_LOOP.value: 1.0, **_MOVING_DATA}
    return min([activity.quiet_for(breaks.items()), *activity.call_paths_ago[MAX_SPIN_CALL_PATHS:]])


def _is_deadlocked(activity: Activity, still_for: float) -> bool:
    own, children = activity.blocked_in, set(activity.children_blocked_in)
    # A thread that has kept looping all through the standstill is a heartbeat, and wakes nobody.
    others = {
        thread.blocked_in
        for thread in activity.other_threads
        if thread.looped_ago is None or thread.looped_ago >= still_for
    }
    if "other" in children or others & {"other", "poll"}:
        return False
    if not children:
        return own == "untimed"
    if activity.in_pool:  # A pool's idle workers wait untimed too.
        return own == "untimed" and children == {"untimed"}
    # A data loader polls for what its stuck child will never send.
    return (own in ("untimed", "child") or activity.in_loader) and "untimed" in children


def _since_progress(wait: Wait, still_for: float) -> Wait:
    repeats = sum(ago < still_for for ago in wait.repeats_ago)
    return wait if repeats == len(wait.repeats_ago) else wait._replace(repeats=repeats)
