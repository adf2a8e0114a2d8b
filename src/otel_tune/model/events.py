"""The vocabulary of facts: everything that a journal can hold.

`at` is seconds since the run began, less any time for which the driver was suspended. Trials and
actors are numbered in order of appearance. Journals store fields by position: add new ones at the
end, with defaults.
"""

from enum import Enum
from typing import NamedTuple

import msgspec

from otel_tune.model.evidence import (
    CheckpointTransfer,
    Inspection,
    ProbeSample,
    ProcessStacks,
    ProcessStats,
    Stack,
    Worker,
)
from otel_tune.model.nested import RankTimes, Role, Usage, WorkerSample
from otel_tune.model.profile import Inside, PackedProfile

Scalar = str | bool | int | float | None
Config = dict[str, Scalar]
Resources = dict[str, float]


class Fact(msgspec.Struct, array_like=True, frozen=True, forbid_unknown_fields=True):
    """One line of a journal. Its tag is part of the format: never change or reuse one."""


class Name(str, Enum):
    """An enum whose members print as their values on every Python."""

    __str__ = str.__str__
    __hash__ = str.__hash__


class Kind(Name):
    TRIAL_STALLED = "trial_stalled"
    NESTED_STARVATION = "nested_starvation"
    STRAGGLER = "straggler"
    UNSCHEDULABLE = "unschedulable"
    RESOURCES_HELD = "resources_held"
    CONCURRENCY_CAPPED = "concurrency_capped"
    SLOW_RAMP = "slow_ramp"
    SLOW_STARTUP = "slow_startup"
    DRIVER_BACKLOG = "driver_backlog"
    SLOW_CHECKPOINT = "slow_checkpoint"
    PAUSED_PILEUP = "paused_pileup"
    SCHEDULER_STUCK = "scheduler_stuck"
    TRIAL_FAILURES = "trial_failures"
    CLUSTER_UNHEALTHY = "cluster_unhealthy"
    RESOURCE_LEAK = "resource_leak"
    CPU_CONTENTION = "cpu_contention"
    RUNNING_OUT = "running_out"
    SLOW_INPUT = "slow_input"
    OVER_RESERVED = "over_reserved"
    TRIAL_SLOWING = "trial_slowing"
    LOCK_CONTENTION = "lock_contention"
    TRIAL_DIVERGED = "trial_diverged"
    PROGRESS_LOST = "progress_lost"
    SCHEDULER_INEFFECTIVE = "scheduler_ineffective"
    SEARCH_ENDED_EARLY = "search_ended_early"


class Severity(Name):
    NOTE = "note"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class RunStatus(Name):
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    KILLED = "killed"


class Status(Name):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    TERMINATED = "TERMINATED"
    ERROR = "ERROR"


class Call(Name):
    """What a trial's actor has been asked to do."""

    START = "start"
    TRAIN = "train"
    SAVE = "save"
    RESTORE = "restore"
    RESET = "reset"
    STOP = "stop"


class Work(Name):
    """The sorts of work in the driver's loop."""

    LOOP = "loop"
    RESULT = "result"
    SAVE = "save"
    SNAPSHOT = "snapshot"
    ACTORS = "actors"
    CLEANUP = "cleanup"
    PROGRESS = "progress"
    SEARCHER = "searcher"
    SCHEDULER = "scheduler"
    STOPPER = "stopper"
    CALLBACK = "callback"
    SETUP = "setup"


# The run


class Driver(NamedTuple):
    """The identity of the driver's process."""

    host: str
    pid: int
    started_unix: float
    machine: str
    """Equal for two processes only if they see the same process ids."""
    started_ticks: int | None = None
    """Since boot, on Linux. Unlike `started_unix`, it stays the same when the clock is set."""


MIN_CAPTURED_BYTES = 1_000_000
"""A trainable that pickles to less holds only code and settings."""


class Mode(Name):
    MIN = "min"
    MAX = "max"

    @property
    def sign(self) -> int:
        """Times a value, it gives a score of which more is better."""
        return 1 if self is Mode.MAX else -1


