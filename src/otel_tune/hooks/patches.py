"""The table of patches: target, what to note, and what is lost if the target is missing."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from otel_tune.hooks.experiment import TracedExperiment as Traced
from otel_tune.model.events import Work

OLDEST_RAY = (2, 10)

_CONTROLLER = "ray.tune.execution.tune_controller:TuneController."
_ACTORS = "ray.air.execution._internal.actor_manager:RayActorManager."


class Timed(Enum):
    WAITING = auto()
    SUM = auto()
    SPAN = auto()


@dataclass(frozen=True, slots=True)
class Patch:
    target: str
    lost: str
    before: Callable[..., object] | None = None
    """Takes the experiment, then the call's arguments. May give the trial that they are about."""
    after: Callable[..., None] | None = None
    """Takes the experiment, the call's value, then its arguments."""
    timed: Timed | None = None
    work: Work = Work.LOOP
    culprit: str = ""
    carries_replies: bool = False
    """It takes the probe's timings off a result, so there must be no probe without it."""
    hot: bool = False
    """Every result passes it. It is a plain function, since wrapt makes a proxy at each call."""
    only_if: Callable[[Traced], bool] | None = None

    @property
    def name(self) -> str:
        return self.target.partition(":")[2]


BEGIN = Patch(_CONTROLLER + "setup_experiments", "everything")
STEP = Patch(_CONTROLLER + "step", "the ending of a run that is interrupted twice")
END = Patch(_CONTROLLER + "cleanup", "the closing summary", timed=Timed.SPAN, work=Work.CLEANUP)

# Each of these is called early in a function that prepares a run.
PREPARING = (
    Patch(
        "ray.tune.impl.tuner_internal:TunerInternal._validate_trainable",
        "time spent building a Tuner",
    ),
    Patch("ray.tune.impl.tuner_internal:TunerInternal.fit", "time spent copying the search space"),
    Patch("ray.tune.tune:create_resolvers_map", "the driver's time before its loop"),
)

PATCHES = (
    # The executor
    Patch(
        _ACTORS + "next", "the driver's idle time", Traced.loop_turns, timed=Timed.WAITING, hot=True
    ),
    Patch(
        _CONTROLLER + "_update_trial_queue",
        "time spent waiting for a searcher",
        after=Traced.queue_updated,
        timed=Timed.WAITING,
        hot=True,
    ),
    Patch(
        "ray.air.execution._internal.event_manager:RayEventManager.resolve_future",
        "time spent fetching results",
        timed=Timed.SUM,
        work=Work.RESULT,
        hot=True,
    ),
    Patch(
        _CONTROLLER + "checkpoint",
        "experiment snapshots",
        timed=Timed.SPAN,
        work=Work.SNAPSHOT,
        culprit="experiment_snapshot",
        hot=True,
    ),
    Patch(
        "ray.tune.search.search_generator:_create_trial_from_spec",
        "the split between a searcher's time and Tune's",
        timed=Timed.SUM,
        culprit="Trial.__init__",
    ),
    Patch(
        "ray.tune.tune:_report_progress",
        "time spent printing progress",
        timed=Timed.SPAN,
        work=Work.PROGRESS,
        culprit="ProgressReporter.report",
        hot=True,
    ),
    Patch(
        "ray.tune.tune:_report_air_progress",
        "time spent printing progress",
        timed=Timed.SPAN,
        work=Work.PROGRESS,
        culprit="ProgressReporter.print_heartbeat",
        hot=True,
    ),
    # Trials
    Patch(_CONTROLLER + "add_trial", "trials", after=Traced.trial_added, timed=Timed.SUM),
    Patch(_CONTROLLER + "_set_trial_status", "trial statuses", after=Traced.status_set),
    Patch(
        _CONTROLLER + "_schedule_trial_pause",
        "the difference between a pause and an end",
        before=Traced.passing_through,
        after=Traced.passed_through,
    ),
    Patch(
        _CONTROLLER + "_try_recover",
        "the difference between a retry and an end",
        before=Traced.passing_through,
        after=Traced.passed_through,
    ),
    Patch(_CONTROLLER + "_trial_task_failure", "failures under fail_fast", Traced.trial_failed),
    Patch(
        _CONTROLLER + "_schedule_trial_stop",
        "the ends of trials",
        before=Traced.stopping_trial,
        after=Traced.stopped_trial,
    ),
    # Actors
    Patch(_ACTORS + "add_actor", "placement and timings in workers", after=Traced.actor_requested),
    Patch(
        _ACTORS + "_try_start_actors",
        "the starting phase",
        after=Traced.actors_placed,
        timed=Timed.SUM,
        work=Work.ACTORS,
        hot=True,
        only_if=Traced.awaits_placement,
    ),
    Patch(
        _ACTORS + "_actor_start_resolved",
        "the set-up phase",
        before=Traced.actor_alive,
        timed=Timed.SPAN,
        work=Work.ACTORS,
        culprit="TuneController._actor_started",
    ),
    Patch(
        _CONTROLLER + "_remove_actor",
        "teardowns after pauses",
        before=Traced.removing_actor,
        after=Traced.actor_removed,
    ),
    Patch(_ACTORS + "_cleanup_actor", "the stopping phase", before=Traced.actor_ended),
    # Calls into trainables
    Patch(
        _CONTROLLER + "_schedule_trial_task", "the beginnings of steps", Traced.task_sent, hot=True
    ),
    Patch(
        _CONTROLLER + "_on_training_result",
        "steps",
        before=Traced.results_came,
        timed=Timed.SPAN,
        work=Work.RESULT,
        carries_replies=True,
        hot=True,
    ),
    Patch(
        _CONTROLLER + "_on_saving_result",
        "saves",
        before=Traced.save_came,
        timed=Timed.SPAN,
        work=Work.SAVE,
        carries_replies=True,
    ),
    Patch(_CONTROLLER + "_on_restoring_result", "restores", before=Traced.restore_came),
    Patch(_CONTROLLER + "_on_trial_reset", "the set-up of reused actors", Traced.reset_came),
)
