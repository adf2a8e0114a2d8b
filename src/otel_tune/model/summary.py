"""The facts and totals that stand for the start of a run, once its journal has been compacted.

They follow the rules of `events`: stored by position, with new fields at the end, with defaults.
`at` is the moment that the summary describes. A summary opens with `Compacted` and closes with
`RunSummary`. Facts that one event states whole, such as `RunResumes`, are repeated in between.
"""

from typing import NamedTuple

from otel_tune.model import events as e
from otel_tune.model.evidence import Inspection, ProbeSample, ProcessStats, Stack, Worker
from otel_tune.model.nested import WorkerSample
from otel_tune.model.profile import PackedProfile


class Summary(e.Fact, frozen=True):
    """A line of a summary."""


class Compacted(Summary, tag="compacted", frozen=True):
    at: float
    times: int
    """How often the journal has been compacted, this time included."""


class StatsSample(NamedTuple):
    at: float
    stats: ProcessStats
    trials_open: int
    """How many trials the process was serving."""
    trials_done: int


class Durations(NamedTuple):
    times: int
    seconds: float
    longest: float


class FinishedCalls(NamedTuple):
    by_phase: dict[str, Durations]
    first_steps: Durations


class Evidence(NamedTuple):
    """The latest that is known of a call that is still open."""

    sample: ProbeSample
    seen_at: float
    silent_since: float | None
    inspection: Inspection | None
    results_read_at_finish: int | None


class Crash(NamedTuple):
    at: float
    failure: e.Failure
    iteration: int
    worker: Worker | None
    wasted: float
    """Seconds of holding resources since the last checkpoint."""
    node_lost: bool = False
    """Its process died, and its node left the cluster at about that time."""
    times: int = 1
    """More if it stands for earlier ones like it too. `wasted` and the next are then sums."""
    cut_short: float = 0.0
    """The seconds of the step that it ended, less any standstill."""


class Attempt(NamedTuple):
    """A trial's latest stay on an actor."""

    number: int
    began: float
    actor: int | None
    reused: bool
    worker: Worker | None
    has_stepped: bool
    saved_at: float
    """A crash would lose the work since then."""


class TrialSummary(Summary, tag="trial_sum", frozen=True):
    at: float
    added: e.TrialAdded
    """With the latest config, status, iteration and request."""
    status_since: float
    requested_at: float | None
    ended_at: float | None
    objective: float | None
    checkpoint_bytes: int | None
    pauses: int
    resuming: bool
    attempt: Attempt
    seconds: dict[str, float]
    """By phase, up to `since`."""
    finished: FinishedCalls
    phase: str
    since: float
    open_calls: tuple[e.Call, ...] = ()
    evidence: Evidence | None = None
    crashes: tuple[Crash, ...] = ()
    last_evidence: Evidence | None = None
    """On the call that was open when it ended."""
    pace: tuple[float, ...] = ()
    """The seconds of `paced_steps` steps, in blocks."""
    paced_steps: int = 0


class Streak(NamedTuple):
    """A trial's latest run of NaN or infinite values of one metric."""

    reading: e.Reading
    """In the latest result. The streak is over if that is `FINITE`."""
    value: e.Reading
    """The streak's first."""
    length: int = 0
    iteration: int = 0
    """That of its first value. Likewise the next three."""
    began: float = 0.0
    attempt: int = 0
    trained: float = 0.0
    """The trial's seconds in steps so far."""
    steps_before: int = 0
    finite_before: int = 0
    """The results between it and the streak before, or 0 if there was no finite value yet."""
    longest_gap: int = 0
    """The longest earlier streak between two finite values."""
    beside_a_loss: bool = False
    """When it began, the same result had a finite loss."""


class Setback(e.Name):
    PAUSE = "pause"
    RETRY = "retry"
    RESTORE = "restore"


class Lapse(e.Name):
    """What was wrong with a trial's checkpoints."""

    NONE_WRITTEN = "none_written"
    TOO_FEW = "too_few"
    NEVER_LOADED = "never_loaded"


class Redone(NamedTuple):
    """The steps that a trial has taken again for one reason."""

    setback: Setback
    lapse: Lapse
    times: int = 0
    steps: int = 0
    seconds: float = 0.0


class Comeback(NamedTuple):
    """What is known of a trial that is back on an actor, until its first result."""

    setback: Setback
    reconfigured: bool = False
    restored: bool = False
    resumed: e.Resumed | None = None


class RedoingSummary(NamedTuple):
    position: int
    reach: int
    redone: tuple[Redone, ...]
    comeback: Comeback | None


class CurveSummary(NamedTuple):
    kept: tuple[float | e.Reading, ...]
    """Four numbers a point."""
    reports: int
    latest_finite: tuple[float, int, float, float] | None


class SearchSummary(Summary, tag="search_sum", frozen=True):
    """What a trial has given the search. It follows that trial's `TrialSummary`."""

    at: float
    trial: int
    curve: CurveSummary
    streaks: dict[str, Streak]
    redoing: RedoingSummary | None
    stopped_by_scheduler: bool
    scheduler_time: float | None
    was_cut_off: bool


class TrialStall(NamedTuple):
    trial: int
    since: float
    ended: float | None
    recovered: bool
    times: int
    other_seconds: float


class StallsSummary(Summary, tag="stalls_sum", frozen=True):
    """The standstills that one alert covers."""

    at: float
    alert: e.Alerted
    stalls: tuple[TrialStall, ...]


class AlertSummary(Summary, tag="alert_sum", frozen=True):
    at: float
    first: e.Alerted
    last: e.Alerted | None
    """None if it was raised only once."""
    cleared_at: float | None
    results_read: int = 0
    """How many results the driver had read when it was last raised."""


