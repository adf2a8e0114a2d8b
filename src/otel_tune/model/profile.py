"""The facts of a profile: where threads were found, and for how long.

As in `evidence`: add fields at the end, with defaults, and import only the standard library.
"""

from enum import Enum
from typing import NamedTuple


class _Name(str, Enum):
    __str__ = str.__str__
    __hash__ = str.__hash__


class Scope(_Name):
    """Whose thread was sampled."""

    TRIAL = "trial"
    """The one that runs the trainable."""
    THREADS = "threads"
    """The other threads of a trial's process."""
    CHILDREN = "children"
    """Forked by `multiprocessing`, as a data loader's workers are."""
    RANKS = "ranks"
    """The training functions of Ray Train's workers."""
    WORKERS = "workers"
    """A trial's other tasks and actors."""
    DRIVER = "driver"


class Stage(_Name):
    """Where a trial was in its stay on an actor."""

    SETUP = "setup"
    FIRST_STEP = "first_step"
    EARLY = "early"
    LATE = "late"
    SAVE = "save"
    RESTORE = "restore"
    STOP = "stop"
    ANY = "any"
    """For the driver, ranks and workers, which take no steps of Tune's."""


TRAINING = (Stage.FIRST_STEP, Stage.EARLY, Stage.LATE)
STEADY = (Stage.EARLY, Stage.LATE)
# The steps after the first are early until there have been this many, and they took this long.
EARLY_STEPS = 5
EARLY_SECONDS = 5.0


class Category(_Name):
    """What time is spent on, as users are shown it."""

    COMPUTE = "compute"
    DATA_LOADING = "data_loading"
    COMMUNICATION = "communication"
    CHECKPOINT_WRITING = "checkpoint_writing"
    LOGGING = "logging"
    IMPORTING = "importing"
    WAITING = "waiting"


class Purpose(_Name):
    """What a stack is for. Rules need it finer than a `Category`."""

    COMPUTE = "compute"
    LOADER = "loader"
    """A framework's data loader or dataset, with all that it calls."""
    READING = "reading"
    """Reading, parsing or decoding files."""
    COMMUNICATION = "communication"
    MODEL_SAVING = "model_saving"
    WRITING = "writing"
    """Serialising or compressing, which may be for a checkpoint or not."""
    LOGGING = "logging"
    IMPORTING = "importing"
    LOCK = "lock"
    """Taking a lock that other processes can hold."""
    RAY_WAIT = "ray_wait"
    WAITING = "waiting"

    @property
    def category(self) -> Category:
        return Category(_CATEGORIES.get(self.value, self.value))


_CATEGORIES = {
    "loader": "data_loading",
    "reading": "data_loading",
    "model_saving": "checkpoint_writing",
    "writing": "checkpoint_writing",
    "lock": "waiting",
    "ray_wait": "waiting",
}


class Spent(NamedTuple):
    samples: int = 0
    seconds: float = 0.0
    running: float = 0.0
    waited_for_core: float = 0.0

    @property
    def blocked(self) -> float:
        return max(0.0, self.seconds - self.running - self.waited_for_core)

    def plus(self, other: "Spent") -> "Spent":
        return Spent(self[0] + other[0], self[1] + other[1], self[2] + other[2], self[3] + other[3])


class PackedFrame(NamedTuple):
    function: str
    file: int
    """An index into `PackedProfile.files`."""
    line: int
    is_users: bool


class PackedStack(NamedTuple):
    scope: Scope
    stage: Stage
    purpose: Purpose
    shared: int
    """How many of its outer frames are those of the stack before it."""
    frames: tuple[int, ...]
    """The rest, outermost first, as indexes into `PackedProfile.frames`."""
    spent: Spent


class PackedProfile(NamedTuple):
    """A `tally.Tally` for the wire and the journal. It refers to nothing outside itself."""

    files: tuple[str, ...]
    frames: tuple[PackedFrame, ...]
    stacks: tuple[PackedStack, ...]
    sections: dict[str, float]
    """Seconds by name."""
    cpu_seconds: float
    """Of a trial's own process, and its children that have ended. 0 if others are not followed."""


class Sponsor(NamedTuple):
    """Whom a process works for. A nested worker knows only its own actor or task."""

    trial: int | None = None
    actor_id: str = ""
    task_id: str = ""
    group_id: str = ""


class ProfilePost(NamedTuple):
    """What has been sampled since the last post."""

    sponsor: Sponsor
    profile: PackedProfile


class SectionRun(NamedTuple):
    """One pass through an `otel_tune.section`."""

    name: str
    offset: float
    """From the start of the call in which it ended. Negative if it began before that."""
    seconds: float


class Inside(NamedTuple):
    """What went on within one call into a trainable."""

    samples: int
    shares: dict[Category, float]
    """Of its time, less that of Tune's checkpoint transfers. Empty with too few samples."""
    sections: tuple[SectionRun, ...]
    """The first few."""
