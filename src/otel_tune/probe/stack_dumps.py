"""Stacks of last resort: faulthandler writes them on SIGURG, with or without the GIL.

Forked children inherit the handler, and spawned ones are given one.
Programs that have none ignore the signal.
"""

import faulthandler
import functools
import os
import re
import signal
import sys
import time
from typing import Any

from otel_tune.model.evidence import Stack
from otel_tune.probe.procfs import catches
from otel_tune.probe.stacks import fold
from otel_tune.probe.unnamed_files import find_unnamed, open_unnamed
from otel_tune.util.import_hook import after_import

_MARKER = "otel-tune-stacks-"
# Kept on `faulthandler`, since the probe and a watcher may each have a copy of this module.
_DESCRIPTOR = "_otel_tune_descriptor"
_THREAD = re.compile(r"^(Current thread|Thread) 0x", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


# A spawned child starts afresh, and is handed this along with the rest of its preparation.
_ALLOW_IN_CHILD = f"""
try:
    import faulthandler, os, signal, tempfile
    if signal.getsignal(signal.SIGURG) is signal.SIG_DFL:
        descriptor, path = tempfile.mkstemp(prefix={_MARKER!r})
        os.unlink(path)
        faulthandler.register(signal.SIGURG, file=descriptor, all_threads=True)
except Exception:
    pass
"""


class _AllowInChild:
    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (_ALLOW_IN_CHILD, {})


def allow_dumps() -> None:
    """Install the handler, here and in spawned children, unless the signal has one."""
    if not hasattr(signal, "SIGURG") or catches(os.getpid(), signal.SIGURG) is not False:
        return
    descriptor = open_unnamed(_MARKER)
    faulthandler.register(signal.SIGURG, file=descriptor, all_threads=True)
    setattr(faulthandler, _DESCRIPTOR, descriptor)
    after_import("multiprocessing.spawn", _allow_in_spawned_children)


def _allow_in_spawned_children() -> None:
    spawn: Any = sys.modules["multiprocessing.spawn"]
    prepare = spawn.get_preparation_data

    @functools.wraps(prepare)
    def with_dumps(*args: Any, **kwargs: Any) -> Any:
        return prepare(*args, **kwargs) | {_MARKER: _AllowInChild()}

    spawn.get_preparation_data = with_dumps


def usable_descriptor() -> int | None:
    """Where the handler writes. None if there is none of ours, or someone has replaced it."""
    descriptor: int | None = getattr(faulthandler, _DESCRIPTOR, None)
    is_ours = descriptor is not None and signal.getsignal(signal.SIGURG) is signal.SIG_DFL
    return descriptor if is_ours else None


def bytes_dumped() -> int:
    """By this process and its forked children, which share its file."""
    try:
        return os.fstat(getattr(faulthandler, _DESCRIPTOR, -1)).st_size
    except OSError:
        return 0


def dump_stack(pid: int, thread: int | None) -> Stack:
    """Signal a process once, for the stack of one thread, or else of the trainable's."""
    if (path := find_unnamed(pid, _MARKER)) is None:  # Another program, which is left alone.
        return ()
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            file.seek(0, os.SEEK_END)
            os.kill(thread or pid, signal.SIGURG)  # Linux gives it to the thread that is named.
            text = ""
            for _ in range(40):
                time.sleep(0.05)
                more = file.read()
                if text and not more:
                    break
                text += more
    except OSError:
        return ()
    return parse_dump(text, signalled=thread is not None)


def parse_dump(text: str, *, signalled: bool) -> Stack:
    _, *parts = _THREAD.split(text)
    threads = list(zip(parts[::2], parts[1::2], strict=True))
    if signalled:
        bodies = [body for label, body in threads if label == "Current thread"]
    else:  # A function's thread, or else the main one, which comes last.
        bodies = [body for _, body in threads[-1:]]
        bodies += [body for _, body in threads if "in _trainable_func" in body][:1]
    frames = [(name, file, int(line)) for file, line, name in _FRAME.findall("".join(bodies[-1:]))]
    # A forked child's stack begins with what its parent was doing.
    names = [name for name, _, _ in frames]
    own = frames[: names.index("_launch")] if "_launch" in names else frames
    # And a spawned one's with the line of Python that started it.
    own = [frame for frame in own if frame[1] != "<string>" or frame is not own[-1]]
    return fold(own[::-1])
