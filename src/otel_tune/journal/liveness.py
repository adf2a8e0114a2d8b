"""Tell a run that is still going from one whose driver died without an ending."""

import contextlib
import os
import socket
import time
from pathlib import Path

import psutil

from otel_tune.model.events import Driver, RunStarted

# Heartbeats come every second; the rest allows for a shared disk's caches and for clock skew.
SILENT_MEANS_KILLED = 300.0
# Copying a journal makes its entry in the folder and its contents within this many seconds.
_COPIED_WITHIN = 10.0
_START_TIME_FIELD = 19  # Of /proc/PID/stat, counted from the state.


def this_driver() -> Driver:
    pid, started = os.getpid(), psutil.Process().create_time()
    return Driver(socket.gethostname(), pid, started, _machine(), _started_ticks(pid))


def last_heard(start: RunStarted, seconds: float, journal: Path) -> float:
    """The Unix time of a run's last event, which came `seconds` into it.

    The run's own clock stops while its machine sleeps, and does not follow a step of the wall
    clock. The file's time has neither fault, but that of a fresh copy says nothing of the run.
    """
    by_own_clock = start.started_unix + seconds
    with contextlib.suppress(OSError):
        written = journal.stat().st_mtime
        if written - journal.parent.stat().st_mtime > _COPIED_WITHIN:
            return max(by_own_clock, written)
    return by_own_clock


def is_visible(driver: Driver) -> bool:
    """Whether its process can be looked up from here. If not, we go by the journal's age."""
    # The boot id and the pid namespace decide, where there are any: a laptop's name changes.
    theirs, ours = driver.machine.split(" "), _machine().split(" ")
    return (theirs[1:] or theirs) == (ours[1:] or ours)


def ran_here(driver: Driver) -> bool:
    """In this boot or an earlier one."""
    theirs, ours = driver.machine.split(" "), _machine().split(" ")
    return is_visible(driver) or theirs[::2] == ours[::2]  # The host's name, and the pid namespace.


def is_alive(driver: Driver, last_heard_unix: float, journal: Path | None = None) -> bool:
    if not is_visible(driver):
        return time.time() - last_heard_unix < SILENT_MEANS_KILLED
    try:
        process = psutil.Process(driver.pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        if driver.started_ticks is not None and (ticks := _started_ticks(driver.pid)) is not None:
            return ticks == driver.started_ticks
        # This start time shifts when the wall clock is set, so other signs of life count too.
        return (
            abs(process.create_time() - driver.started_unix) < 2
            or time.time() - last_heard_unix < 5
            or (journal is not None and _has_open(process, journal))
        )
    except psutil.AccessDenied:
        return True
    except (psutil.NoSuchProcess, ValueError, OverflowError):
        return False


def _has_open(process: psutil.Process, journal: Path) -> bool:
    path = os.path.realpath(journal)
    return process.pid != os.getpid() and any(file.path == path for file in process.open_files())


def _started_ticks(pid: int) -> int | None:
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes()
        # The process's name comes before, in brackets, and may hold any character.
        return int(stat.rpartition(b")")[2].split()[_START_TIME_FIELD])
    except (OSError, ValueError, IndexError):
        return None


def _machine() -> str:
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
        parts.append(os.readlink("/proc/self/ns/pid"))
    return " ".join(parts)