class EarlyStopping(NamedTuple):
    """The settings of a scheduler that is there to stop poor trials."""

    time_attr: str
    metric: str
    grace_period: float | None = None
    """None for HyperBand, whose brackets each have their own."""
    max_t: float | None = None


class Plan(NamedTuple):
    """How the experiment is set up, as far as advice depends on it."""

    name: str
    trainable: str = ""
    path: str = ""
    standalone: bool = False
    """The script steps its trainables itself, with no Tuner."""
    is_function: bool = False
    restored: bool = False
    metric: str | None = None
    searcher: str = ""
    scheduler: str = ""
    total_trials: int | None = None
    max_pending: int | None = None
    max_concurrent: int | None = None
    reuse_actors: bool = False
    max_failures: int = 0
    checkpoint_frequency: int = 0
    num_to_keep: int | None = None
    perturbation_interval: float | None = None
    ray_version: str = ""
    job_id: str = ""
    fail_fast: bool = False
    scheme: str = ""
    """Such as `s3://`, which Tune leaves out of the path."""
    is_rllib: bool = False
    loads_framework: bool = False
    """The script has imported PyTorch, TensorFlow or JAX, as its workers then will."""
    allows_buffering: bool = False
    """Tune would honour TUNE_RESULT_BUFFER_LENGTH."""
    is_buffering: bool = False
    snapshot_period: float | None = None
    """None if Tune chooses it."""
    trainable_bytes: int = 0
    """Its size when pickled, with all that it has captured. 0 if not known."""
    trainable_load_seconds: float = 0.0
    captured: str = ""
    """The name of the largest variable in it, if one is large."""
    mode: Mode | None = None
    early_stopping: EarlyStopping | None = None
    max_iterations: int | None = None
    """From `stop={"training_iteration": ...}`."""
    time_budget: float | None = None

    @property
    def address(self) -> str:
        return self.scheme + self.path


class RunStarted(Fact, tag="run", frozen=True):
    at: float
    run_id: str
    started_unix: float
    driver: Driver
    plan: Plan
    stall_after: float = 30.0
    ignore: tuple[Kind, ...] = ()
    span_budget: int = 3000
    identity: dict[str, str] = {}
    """Ids that the launcher gave the job, by environment variable."""
    traceparent: str = ""
    earlier: tuple[ProcessStats, ...] = ()
    """The driver at the end of each earlier run in this process."""
    version: str = ""
    kill_after: float | None = None
    """None unless stalled trials are to be ended."""


class RunResumes(Fact, tag="resumes", frozen=True):
    """This run restores the experiment that an earlier run recorded."""

    at: float
    previous_run_id: str


class ClockShifted(Fact, tag="clock", frozen=True):
    """The wall clock has moved `seconds` further ahead of the run's, or back."""

    at: float
    seconds: float
    suspended: bool = False
    """The driver's process was stopped. Otherwise the machine slept, or its clock was set."""


WE_ENDED = "otel-tune ended trial"
"""Opens the summary of a kill, and so the error that the trial fails with."""


class Failure(NamedTuple):
    type: str
    message: str
    traceback: str = ""
    process_died: bool = False

    @property
    def is_our_kill(self) -> bool:
        return self.process_died and self.message.startswith(WE_ENDED)


class RunEnded(Fact, tag="end", frozen=True):
    at: float
    status: RunStatus
    failure: Failure | None = None


# Trials


class Request(NamedTuple):
    """The resources that a trial asks for, as a placement group's bundles."""

    bundles: tuple[Resources, ...] = ()
    strategy: str = "PACK"
    actor_takes_first: bool = True
    """The other bundles are for the trial's own tasks and actors."""


class TrialAdded(Fact, tag="trial", frozen=True):
    at: float
    trial: int
    id: str
    config: Config
    status: Status = Status.PENDING
    iterations: int = 0
    request: Request = Request()
    objective: float | None = None
    """Its latest, if it comes from the run that this one restores."""


class ConfigChanged(Fact, tag="config", frozen=True):
    at: float
    trial: int
    config: Config


