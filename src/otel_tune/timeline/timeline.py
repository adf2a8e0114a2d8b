"""The fold itself. A live run, a report and a replay all go through it."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.model.evidence import ProbeSample
from otel_tune.model.summary import Compacted, StatsSample, StrayCount
from otel_tune.timeline import crashes
from otel_tune.timeline.actions import Actions
from otel_tune.timeline.actors import Actor, Actors
from otel_tune.timeline.cluster import Cluster
from otel_tune.timeline.curve import MAX_POINTS, first_finite
from otel_tune.timeline.driver import DriverLoad
from otel_tune.timeline.durations import History
from otel_tune.timeline.earlier import Earlier
from otel_tune.timeline.idle import IdleAccounts, Load
from otel_tune.timeline.pace import Pace
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.profiles import Profiles
from otel_tune.timeline.redoing import Redoing
from otel_tune.timeline.series import Series
from otel_tune.timeline.totals import Totals
from otel_tune.timeline.trees import Trees
from otel_tune.timeline.trial import CallEvidence, Change, HasMoved, Shared, Trial

TRIAL_STANDSTILLS = (e.Kind.TRIAL_STALLED, e.Kind.NESTED_STARVATION)
# Trials can stand still in any number of places. Each other kind of alert has a few topics.
MAX_PAST_STALL_ALERTS = 16
MAX_CLOCK_SHIFTS = 1000


@dataclass(slots=True)
class Alert:
    """The first and latest `Alerted` events of one key."""

    first: e.Alerted
    last: e.Alerted
    cleared_at: float | None = None
    results_read: int = 0
    """`Totals.results_read` at the time of `last`."""


@dataclass(slots=True)
class StoppingActor:
    """A dismissed actor, and the last trial that it served."""

    trial: Trial
    since: float
    evidence: CallEvidence | None = None


class Timeline:
    """The state of a run, built by applying its events in order."""

    def __init__(self, start: e.RunStarted, has_moved: HasMoved) -> None:
        self._has_moved = has_moved
        self.start = start
        self.plan = start.plan
        self.changes: list[Change] = []
        """Those of the event that is being applied."""
        self.pinned: set[str] = set()
        """Set by a reader: the ids of the trials whose stacks it must not forget."""
        self.curve_points = MAX_POINTS
        """Set by a reader that needs more of each curve."""
        self.earlier = Earlier()
        """Set by a reader, if this run restores others."""
        self.reset()

    def reset(self) -> None:
        """Go back to the start of the run."""
        start = self.start
        self.now = start.at
        self.status = e.RunStatus.RUNNING
        self.failure: e.Failure | None = None
        self.previous_run_id: str | None = None
        self.abridged_at: float | None = None
        """From then on the journal has only sums. Earlier releases did that at its cap."""
        self.compacted: Compacted | None = None
        """Up to then the journal has only a summary."""
        self.wall_clock_ahead = 0.0
        """Seconds by which the wall clock is ahead of the run's own."""
        self.suspended_seconds = 0.0
        self.clock_shifts: deque[e.ClockShifted] = deque(maxlen=MAX_CLOCK_SHIFTS)
        self.silent_for = 0.0
        """Set by a reader: the age of a journal whose driver is alive."""
        self.newer_records = 0
        """Set by a reader: how many lines had parts that only a later release knows."""

        self.trials: dict[int, Trial] = {}
        self.by_id: dict[str, Trial] = {}
        self.live: dict[int, Trial] = {}
        self.queued: dict[int, Trial] = {}
        self.holding: dict[int, Trial] = {}
        self.crashed: dict[int, Trial] = {}
        self.pauses = 0
        self.statuses: Counter[e.Status] = Counter()
        self.search_finished = False
        self.scheduler_keys: dict[tuple[bool, bool], e.SchedulerKeysSeen] = {}
        self.peak_concurrency = 0
        self.last_trial_event = start.at

        self.history = History()
        self.totals = Totals()
        self.paused_bytes = 0
        self.peak_paused = (0, 0)
        """Bytes and trials, at the peak."""

        self.driver = DriverLoad()
        self.driver_samples: Series[StatsSample] = Series()
        self.cluster = Cluster()
        self.actors = Actors()
        self.reserved_by: dict[int, Actor] = {}
        self.leaving: dict[int, StoppingActor] = {}
        self.trees = Trees()
        self.profiles = Profiles(self.pinned)
        self.idle = IdleAccounts()
        self.alerts: dict[str, Alert] = {}
        self.actions = Actions()
        self.own_cost = e.OwnCost(start.at, 0.0)

        self._paused: dict[int, int] = {}
        self._tracebacks: dict[str, deque[tuple[Trial, float]]] = {}
        self._handlers: dict[type, Callable[[Any], None]] = {
            e.RunResumes: self._run_resumes,
            e.ClockShifted: self._clock_shifted,
            e.RunEnded: self._run_ended,
            e.TrialAdded: self._trial_added,
            e.ConfigChanged: self._config_changed,
            e.StatusChanged: self._status_changed,
            e.PlacementRequested: self._of_trial(Trial.placement_requested),
            e.ActorAssigned: self._actor_assigned,
            e.ActorReady: self._actor_ready,
            e.ActorDismissed: self._actor_dismissed,
            e.ActorEnded: self._actor_ended,
            e.CallSent: self._of_trial(Trial.call_sent),
            e.StepDone: self._of_trial(Trial.step_done),
            e.ReadingChanged: self._of_trial(Trial.reading_changed),
            e.Resumed: self._of_trial(Trial.resumed),
            e.SchedulerKeysSeen: self._scheduler_keys_seen,
            e.CallDone: self._of_trial(Trial.call_done),
            e.CallsSummed: self._of_trial(Trial.calls_summed),
            e.Decided: self._of_trial(Trial.decided),
            e.TrialFailed: self._of_trial(self._trial_failed),
            e.TrialEnded: self._of_trial(self._trial_ended),
            e.SearchFinished: self._search_finished,
            e.Heartbeat: self._heartbeat,
            e.DriverCall: self.driver.call,
            e.StatsTaken: self._stats_taken,
            e.OwnCost: self._own_cost,
            e.Abridged: self._abridged,
            e.NodesSeen: self._nodes_seen,
            e.UsageSeen: lambda event: self.cluster.usage_seen(event, self.reserved()),
            e.GcsTimed: self.cluster.latencies.append,
            e.SpillSeen: self.cluster.spill_seen,
            e.HoldersSeen: self._holders_seen,
            e.ProbeSampled: self._probe_sampled,
            e.WentSilent: self._went_silent,
            e.WorkerInspected: self._worker_inspected,
            e.ProcessSeen: self._process_seen,
            e.TasksRan: self.trees.tasks_ran,
            e.WorkerSampled: self.trees.worker_sampled,
            e.NestedInspected: self.trees.inspected,
            e.TreeHolds: self._tree_holds,
            e.StraysCounted: self.trees.strays_counted,
            e.Profiled: self._profiled,
            e.CallProfiled: self._of_trial(Trial.call_profiled),
            e.ResultWeighed: self.profiles.result_weighed,
            e.Alerted: self._alerted,
            e.AlertCleared: self._alert_cleared,
            e.Acted: self._acted,
        }

    # Reading

    @property
    def is_over(self) -> bool:
        """The driver wrote an ending. A killed run is frozen in mid-flight instead."""
        return self.status not in (e.RunStatus.RUNNING, e.RunStatus.KILLED)

    @property
    def trials_done(self) -> int:
        return len(self.trials) - len(self.live)

    @property
    def trials_to_come(self) -> int:
        if self.search_finished or self.plan.standalone or self.is_over:
            return 0
        if self.plan.total_trials is None:
            return 1_000_000
        return max(0, self.plan.total_trials - len(self.trials))

    def seconds(self) -> dict[Phase, float]:
        """Trial-seconds by phase, open ones included."""
        seconds = self.totals.seconds.copy()
        for trial in self.live.values():
            for phase, start, end in trial.open_pieces(self.now):
                seconds[phase] += end - start
        return seconds

    def reserved(self) -> e.Resources:
        return placement.total(actor.resources for actor in self.reserved_by.values())

    def nested_held(self) -> e.Resources:
        """What the running trials' trees hold outside the trials' own placement groups."""
        return placement.total(trial.nested_held for trial in self.holding.values())

    def next_request(self) -> e.Request:
        """What the next trial to start is likely to ask for."""
        candidates = chain(self.queued.values(), reversed(self.trials.values()))
        return next((trial.request for trial in candidates), e.Request())

    # Folding

    def apply(self, event: e.Event) -> list[Change]:
        """Returns the intervals and trials that the event has ended, in order."""
        self.changes.clear()
        if event.at > self.now:
            self.now = event.at
        self._handlers[type(event)](event)
        return self.changes.copy()

    def _of_trial(self, fold: Callable[[Trial, Any], None]) -> Callable[[Any], None]:
        def handle(event: Any) -> None:
            # Evidence comes from another thread, so it may find its trial already over.
            if trial := self.live.get(event.trial):
                fold(trial, event)

        return handle

    def _run_resumes(self, event: e.RunResumes) -> None:
        self.previous_run_id = event.previous_run_id

    def _clock_shifted(self, event: e.ClockShifted) -> None:
        self.clock_shifts.append(event)
        self.wall_clock_ahead += event.seconds
        self.suspended_seconds += event.seconds * event.suspended

    def _run_ended(self, event: e.RunEnded) -> None:
        for trial in list(self.live.values()):
            self._trial_ended(trial, e.TrialEnded(event.at, trial.number))
        self.reserved_by.clear()
        self.leaving.clear()
        self.status, self.failure = event.status, event.failure

    def _trial_added(self, event: e.TrialAdded) -> None:
        trial = self.new_trial(event)
        if earlier := self.earlier.trials.get(trial.id):
            trial.redoing = Redoing(trial.iterations, earlier.reach, first_finite(earlier.points))
        if trial.status in (e.Status.TERMINATED, e.Status.ERROR):
            trial.ended_at = event.at  # It ended in the run that this one restores.
        self.admit(trial, event.at)

    def new_trial(self, added: e.TrialAdded) -> Trial:
        curves = self.plan.metric, self.curve_points
        return Trial(added, Shared(self.history, self.totals, self.changes, *curves))

    def admit(self, trial: Trial, at: float) -> None:
        self.trials[trial.number] = self.by_id[trial.id] = trial
        self.statuses[trial.status] += 1
        self._file(trial, at)

    def _config_changed(self, event: e.ConfigChanged) -> None:
        trial = self.trials[event.trial]
        trial.config, trial.pace = event.config, Pace()
        trial.mark(event.at, "config_changed")

    def _status_changed(self, event: e.StatusChanged) -> None:
        trial = self.trials[event.trial]
        self.statuses[trial.status] -= 1
        self.statuses[event.status] += 1
        self.pauses += event.status is e.Status.PAUSED
        trial.status_changed(event)
        self._file(trial, event.at)

    def _actor_assigned(self, event: e.ActorAssigned) -> None:
        trial = self.trials[event.trial]
        if event.actor not in self.actors:
            actor = Actor(placement.total(trial.request.bundles), event.group_id)
            self.actors[event.actor] = self.reserved_by[event.actor] = actor
        self.actors[event.actor].serve(trial.id)
        trial.actor_assigned(event)
        trial.nested_held = {}
        trial.worker = self.actors[event.actor].worker
        self._file(trial, event.at)

    def _actor_ready(self, event: e.ActorReady) -> None:
        if trial := self.live.get(event.trial):
            trial.actor_ready(event)
            if trial.actor is not None and trial.actor in self.actors:
                self.actors[trial.actor].worker = trial.worker

    def _actor_dismissed(self, event: e.ActorDismissed) -> None:
        if actor := self.reserved_by.get(event.actor):
            self.leaving[event.actor] = StoppingActor(self.by_id[actor.last_trial], event.at)

    def _actor_ended(self, event: e.ActorEnded) -> None:
        if (stopping := self.leaving.pop(event.actor, None)) and not stopping.evidence:
            self.history.by_phase[Phase.STOPPING].add(event.at - stopping.since)
        if self.reserved_by.pop(event.actor, None):
            self.actors.end(event.actor)

    def _trial_failed(self, trial: Trial, event: e.TrialFailed) -> None:
        trial.failed(event)
        trial.crashes[-1] = crashes.with_node_loss(trial.crashes[-1], self.cluster.lost)
        self.crashed[trial.number] = trial
        traced = self._tracebacks.setdefault(event.failure.type, deque())
        traced.append((trial, event.at))
        if len(traced) > crashes.MAX_TRACEBACKS:
            old, at = traced.popleft()
            old.crashes = [crashes.without_traceback(c) if c.at == at else c for c in old.crashes]

    def _nodes_seen(self, event: e.NodesSeen) -> None:
        if gone := self.cluster.nodes_seen(event):
            self.idle.capacity_seconds = self.cluster.without_lost_nodes(self.idle.capacity_seconds)
            for trial in self.crashed.values():
                if event.at - trial.crashes[-1].at < crashes.SAME_EVENT:
                    trial.crashes = [crashes.with_node_loss(c, gone) for c in trial.crashes]

    def _trial_ended(self, trial: Trial, event: e.TrialEnded) -> None:
        trial.end(event.at)
        if event.iterations is not None:
            trial.iterations, trial.objective = event.iterations, event.objective
            trial.scheduler_time = event.scheduler_time
        self._file(trial, event.at)
        self.changes.append(trial)
        if self.trees.strays and trial.attempts and event.iterations is not None:
            self.trees.stray_counts.add(
                StrayCount(self.trials_done, len(self.holding), self.trees.strays)
            )

    def _file(self, trial: Trial, at: float) -> None:
        """Keep the indexes true, so that a heartbeat costs the same for any number of trials."""
        live = trial.ended_at is None
        for index, belongs in (
            (self.live, live),
            (self.queued, live and trial.phase is Phase.QUEUED),
            (self.holding, live and trial.actor is not None),
        ):
            if belongs:
                index[trial.number] = trial
            else:
                index.pop(trial.number, None)
        if trial.number not in self.holding:
            self.trees.trial_left_its_actor(trial.number, at)
        self.paused_bytes -= self._paused.pop(trial.number, 0)
        if live and trial.phase is Phase.PAUSED:
            self._paused[trial.number] = trial.checkpoint_bytes or 0
            self.paused_bytes += trial.checkpoint_bytes or 0
        self.peak_paused = max(self.peak_paused, (self.paused_bytes, len(self._paused)))
        if len(self.holding) > self.peak_concurrency:
            self.peak_concurrency = len(self.holding)
            self.cluster.headroom.clear()  # Memory that new trials take is not a trend.
        self.last_trial_event = at

    def _search_finished(self, event: e.SearchFinished) -> None:
        self.search_finished = True

    def _scheduler_keys_seen(self, event: e.SchedulerKeysSeen) -> None:
        self.scheduler_keys[event.has_time, event.has_metric] = event

    def _heartbeat(self, event: e.Heartbeat) -> None:
        elapsed = max(0.0, event.at - self.driver.last_heartbeat)
        self.driver.heartbeat(event)
        worked = sum(row.seconds for row in event.busy)
        if not self.peak_concurrency:
            self.idle.driver_ahead += worked
        else:
            self.idle.driver_behind = 0.0 if self.holding else self.idle.driver_behind + worked
        load = Load(
            request=self.next_request(),
            running=len(self.holding),
            actors=len(self.reserved_by),
            pending=self.statuses[e.Status.PENDING],
            queued=len(self.queued),
            to_come=self.trials_to_come,
            live=len(self.live),
            driver_busy=self.driver.busy_share,
        )
        self.idle.add(elapsed, load, self.plan, self.cluster)

    def _stopping_actor_of(
        self, event: e.ProbeSampled | e.WentSilent | e.WorkerInspected
    ) -> StoppingActor | None:
        for stopping in self.leaving.values():
            if stopping.since == event.call_began and stopping.trial.number == event.trial:
                return stopping
        return None

    def _went_silent(self, event: e.WentSilent) -> None:
        if stopping := self._stopping_actor_of(event):
            seen = ProbeSample(0, event.worker, event.at - stopping.since, 0.0)
            stopping.evidence = CallEvidence(
                seen, event.at, silent_since=max(event.since, stopping.since)
            )
        elif trial := self.live.get(event.trial):
            trial.went_silent(event)

    def _worker_inspected(self, event: e.WorkerInspected) -> None:
        if (stopping := self._stopping_actor_of(event)) and stopping.evidence:
            stopping.evidence.inspection = event.inspection
        elif trial := self.live.get(event.trial):
            trial.inspected(event)

    def _probe_sampled(self, event: e.ProbeSampled) -> None:
        if stopping := self._stopping_actor_of(event):
            stopping.evidence = CallEvidence(event.sample, event.at)
            return
        if (trial := self.live.get(event.trial)) is None:
            return
        trial.probe_sampled(event, self._has_moved)
        if event.sample.stats and trial.actor is not None:
            self._stats_taken(e.StatsTaken(event.at, event.sample.stats, trial.actor))

    def _stats_taken(self, event: e.StatsTaken) -> None:
        host = self.start.driver.host
        if event.actor is None:
            # Tune's loggers keep a thread and files for each trial from its start to its end.
            begun = sum(bool(trial.attempts) for trial in self.live.values())
            self.driver_samples.add(StatsSample(event.at, event.stats, begun, self.trials_done))
        elif actor := self.actors.get(event.actor):
            own = event.stats._replace(headroom=())
            actor.samples.add(StatsSample(event.at, own, 1, actor.stays - 1))
            host = actor.worker.host if actor.worker else ""
        else:
            return
        # Skip samples before the first step ends: loading data and models is not a trend.
        if self.history.first_steps.count:
            self.cluster.headroom_seen(event.at, host, event.stats)

    def _process_seen(self, event: e.ProcessSeen) -> None:
        # The inspector hears of a trial's end a moment late.
        trial = event.process.trial
        self.trees.process_seen(event, may_join=trial is None or trial in self.holding)

    def _tree_holds(self, event: e.TreeHolds) -> None:
        self.trees.holds(event.resources)
        if trial := self.holding.get(event.trial):
            trial.nested_held = event.resources

    def _profiled(self, event: e.Profiled) -> None:
        self.profiles.add_to_run(event.profile)
        if event.trial is not None:
            trial = self.trials[event.trial]
            self.profiles.add_to_trial(trial.number, trial.id, event.profile, self.holding)

    def _own_cost(self, event: e.OwnCost) -> None:
        self.own_cost = event

    def _abridged(self, event: e.Abridged) -> None:
        self.abridged_at = event.at

    def _holders_seen(self, event: e.HoldersSeen) -> None:
        self.cluster.holders = event.holders

    def _alerted(self, event: e.Alerted) -> None:
        alert = self.alerts.get(event.key)
        if alert is None or alert.cleared_at is not None:
            alert = self.alerts[event.key] = Alert(event, event)
        self._end_nested_stalls(alert.last, event.at, but=event.trials)
        alert.last, alert.results_read = event, self.totals.results_read
        # Where RLlib has given up on an env runner, the trial itself does not stand still.
        if event.kind not in TRIAL_STANDSTILLS or event.since is None or event.is_of_a_runner:
            return
        for trial in map(self.by_id.__getitem__, event.trials):
            trial.stalled(event, event.since)

    def _alert_cleared(self, event: e.AlertCleared) -> None:
        if event.key not in self.alerts:  # Its kind is one that only a later release knows.
            return
        self.alerts[event.key].cleared_at = event.at
        self._end_nested_stalls(self.alerts[event.key].last, event.at)
        past = sorted(
            (alert.cleared_at, key)
            for key, alert in self.alerts.items()
            if alert.cleared_at is not None and alert.last.kind in TRIAL_STANDSTILLS
        )
        for _, key in past[:-MAX_PAST_STALL_ALERTS]:
            del self.alerts[key]  # `Trial.stalls` still records it.

    def _acted(self, event: e.Acted) -> None:
        began = 0.0 if event.trial is None else self.trials[event.trial].attempt_began
        self.actions.acted(event, began)

    def _end_nested_stalls(self, alert: e.Alerted, at: float, but: tuple[str, ...] = ()) -> None:
        """A trial that waits for its workers does not itself move when they do."""
        for trial in map(self.by_id.__getitem__, set(alert.trials).difference(but)):
            stall, is_stopping = trial.open_stall, trial.phase is Phase.STOPPING
            waits = trial.evidence is not None and trial.evidence.sample.ray_wait is not None
            is_nested = waits or trial.number in self.trees.by_trial
            if stall and stall.alert.key == alert.key and is_nested and not is_stopping:
                trial.end_stall(at, recovered=True)
