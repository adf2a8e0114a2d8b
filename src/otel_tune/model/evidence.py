"""The facts that the probe sends home from a worker.

They travel as JSON arrays and end up in journals: add fields at the end, with defaults.
This module is pickled to workers by value, so it imports only the standard library.
"""

from typing import NamedTuple


class Worker(NamedTuple):
    host: str
    pid: int
    node_id: str


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    is_users: bool
    source: str = ""


Stack = tuple[Frame, ...]
"""Outermost frame first."""


class Headroom(NamedTuple):
    resource: str
    place: str
    free: int
    total: int


class ProcessStats(NamedTuple):
    """What a process holds, and how much room its machine has left."""

    threads: dict[str, int]
    """Python threads by class and target, without ours."""
    open_files: int
    memory: int
    processes: int
    headroom: tuple[Headroom, ...] = ()
    cores: float = 0.0
    """The cores that affinity and cgroup allow."""
    ran: float = 0.0
    """Seconds that the thread running the user's code has spent on a core."""
    waited_for_core: float = 0.0


class CheckpointTransfer(NamedTuple):
    """A checkpoint written or read in the course of a call."""

    is_save: bool
    offset: float
    seconds: float
    size: int | None


class Timing(NamedTuple):
    """How a call into a trainable went, by the worker's own clock."""

    seconds: float
    transfers: tuple[CheckpointTransfer, ...] = ()
    stats: ProcessStats | None = None
    worker: Worker | None = None
    ended_unix: float | None = None


class Wait(NamedTuple):
    """What a thread that is not advancing waits in."""

    has_timeout: bool | None
    """Whether the present wait ends by itself. None if that could not be seen."""
    seconds_left: float | None = None
    """The most that remains of its timeout."""
    repeats: int = 0
    """How many waits were seen to end since it last advanced, each only to be followed by more."""
    in_for_loop: bool = False
    """Those were mostly straight inside a `for` loop, other than over `count` or `cycle`."""


class ProbeSample(NamedTuple):
    """What the probe's thread sees of a call that has been open for a while."""

    serial: int
    worker: Worker
    seconds: float
    """The age of the call, or its length once it has finished."""
    next_in: float
    """The next sighting is promised within this many seconds."""
    finished: bool = False
    still_for: float = 0.0
    spinning_for: float = 0.0
    advancing_by: str = ""
    deadlocked: bool = False
    """It waits with no timeout, and nothing in the process or its children is going to wake."""
    waits_on_ray: bool = False
    stack: Stack = ()
    children: tuple[int, ...] = ()
    thread_ids: tuple[int, ...] = ()
    """The system's ids for the thread that runs the user's code, and for the probe's."""
    dump_fd: int | None = None
    """Where SIGURG makes the process write its stacks. None if it must not be signalled."""
    stats: ProcessStats | None = None
    wait: Wait | None = None
    other_waits: tuple[Wait, ...] = ()
    """Those of the threads that may be working for this one."""
    failing_for: float = 0.0
    """If sampling raises errors, the age of what is told of the call here."""
    sampling_error: str = ""


class ChildStack(NamedTuple):
    pid: int
    name: str
    stack: Stack


class Inspection(NamedTuple):
    """What another process on the same node sees of a worker."""

    state: str
    """`alive`, `gil_held`, `frozen`, `gone`, `no_answer` if the node ran no task, or `unknown`."""
    stack: Stack = ()
    children: tuple[ChildStack, ...] = ()
    native: tuple[str, ...] = ()
    cores: float | None = None
    """How many the process was using, if its probe was silent."""