class StatusChanged(Fact, tag="status", frozen=True):
    """A real change: not the TERMINATED inside a pause, nor the ERROR inside a retry."""

    at: float
    trial: int
    status: Status


class PlacementRequested(Fact, tag="requested", frozen=True):
    at: float
    trial: int
    request: Request


class ActorAssigned(Fact, tag="assigned", frozen=True):
    """Placement was granted and a new actor is starting, or an old one is being reset."""

    at: float
    trial: int
    actor: int
    reused: bool = False
    group_id: str = ""


class ActorReady(Fact, tag="ready", frozen=True):
    at: float
    trial: int
    setup_seconds: float | None = None
    noticed_after: float = 0.0
    worker: Worker | None = None


class ActorDismissed(Fact, tag="dismissed", frozen=True):
    """An actor that no trial is waiting for has been told to stop."""

    at: float
    actor: int


class ActorEnded(Fact, tag="actor_end", frozen=True):
    at: float
    actor: int


class CallSent(Fact, tag="c", frozen=True):
    at: float
    trial: int
    call: Call = Call.TRAIN


class StepDone(Fact, tag="s", frozen=True):
    at: float
    trial: int
    seconds: float | None
    iteration: int | None
    """None for the stretch between a function's last report and its return."""
    objective: float | None = None
    transfers: tuple[CheckpointTransfer, ...] = ()
    more: bool = False
    """Another buffered result of the same call follows."""


class Reading(Name):
    """What a result holds for a metric. JSON has no number for the first three."""

    NAN = "nan"
    INFINITY = "inf"
    MINUS_INFINITY = "-inf"
    FINITE = "finite"
    ABSENT = "absent"


class ReadingChanged(Fact, tag="reading", frozen=True):
    """From this trial's next result on. Recorded only once a metric has been NaN or infinite."""

    at: float
    trial: int
    metric: str
    reading: Reading
    was_measured: bool = True
    """The trial has reported a finite value for it before."""
    beside_a_loss: bool = False
    """The same result has a finite value with `loss` in its name."""


class Resumed(Fact, tag="resumed", frozen=True):
    """About this trial's next result, its first since a pause, a retry or a restore."""

    at: float
    trial: int
    borrowed: bool = False
    """Its checkpoint is another trial's, as when PBT exploits."""
    ignored: bool = False
    """It is a function that was given a checkpoint, and did not ask for it."""
    counter: tuple[int, int] | None = None
    """The epoch or step that the trial itself reports: before, and now."""


class SchedulerKeysSeen(Fact, tag="keys", frozen=True):
    """The first result with this mix of the keys that `Plan.early_stopping` names."""

    at: float
    has_time: bool
    has_metric: bool


class CallDone(Fact, tag="d", frozen=True):
    at: float
    trial: int
    call: Call
    seconds: float | None = None
    size: int | None = None


class Sum(NamedTuple):
    """The totals of a trial's calls in one phase."""

    phase: str
    times: int
    seconds: float
    longest: float
    size: int


class CallsSummed(Fact, tag="sums", frozen=True):
    """Stands for a trial's calls up to `at`, in a recording that has passed its size cap."""

    at: float
    trial: int
    sums: tuple[Sum, ...]
    open_calls: tuple[Call, ...]
    iterations: int
    objective: float | None
    checkpoint_bytes: int | None


class Decided(Fact, tag="decided", frozen=True):
    """The scheduler answered a result with something other than CONTINUE."""

    at: float
    trial: int
    decision: str


class TrialFailed(Fact, tag="failed", frozen=True):
    at: float
    trial: int
    failure: Failure


class TrialEnded(Fact, tag="trial_end", frozen=True):
    at: float
    trial: int
    iterations: int | None = None
    """Tune's own count, which leaves out buffered results that came after a stop."""
    objective: float | None = None
    scheduler_time: float | None = None
    """Its last value of `EarlyStopping.time_attr`."""


class SearchFinished(Fact, tag="search_end", frozen=True):
    """The searcher has no more trials. Not recorded when a stopper or a budget ends the search."""

    at: float


# The driver