class ActorSummary(Summary, tag="actor_sum", frozen=True):
    at: float
    actor: int
    resources: e.Resources
    group_id: str
    worker: Worker | None
    trials: tuple[str, ...]
    last_trial: str
    stays: int
    samples: tuple[StatsSample, ...]
    samples_taken: int
    has_ended: bool = False
    dismissed_at: float | None = None
    teardown: Evidence | None = None


class CoreUse(NamedTuple):
    """How long some actors ran, and waited for a core."""

    ran: float
    waited: float
    longest_wait: float
    worker: Worker | None
    """The one that waited longest, which could use `cores`."""
    cores: float


class CoreUseSummary(Summary, tag="cores_sum", frozen=True):
    """Totals of the ended actors that waited for a core for a similar share of their time."""

    at: float
    twelfths: int
    """That share, rounded up."""
    use: CoreUse
    trials: tuple[str, ...]


class HeadroomSummary(Summary, tag="headroom_sum", frozen=True):
    at: float
    host: str
    resource: str
    place: str
    samples: tuple[tuple[float, int, int], ...]
    """When, free bytes and total bytes."""
    samples_taken: int


class LostNode(NamedTuple):
    at: float
    node: e.Node


class ClusterSummary(Summary, tag="cluster_sum", frozen=True):
    at: float
    nodes: e.NodesSeen
    """The living ones, as of their last change."""
    nodes_joined: int
    nodes_lost: int
    lost: tuple[LostNode, ...]
    usage: e.UsageSeen | None
    demand_since: tuple[float, ...]
    """For each of `usage.demand`."""
    min_used: e.Resources
    used_beyond: e.Resources


class CulpritTotal(NamedTuple):
    name: str
    work: e.Work
    calls: int
    seconds: float
    longest: float
    stack: Stack = ()
    is_estimate: bool = False


class DriverSummary(Summary, tag="driver_sum", frozen=True):
    at: float
    culprits: tuple[CulpritTotal, ...]
    waited: float
    busy_share: float
    last_heartbeat: float
    open_call: e.OpenCall | None
    stack_unchanged_since: float
    samples: tuple[StatsSample, ...]
    samples_taken: int


class IdleTotal(NamedTuple):
    seconds: float
    slot_seconds: float
    used_slot_seconds: float
    possible_concurrency: int
    resource: str
    resource_seconds: e.Resources


class IdleSummary(Summary, tag="idle_sum", frozen=True):
    at: float
    by_cause: dict[str, IdleTotal]
    driver_alone: float
    capacity_seconds: e.Resources
    driver_ahead: float = 0.0
    driver_behind: float = 0.0


class MemberSummary(Summary, tag="member_sum", frozen=True):
    """One process of a trial's tree."""

    at: float
    process: e.Process
    left_at: float | None
    calls: Durations
    sample: WorkerSample | None = None
    sampled_at: float = 0.0
    silent_since: float | None = None
    inspection: Inspection | None = None


class StrayCount(NamedTuple):
    trials_done: int
    trials_open: int
    by_class: dict[str, int]


class TreesSummary(Summary, tag="trees_sum", frozen=True):
    at: float
    cpu_seconds: dict[str, float]
    """By role."""
    peak_held: e.Resources
    held: tuple[tuple[int, e.Resources], ...]
    """By trial. Likewise the next."""
    forgotten: tuple[tuple[int, int], ...]
    strays: dict[str, int]
    stray_counts: tuple[StrayCount, ...]
    strays_counted: int


class TrialProfileSummary(Summary, tag="trial_profile_sum", frozen=True):
    at: float
    trial: int
    profile: PackedProfile
    has_stacks: bool


class ProfileSummary(Summary, tag="profile_sum", frozen=True):
    at: float
    profile: PackedProfile
    heavy_results: dict[str, int]
    heavy_trials: int


class KillStreak(NamedTuple):
    """Kills after which no trial that started has been seen to take a step."""

    began: float
    fruitless: int = 0
    """How many of them ended a trial that had started since the first."""
    is_given_up: bool = False


class ActionsSummary(Summary, tag="actions_sum", frozen=True):
    at: float
    latest: tuple[e.Acted, ...]
    counts: dict[str, int]
    streak: KillStreak | None


class PhaseTotal(NamedTuple):
    """Of all trials."""

    seconds: float
    resume_seconds: float
    checkpoints: int
    checkpoint_bytes: int


class RunSummary(Summary, tag="run_sum", frozen=True):
    at: float
    phases: dict[str, PhaseTotal]
    finished: FinishedCalls
    longest_extra: float
    """The most that a step has added to its trial's mean."""
    long_standstills: int
    """Steps that stood still, and would have raised `longest_extra`."""
    results_read: int
    pauses: int
    peak_concurrency: int
    peak_paused: tuple[int, int]
    last_trial_event: float
    queued: tuple[int, ...]
    """Trial numbers, in the order in which they entered this state. Likewise the next two."""
    holding: tuple[int, ...]
    crashed: tuple[int, ...]


Entry = (
    e.Event
    | Compacted
    | TrialSummary
    | SearchSummary
    | StallsSummary
    | AlertSummary
    | ActorSummary
    | CoreUseSummary
    | HeadroomSummary
    | ClusterSummary
    | DriverSummary
    | IdleSummary
    | MemberSummary
    | TreesSummary
    | TrialProfileSummary
    | ProfileSummary
    | ActionsSummary
    | RunSummary
)
"""A line of a journal."""
