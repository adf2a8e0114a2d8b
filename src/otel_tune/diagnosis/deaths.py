"""Why a worker process died, as far as Ray's error says."""

import re
from enum import Enum, auto
from typing import NamedTuple

from otel_tune.model.events import Failure

_EXIT_CODE = re.compile(r"exits with an exit code (-?\d+)")


class How(Enum):
    MEMORY_MONITOR = auto()
    EXITED = auto()
    SIGTERM = auto()
    RAY_KILL = auto()
    NODE_DIED = auto()
    UNKNOWN = auto()
    """Ray has the same words for SIGKILL, a segmentation fault and `os._exit`."""


class Death(NamedTuple):
    how: How
    exit_code: int | None = None


def killed_by_memory_monitor(failure: Failure) -> bool:
    """A kill during an actor's start comes as a RuntimeError, with the monitor's text inside."""
    return "killed due to the node running low on memory" in failure.message


def death_of(failure: Failure) -> Death | None:
    """None if the trial raised an error and lived."""
    if not failure.process_died:
        return None
    said = failure.message
    if killed_by_memory_monitor(failure) or failure.type == "OutOfMemoryError":
        return Death(How.MEMORY_MONITOR)
    if "receives a SIGTERM" in said:  # Ray's handler then exits with code 1.
        return Death(How.SIGTERM)
    if code := _EXIT_CODE.search(said):
        return Death(How.EXITED, int(code[1]))
    if "killed by `ray.kill`" in said:
        return Death(How.RAY_KILL)
    if "its node has died" in said or "node was terminated" in said:
        return Death(How.NODE_DIED)
    return Death(How.UNKNOWN)