class Busy(NamedTuple):
    """One culprit's part of the driver's time in a heartbeat."""

    culprit: str
    work: Work
    calls: int
    seconds: float
    is_estimate: bool = False
    """It, or a call inside it, has been timed in only some turns of the loop."""


class OpenCall(NamedTuple):
    """A long call that the driver is still in."""

    culprit: str
    work: Work
    since: float
    stack: Stack = ()


class Heartbeat(Fact, tag="h", frozen=True):
    """The driver's time since the last heartbeat. Small sums are carried over to a later one."""

    at: float
    waited: float = 0.0
    busy: tuple[Busy, ...] = ()
    open_call: OpenCall | None = None


class DriverCall(Fact, tag="driver", frozen=True):
    """A slow call, or one of a culprit's first. It follows the calls made inside it."""

    at: float
    seconds: float
    culprit: str
    work: Work
    depth: int = 0
    trial: int | None = None
    decision: str | None = None
    error_type: str | None = None
    stack: Stack = ()
    """For work that is known only by sampling."""


class StatsTaken(Fact, tag="vitals", frozen=True):
    at: float
    stats: ProcessStats
    actor: int | None = None
    """None for the driver."""


class OwnCost(Fact, tag="cost", frozen=True):
    """otel-tune's own overhead in the driver, as totals so far."""

    at: float
    cpu_seconds: float
    dropped_events: int = 0


class Abridged(Fact, tag="abridged", frozen=True):
    """From here on the journal has sums in place of steps, and only the driver's long calls."""

    at: float


# The cluster, and evidence on what is overdue


class Node(NamedTuple):
    id: str
    address: str
    alive: bool
    total: Resources


class NodesSeen(Fact, tag="nodes", frozen=True):
    at: float
    nodes: tuple[Node, ...]
    autoscaling: bool = False


class Demand(NamedTuple):
    """Tasks, actors or placement groups that Ray has not placed."""

    request: Request
    copies: int
    is_group: bool = False
    inside_group: str = ""


class Autoscaler(NamedTuple):
    """What the autoscaler says that it does about the work that Ray has not placed."""

    launching: bool
    """A node is on its way, or it keeps trying to get one."""
    since: float
    """When `launching` was first seen with its present value."""
    infeasible: tuple[Demand, ...] = ()
    """Demand that fits no node type it may add. Only autoscaler v2 reports this."""


class UsageSeen(Fact, tag="usage", frozen=True):
    at: float
    free: Resources
    """Summed over the nodes."""
    free_slots: int = 0
    """How many more trials would fit, node by node."""
    demand: tuple[Demand, ...] = ()
    autoscaler: Autoscaler | None = None


class GcsTimed(Fact, tag="latency", frozen=True):
    """How long the GCS took to answer a request for the cluster's state."""

    at: float
    seconds: float


class SpillSeen(Fact, tag="spill", frozen=True):
    at: float
    spilled_bytes: int
    seconds: float
    capacity_bytes: int


class HoldersSeen(Fact, tag="holders", frozen=True):
    """Actors and placement groups that are not the experiment's."""

    at: float
    holders: tuple[str, ...]


class ProbeSampled(Fact, tag="sighted", frozen=True):
    at: float
    trial: int
    call_began: float
    """Tells which call this is about: another may have begun in the meantime."""
    sample: ProbeSample


class WentSilent(Fact, tag="silent", frozen=True):
    """The probe promised a post by `since`, and none has come."""

    at: float
    trial: int
    call_began: float
    since: float
    worker: Worker


class WorkerInspected(Fact, tag="look", frozen=True):
    at: float
    trial: int
    call_began: float
    inspection: Inspection


# The processes that work for trials


class Process(NamedTuple):
    id: str
    trial: int | None
    """None for one that belongs to no trial, and that a trial waits for."""
    parent: str
    """The id of the process that started it, or gave it its task."""
    role: Role
    name: str
    """An actor's class, a task's function or a program."""
    worker: Worker
    began: float
    ordinal: int | None = None
    usage: Usage = Usage()
    """Its CPU time is only what it has used for this trial."""
    rank_times: RankTimes | None = None


