"""Read stacks without touching their variables, and tell the user's frames from the rest."""

import functools
import gc
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar, cast

from otel_tune.model.evidence import Frame, Stack
from otel_tune.probe.ownership import owner

MAX_FRAMES = 40
_RAY_WAITS = ("get", "wait", "get_objects", "_next_sync", "__next__")
_RAY_RUNNERS = ("/ray/data/", "/ray/train/v2/", "/ray/train/trainer.py", "/ray/util/")

_CALLER = operator.attrgetter("f_back")
_WHERE = operator.attrgetter("f_code", "f_lasti", "f_globals")

T = TypeVar("T")
Snapshot = list[tuple[CodeType, int, dict[str, Any]]]
"""Each frame's code, instruction and globals, innermost first."""


class Position(NamedTuple):
    code: CodeType
    line: int
    instruction: int


def current_frames() -> dict[int, FrameType]:
    """`sys._current_frames()`, made safe. Empty with no GIL, where nothing holds frames still."""
    return _without_collection(sys._current_frames) if _has_gil() else {}


def snapshot_of(
    thread: int | None, before: Iterable[None] = (), after: Iterable[None] = ()
) -> Snapshot:
    """One thread's stack. Empty if it has ended, or if there is no GIL to hold it still.

    `before` and `after` are run through in the same call to C, so the GIL can't be taken away.
    """
    frames: list[FrameType] = []
    all_tops = itertools.starmap(sys._current_frames, [()] * _has_gil())
    top = map(operator.methodcaller("get", thread), all_tops)
    # The list is read as it grows, so each frame adds its caller.
    walk = map(frames.extend, [filter(None, itertools.chain(top, map(_CALLER, frames)))])
    rows = itertools.chain(filter(None, walk), map(_WHERE, frames))
    # A frame keeps its variables alive, so none is held when `after` lets go of the GIL.
    after = itertools.chain(map(list.clear, [frames]), after)
    try:
        return _without_collection(functools.partial(list, rows), before, after)
    finally:
        frames.clear()  # After an error too, since `walk` refers to the list.


def _has_gil() -> bool:
    return not hasattr(sys, "_is_gil_enabled") or bool(sys._is_gil_enabled())


def _without_collection(
    builtin: Callable[[], T], before: Iterable[None] = (), after: Iterable[None] = ()
) -> T:
    """Call a C function that makes frame objects, with no garbage collection inside it.

    Python 3.11 makes them on demand, and any allocation may start a collection. One inside
    `sys._current_frames()` can deadlock the process (CPython issue 106883). One inside `f_back` can
    let the other thread free the frame that is being read. Other versions do neither.
    """
    if sys.version_info[:2] != (3, 11):
        calls = itertools.chain(filter(None, before), [builtin], filter(None, after))
        return cast(T, list(map(operator.methodcaller("__call__"), calls))[0])  # noqa: RUF015
    # `map` makes all the calls from C, so no thread, signal handler or fork comes between them.
    # Nobody can see the collector off, or switch it and be overruled, and no lock is needed.
    call = cast(Any, operator).call
    steps: list[Callable[[], Any]] = [gc.disable, builtin]
    enable_if_enabled = itertools.compress([gc.enable], map(call, [gc.isenabled]))
    plan = functools.partial(steps.extend, enable_if_enabled)
    # Made ahead, because making an iterator may start a collection, and so run other threads.
    calls = itertools.chain(filter(None, before), iter([plan]), iter(steps), filter(None, after))
    try:
        return cast(T, list(map(call, calls))[2])
    except Exception:  # An audit hook may refuse the call.
        if gc.enable in steps:
            gc.enable()
        raise


def safe_getattr(owner: object, name: str) -> Any:
    """For attributes that make frame objects or read their variables. None if there is none."""
    return _without_collection(functools.partial(getattr, owner, name, None))


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = safe_getattr(frame, "f_back")


def variables_of(frame: FrameType) -> Mapping[str, Any]:
    """Only for frames of Ray or asyncio: it keeps the values alive until the function returns."""
    return cast(Mapping[str, Any], safe_getattr(frame, "f_locals"))


def positions(frame: FrameType | None) -> tuple[Position, ...]:
    """Innermost first. Unlike frames, these keep none of the user's objects alive."""
    return tuple(Position(f.f_code, f.f_lineno or 0, f.f_lasti) for f in frames_from(frame))


def drop_our_frames(error: BaseException) -> None:
    """Keep a traceback as it would be without us. Python 3.10 ignores this."""
    traceback = error.__traceback__
    while traceback and owner(traceback.tb_frame.f_code.co_filename) == "ours":
        traceback = traceback.tb_next
    error.__traceback__ = traceback


def fold(frames: list[tuple[str, str, int]]) -> Stack:
    """From (function, file, line), outermost first, drop what leads up to the user's code.

    Of Ray's frames below it only the one that was called stays, as `get` in `ray.get`.
    """
    owners = [owner(file) for _, file, _ in frames]
    if "user" in owners:
        first = owners.index("user")
    else:  # Only libraries' code is running, so it begins where Ray calls out.
        after_ray = (
            i for i in range(1, len(owners)) if owners[i - 1 : i + 1] == ["ray", "library"]
        )
        first = next(after_ray, max(0, len(owners) - 5))
    kept: list[Frame] = []
    for index in range(first, len(frames)):
        function, file, line = frames[index]
        plumbing = owners[index] == "ours" or "wrapper" in function or "/tracing/" in file
        follows_ray = bool(kept) and owner(kept[-1].file) == "ray"
        if owners[index] in ("user", "library") or not (plumbing or follows_ray):
            kept.append(Frame(function, file, line, owners[index] == "user"))
    half = MAX_FRAMES // 2
    return tuple(kept if len(kept) <= MAX_FRAMES else kept[:half] + kept[-half:])


def to_stack(call_path: tuple[Position, ...]) -> Stack:
    return fold([(p.code.co_name, p.code.co_filename, p.line) for p in reversed(call_path)])


def users_part(call_path: tuple[Position, ...]) -> tuple[Position, ...]:
    return tuple(p for p in call_path if owner(p.code.co_filename) == "user")


def waits_on_ray(call_path: Sequence[Position]) -> bool:
    """Whether the code has called Ray to wait for tasks, actors, Train workers or Data."""
    for position in call_path:
        file = position.code.co_filename.replace("\\", "/")
        if owner(file) == "user":
            return False
        if (
            owner(file) == "ray"
            and "/tracing/" not in file
            and (position.code.co_name in _RAY_WAITS or any(part in file for part in _RAY_RUNNERS))
        ):
            return True
    return False
