"""What Linux tells of a thread. Elsewhere every answer is None or empty."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple


class Scheduling(NamedTuple):
    """A thread's `schedstat`: seconds on a core, seconds waiting for one, and timeslices."""

    ran: float
    waited: float
    """Runnable, with no core."""
    turns: int


def read(path: str) -> str:
    # Each system call gives up the GIL, and getting it back from a busy trial takes 5 ms.
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 65536).decode("ascii", "replace")
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def cpu_by_thread() -> dict[int, float] | None:
    """For this process, from the threads' CPU clocks, which take no file to read."""
    if sys.platform != "linux":
        return None
    pythons = (thread.native_id for thread in threading.enumerate() if thread.native_id)
    seconds = {thread: cpu_of_thread(thread) for thread in thread_ids(os.getpid()) or pythons}
    return {thread: ran for thread, ran in seconds.items() if ran is not None} or None


def cpu_of_thread(thread: int) -> float | None:
    try:
        # The id that pthread_getcpuclockid gives, which itself may crash if a thread ends.
        return time.clock_gettime(~thread << 3 | 6) if sys.platform == "linux" else None
    except OSError:
        return None


def scheduling(pid: int, thread: int) -> Scheduling | None:
    fields = read(f"/proc/{pid}/task/{thread}/schedstat").split()
    if len(fields) != 3 or fields[2] == "0":
        return None
    return Scheduling(int(fields[0]) / 1e9, int(fields[1]) / 1e9, int(fields[2]))


def bytes_moved(pid: int, thread: int | None = None) -> int:
    """Through read and write calls. Sockets' recv and send are not counted."""
    path = f"/proc/{pid}/io" if thread is None else f"/proc/{pid}/task/{thread}/io"
    words = read(path).split()
    return int(words[1]) + int(words[3]) if len(words) > 3 else 0


def thread_ids(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def children(pid: int, threads: Iterable[int], *, recursive: bool) -> list[int] | None:
    """The children of these threads, without the scan of every process that psutil makes."""
    if not os.path.exists(f"/proc/{pid}/task/{pid}/children"):
        return None
    found: list[int] = []
    parents = [(pid, thread) for thread in threads]
    while parents:
        process, thread = parents.pop()
        for child in map(int, read(f"/proc/{process}/task/{thread}/children").split()):
            found.append(child)
            parents += [(child, its) for its in thread_ids(child)] if recursive else []
    return found


def wait_of(pid: int, thread: int) -> str:
    """`untimed`, `child`, `poll`, or `other` for a sleep, a socket, a disk or the unknown."""
    channel = read(f"/proc/{pid}/task/{thread}/wchan")
    if "futex" in channel:
        # The call's number, then its arguments; the fourth is the timeout.
        arguments = read(f"/proc/{pid}/task/{thread}/syscall").split()
        return "untimed" if arguments[4:5] == ["0x0"] else "other"
    if "pipe_" in channel:
        return "untimed"
    if channel == "do_wait":
        return "child"
    return "poll" if "poll" in channel else "other"


def catches(pid: int, number: signal.Signals) -> bool | None:
    """Whether any handler is installed, also one that Python does not know of."""
    _, found, rest = read(f"/proc/{pid}/status").partition("SigCgt:")
    return bool(int(rest.split()[0], 16) >> (number - 1) & 1) if found else None
