"""The facts that watchers post about the processes that work for a trial.

As in `evidence`: add fields at the end, with defaults, and import only the standard library.
"""

from enum import Enum
from typing import NamedTuple

from otel_tune.model.evidence import Activity, Frame, ProbeSample, Worker


class Role(str, Enum):
    """What a process does for its trial."""

    TRIAL = "trial"
    FORKED = "forked"
    SPAWNED = "spawned"
    PROGRAM = "program"
    TASK = "task"
    """A pooled Ray worker, while it runs the trial's tasks."""
    ACTOR = "actor"
    CONTROLLER = "controller"
    RANK = "rank"
    ENV_RUNNER = "env_runner"
    LEARNER = "learner"
    SERVICE = "service"
    """An actor of Ray's own that only passes things on, such as a queue."""

    __str__ = str.__str__


CHILD_ROLES = (Role.FORKED, Role.SPAWNED, Role.PROGRAM)


class Usage(NamedTuple):
    cpu_seconds: float = 0.0
    waited_for_core: float = 0.0
    """Seconds for which its main or training thread was runnable, with no core."""
    memory: int = 0
    gpu_busy: float | None = None
    """The share of one GPU that it used lately. None if it has none, or NVML does not tell."""
    gpu_memory: int | None = None


class ChildProcess(NamedTuple):
    pid: int
    parent: int
    age: float
    role: Role
    name: str
    usage: Usage


class RankTimes(NamedTuple):
    """How a rank's training thread has spent its time, by sampling."""

    seconds: float
    in_collectives: float
    waits: int
    """How many separate stretches that was."""
    longest_wait: float
    reports: int
    busiest: Frame | None = None
    """The user's line on which it was found most, outside collectives."""


class OpenTask(NamedTuple):
    """A task or actor call that has lasted, or the training function of a rank."""

    id: str
    name: str
    sample: ProbeSample
    is_concurrent: bool = False
    """The actor takes other calls meanwhile, and one of those may be what this one waits for."""
    group_id: str = ""
    cpu_seconds: float = 0.0
    """So far. Measured only in pooled workers."""


class TaskTotal(NamedTuple):
    """A worker's finished calls of one function, for one caller."""

    serial: int
    name: str
    group_id: str
    latest_id: str
    calls: int
    seconds: float
    cpu_seconds: float
    longest: float
    began_ago: float
    ended_ago: float


class WorkerSample(NamedTuple):
    """What a nested worker is doing. `diagnosis.chain` judges it."""

    activity: Activity
    """Of the whole process: `PROCESS_CPU` with its children's, and `CALL_FINISHED`."""
    tasks: tuple[OpenTask, ...] = ()
    has_returned: bool = False
    """A rank's training function has."""
    is_watched: bool = True
    """If not, it has no watcher, and was measured from another process on its node."""


class WorkerPost(NamedTuple):
    serial: int
    worker: Worker
    next_in: float | None
    """The next post is promised within this many seconds. None if it has nothing more to tell."""
    actor_id: str
    role: Role
    ordinal: int | None
    """A rank's world rank, or an env runner's `worker_index`."""
    usage: Usage
    sample: WorkerSample
    totals: tuple[TaskTotal, ...] = ()
    children: tuple[ChildProcess, ...] = ()
    pending: tuple[str, ...] = ()
    """Tasks that it has submitted and that have not finished. They tell whose a task is."""
    rank_times: RankTimes | None = None
    thread_ids: tuple[int, ...] = ()
    """As in `ProbeSample`, for an inspection if it falls silent. Likewise the next."""
    dump_fd: int | None = None
    sent_unix: float = 0.0


class Farewell(NamedTuple):
    """An idle pooled worker's latest totals, in case Ray ends it before its next post.

    It is no post: one sent after every task would hide that the worker runs any.
    """

    follows: int
    """The serial of the post that it adds to."""
    later_by: float
    totals: tuple[TaskTotal, ...]
