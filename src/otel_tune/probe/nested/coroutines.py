"""Where an async actor's calls stand while its event loop has nothing to run."""

import gc
import sys
import threading
from typing import Any

from otel_tune.probe.stacks import (
    Position,
    current_frames,
    frames_from,
    safe_getattr,
    users_part,
    variables_of,
)

MAX_COROUTINES = 100


def event_loop_thread() -> threading.Thread | None:
    return next((t for t in threading.enumerate() if t.name.startswith("AsyncIO Thread")), None)


def awaiting_call_path(thread: threading.Thread) -> tuple[Position, ...]:
    """That of a suspended coroutine of the user's, innermost first. Empty under uvloop."""
    frames = frames_from(current_frames().get(thread.ident or 0))
    loop_frame = next((frame for frame in frames if frame.f_code.co_name == "run_forever"), None)
    if loop_frame is None:
        return ()
    tasks = sys.modules["asyncio"].all_tasks(variables_of(loop_frame)["self"])
    # Tasks are numbered as they are made, so this puts the oldest first.
    oldest = sorted(tasks, key=lambda task: (len(task.get_name()), task.get_name()))
    paths = (_call_path(task.get_coro()) for task in oldest[:MAX_COROUTINES])
    return next(filter(users_part, paths), ())


def _call_path(coroutine: Any) -> tuple[Position, ...]:
    found = []
    while coroutine is not None:
        if frame := safe_getattr(coroutine, "cr_frame"):
            found.append(Position(frame.f_code, frame.f_lineno or 0, frame.f_lasti))
        coroutine = getattr(coroutine, "cr_await", None)
        if type(coroutine).__name__ == "coroutine_wrapper":  # As Ray's Cython code awaits them.
            (coroutine,) = gc.get_referents(coroutine)
    return tuple(reversed(found))
