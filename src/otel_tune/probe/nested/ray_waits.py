"""Which tasks and actor calls a thread waits for, read from the frames of Ray's waiting calls."""

from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from otel_tune.model.evidence import RayWait
from otel_tune.probe.nested.ids import task_ref
from otel_tune.probe.ownership import owner
from otel_tune.probe.stacks import Position, variables_of, waits_on_ray

MAX_TASKS = 64
# Turning references into ids holds the GIL, so only so many are looked at.
MAX_REFERENCES = 5000
# By the function in Ray's worker.py, the variable that holds the references.
_REFERENCES = {"get_objects": "object_refs", "wait": "ray_waitables"}
# What `ray.wait` puts in place of no timeout.
_FOR_EVER = 10**6
# `ref.future().result()` and `await ref` wait in these.
_FUTURES = ("/concurrent/futures/_base.py", "/asyncio/base_events.py")


class RayWaitReader:
    """Follows one thread from sample to sample."""

    def __init__(self, pending: Callable[[], frozenset[bytes]]) -> None:
        self.wait: RayWait | None = None
        self.was_answered = False
        """A task, or a call that it waited for, has just finished, and it waits again."""
        self._pending = pending
        self._awaited: frozenset[bytes] = frozenset()
        self._pending_before: frozenset[bytes] = frozenset()

    def read(self, call_path: Sequence[Position], frames: Sequence[FrameType]) -> None:
        """`frames` are the innermost of this thread, and then of those that may work for it."""
        found = [each for frame in frames if (each := _references_in(frame))]
        through_library = waits_on_ray(call_path) or any(
            position.code.co_filename.replace("\\", "/").endswith(_FUTURES)
            for position in call_path
        )
        pending = self._pending() if found or through_library else frozenset()
        timeout = found[0][1] if found and _references_in(frames[0]) else None
        if found:
            ids = list(dict.fromkeys(task for tasks, _ in found for task in tasks))
            awaited = [task for task in ids if task in pending]
            # If none is this process's own, it was handed the references.
            shown = awaited or ids
        else:
            # The library's own calls come and go, as do its messages to bookkeeping actors.
            shown, awaited = sorted(pending & self._pending_before), []
        is_waiting = bool(found or pending or waits_on_ray(call_path))
        # Any of its tasks may be an input of what it waits for, and too short to be seen running.
        finished = self._pending_before - pending
        self.was_answered = is_waiting and any(
            task in self._awaited or not task_ref(task).actor_id for task in finished
        )
        self._awaited, self._pending_before = frozenset(awaited), pending
        tasks = tuple(map(task_ref, shown[:MAX_TASKS]))
        self.wait = RayWait(tasks, timeout) if is_waiting else None


def _references_in(frame: FrameType) -> tuple[list[bytes], float | None] | None:
    name = _REFERENCES.get(frame.f_code.co_name)
    if name is None or owner(frame.f_code.co_filename) != "ray":
        return None
    variables = variables_of(frame)
    if not isinstance(references := variables.get(name), list):
        return None
    timeout = variables.get("timeout")
    has_timeout = isinstance(timeout, int | float) and 0 <= timeout < _FOR_EVER
    # A generator names its task through the reference that marks its end.
    plain: list[Any] = [getattr(r, "_generator_ref", r) for r in references[:MAX_REFERENCES]]
    ids = [each.task_id().binary() for each in plain if hasattr(each, "task_id")]
    return ids, float(timeout) if has_timeout else None  # type: ignore[arg-type]
