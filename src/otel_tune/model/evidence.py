"""The facts that the probe sends from a worker to the driver.

They travel as JSON arrays and end up in journals: add fields at the end, with defaults.
This module is pickled to workers by value, so it imports only the standard library and `profile`.
"""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from otel_tune.model.profile import Inside, ProfilePost

REPLY = "__otel_tune__"
"""The key or attribute under which a timing travels, and the first item of a reply list."""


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
    inside: Inside | None = None
    posts: tuple[ProfilePost, ...] = ()
    """What the profiler had yet to post when a trial left the actor."""
    ignored_checkpoint: bool = False
    """A function has made its first report without asking for the checkpoint that it was given."""


class Wait(NamedTuple):
    """What a thread that is not advancing waits in."""

    has_timeout: bool | None
    """Whether the present wait ends by itself. None if that could not be seen."""
    seconds_left: float | None = None
    """The most that remains of its timeout."""
    repeats: int = 0
    """How many waits in a row were seen to end unanswered, each only to be followed by more."""
    in_for_loop: bool = False
    """Those were mostly straight inside a `for` loop, other than over `count` or `cycle`."""
    repeats_ago: tuple[float, ...] = ()
    """Seconds since each of the latest few."""


class Signal(str, Enum):
    """What the probe measures between two samples of a call. CPU is in cores, I/O in bytes/s.

    "The thread" runs the user's code. While it computes, the costly signals are not measured.
    """

    THREAD_CPU = "thread_cpu"
    """The share of the time that the thread ran, or waited for a core."""
    PROCESS_CPU = "process_cpu"
    """Replaces THREAD_CPU where the system has no per-thread CPU times."""
    OFF_CPU = "off_cpu"
    """1 minus THREAD_CPU or PROCESS_CPU."""
    THREAD_BYTES = "thread_bytes"
    ANSWERED_ON_SOCKET = "answered_on_socket"
    """1 if a wait on a socket got its answer."""
    MOVED_ON = "moved_on"
    """1 if another kind of wait got its answer, or the thread reached a line for the first time."""
    LEFT_LOOP = "left_loop"
    """1 unless both samples found the thread in the same `while` loop of the user's."""
    NATIVE_CPU = "native_cpu"
    """All threads that run no Python, together."""
    OTHER_THREAD_CPU = "other_thread_cpu"
    """The busiest of the other Python threads. Likewise the next three."""
    OTHER_THREAD_RUNNABLE = "other_thread_runnable"
    JOINED_THREAD_RUNNABLE = "joined_thread_runnable"
    """Measured only while the thread waits for a pool, or in `join`. Likewise the next."""
    JOINED_THREAD_BYTES = "joined_thread_bytes"
    OTHER_THREAD_MOVED_ON = "other_thread_moved_on"
    CHILDREN_CPU = "children_cpu"
    CHILD_BYTES = "child_bytes"
    GPU_BUSY = "gpu_busy"
    LEFT_CALL = "left_call"
    """1 unless both samples found the thread in the same collective call, or else one place."""
    ANSWERED_BY_RAY = "answered_by_ray"
    """1 if a task or actor call that it waited for has finished."""
    CALL_FINISHED = "call_finished"
    """Of a nested worker as a whole: 1 if it has finished a task or a call."""


BACKWARD = "backward"
"""Counts as a collective, since DistributedDataParallel waits for its all-reduce inside it."""


class Peak(NamedTuple):
    """A value of a signal that no later one has reached."""

    ago: float
    value: float


class OtherThread(NamedTuple):
    """A thread that could wake the user's: one of the user's own, a pool's worker or a timer."""

    blocked_in: str
    """As `Activity.blocked_in`."""
    looped_ago: float | None = None
    """Seconds since it last woke in an endless loop, as a heartbeat does."""


class Activity(NamedTuple):
    """What a call has done so far. `diagnosis.progress` judges it."""

    watched_for: float
    peaks: dict[str, tuple[Peak, ...]]
    """By signal, oldest first. They tell when it was last above any level."""
    is_per_thread: bool = True
    call_paths_ago: tuple[float, ...] = ()
    """Seconds since the thread computed in each of its latest few chains of functions."""
    blocked_in: str = "other"
    """By the kernel: `untimed`, `child`, `poll`, or `other` for a sleep, a disk or the unknown."""
    children_blocked_in: tuple[str, ...] = ()
    other_threads: tuple[OtherThread, ...] = ()
    in_pool: bool = False
    """The thread is in a call to a pool of threads or processes."""
    in_loader: bool = False
    """It is in `multiprocessing`, or a data loader."""
    collective: str = ""
    """The name of the call in which it waits for other ranks."""

    def quiet_for(self, levels: Iterable[tuple[str, float]]) -> float:
        """Seconds since any of these signals was at its level, or above."""
        peaks = ((peak, level) for name, level in levels for peak in self.peaks.get(name, ()))
        return min(
            (peak.ago for peak, level in peaks if peak.value >= level), default=self.watched_for
        )


class TaskRef(NamedTuple):
    task_id: str
    actor_id: str = ""


class RayWait(NamedTuple):
    """The tasks and actor calls that a thread waits for."""

    tasks: tuple[TaskRef, ...]
    """The first few. Empty if they can't be told."""
    timeout: float | None = None


class ChildWait(NamedTuple):
    """A child process that waits with no timeout."""

    pid: int
    on: str
    """`lock`, `pipe` or `socket`."""


class ProbeSample(NamedTuple):
    """What the probe's thread sees of a call that has been open for a while."""

    serial: int
    worker: Worker
    seconds: float
    """The age of the call, or its length once it has finished."""
    next_in: float
    """The next sample is promised within this many seconds."""
    finished: bool = False
    still_for: float = 0.0
    """This and the next three are verdicts that older recordings hold in place of `activity`."""
    spinning_for: float = 0.0
    advancing_by: str = ""
    deadlocked: bool = False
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
    """If sampling raises errors, the seconds since this sample's data was last refreshed."""
    sampling_error: str = ""
    activity: Activity | None = None
    between_calls: bool = False
    """With buffered results, one request spans many steps, and none had been open for long."""
    ray_wait: RayWait | None = None
    """None also if nested work is not followed."""
    waiting_children: tuple[ChildWait, ...] = ()


class ChildStack(NamedTuple):
    pid: int
    name: str
    stack: Stack
    waits_on: str = ""
    """As `ChildWait.on`."""


class Inspection(NamedTuple):
    """What another process on the same node sees of a worker."""

    state: str
    """`alive`, `gil_held`, `frozen`, `gone`, `no_answer` if the node ran no task, or `unknown`."""
    stack: Stack = ()
    children: tuple[ChildStack, ...] = ()
    native: tuple[str, ...] = ()
    cores: float | None = None
    """How many the process was using, if its probe was silent."""


class ThreadStack(NamedTuple):
    name: str
    stack: Stack


class ProcessStacks(NamedTuple):
    """One process of a trial's tree, as it was when its stacks were asked for."""

    title: str
    host: str
    pid: int
    threads: tuple[ThreadStack, ...] = ()
    remark: str = ""
    """What it waits on, or why it has no stacks."""
    is_stopped: bool = False