class ProcessSeen(Fact, tag="process", frozen=True):
    at: float
    process: Process
    is_active: bool = True
    """It works for the trial now."""


class TasksRan(Fact, tag="tasks", frozen=True):
    """Calls of one function that a nested worker has finished, between `began` and `ended`."""

    at: float
    trial: int
    process: str
    name: str
    began: float
    ended: float
    calls: int
    seconds: float
    longest: float


class WorkerSampled(Fact, tag="worker", frozen=True):
    at: float
    trial: int | None
    process: str
    sample: WorkerSample
    silent_since: float | None = None
    """Its watcher has not been heard from since then, though it promised."""


class NestedInspected(Fact, tag="worker_inspected", frozen=True):
    at: float
    trial: int | None
    process: str
    inspection: Inspection


class TreeHolds(Fact, tag="holds", frozen=True):
    """What a trial's actors hold outside its own placement group, as Ray Train's workers do."""

    at: float
    trial: int
    resources: Resources


class StraysCounted(Fact, tag="strays", frozen=True):
    """The job's living actors that are neither Tune's nor work for a running trial."""

    at: float
    by_class: dict[str, int]


# Inside steps


class Profiled(Fact, tag="profile", frozen=True):
    """What was sampled since the last of these. It may come after its trial has ended."""

    at: float
    trial: int | None
    """None for the driver."""
    profile: PackedProfile


class CallProfiled(Fact, tag="p", frozen=True):
    """About the call whose end is this trial's next event."""

    at: float
    trial: int
    inside: Inside


class ResultWeighed(Fact, tag="weighed", frozen=True):
    """The largest value in a trial's last result, if it is large."""

    at: float
    key: str
    size: int


# Alerts and actions


class Alerted(Fact, tag="alert", frozen=True):
    at: float
    key: str
    kind: Kind
    severity: Severity
    trials: tuple[str, ...]
    summary: str
    advice: str
    stack: Stack = ()
    since: float | None = None
    """When the standstill began, if it is one."""
    details: Config = {}
    """The evidence that is plain values."""
    fix: str | None = None
    """The advice, less how to unblock the live run. Read it as `lasting_advice`."""

    @property
    def is_of_a_runner(self) -> bool:
        """It is about an env runner that RLlib has given up on."""
        return bool(self.details.get("given_up"))

    @property
    def lasting_advice(self) -> str:
        # Older recordings have only the whole advice, in which that part always began so.
        return self.advice.partition(" To free ")[0] if self.fix is None else self.fix


class AlertCleared(Fact, tag="cleared", frozen=True):
    at: float
    key: str


class Action(Name):
    KILL = "kill"
    KILL_BY_HAND = "kill_by_hand"
    GIVE_UP = "give_up"


class Acted(Fact, tag="acted", frozen=True):
    at: float
    action: Action
    trial: int | None
    """None for giving up on all trials."""
    summary: str
    stood_for: float | None = None
    stacks: tuple[ProcessStacks, ...] = ()
    """Taken just before a kill."""
    earlier_kills_helped: bool = False


Event = (
    RunStarted
    | RunResumes
    | ClockShifted
    | RunEnded
    | TrialAdded
    | ConfigChanged
    | StatusChanged
    | PlacementRequested
    | ActorAssigned
    | ActorReady
    | ActorDismissed
    | ActorEnded
    | CallSent
    | StepDone
    | ReadingChanged
    | Resumed
    | SchedulerKeysSeen
    | CallDone
    | CallsSummed
    | Decided
    | TrialFailed
    | TrialEnded
    | SearchFinished
    | Heartbeat
    | DriverCall
    | StatsTaken
    | OwnCost
    | Abridged
    | NodesSeen
    | UsageSeen
    | GcsTimed
    | SpillSeen
    | HoldersSeen
    | ProbeSampled
    | WentSilent
    | WorkerInspected
    | ProcessSeen
    | TasksRan
    | WorkerSampled
    | NestedInspected
    | TreeHolds
    | StraysCounted
    | Profiled
    | CallProfiled
    | ResultWeighed
    | Alerted
    | AlertCleared
    | Acted
)
