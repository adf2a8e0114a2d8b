"""Stacks of last resort: faulthandler writes them on SIGURG, with or without the GIL.

Forked children inherit the handler. Programs that have none ignore the signal.
"""

import faulthandler
import os
import re
import signal
import tempfile
import time

from otel_tune.model.evidence import Stack
from otel_tune.probe.procfs import catches
from otel_tune.probe.stacks import fold

_MARKER = "otel-tune-stacks-"
_THREAD = re.compile(r"^(Current thread|Thread) 0x", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


def allow_dumps() -> int | None:
    """Install the handler unless the signal has one, and return where it will write."""
    if not hasattr(signal, "SIGURG") or catches(os.getpid(), signal.SIGURG) is not False:
        return None
    descriptor, path = tempfile.mkstemp(prefix=_MARKER)
    os.unlink(path)  # It is read through /proc, and so leaves nothing behind.
    faulthandler.register(signal.SIGURG, file=descriptor, all_threads=True)
    return descriptor


def handler_is_still_ours() -> bool:
    return signal.getsignal(signal.SIGURG) is signal.SIG_DFL


def dump_stack(pid: int, descriptor: int, thread: int | None) -> Stack:
    """Signal a process once, for the stack of one thread, or else of the trainable's."""
    path = f"/proc/{pid}/fd/{descriptor}"
    try:
        if _MARKER not in os.readlink(path):  # Another program, by now.
            return ()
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
    return fold(own[::-1])
