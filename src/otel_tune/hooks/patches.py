"""The table of patches: what to note around each of Tune's calls, and whom to charge its time to.

`ray_compat.capabilities` has each target's name, and what is lost if it is missing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from otel_tune.hooks.experiment import TracedExperiment as Traced
from otel_tune.model.events import Work
from otel_tune.ray_compat import capabilities as tune
from otel_tune.util.capability import Capability


class Timed(Enum):
    WAITING = auto()
    """The call's time is the driver's idle time."""
    SUM = auto()
    """It is only added to its culprit's total."""
    SPAN = auto()
    """A slow call also gets a span."""


@dataclass(frozen=True, slots=True)
class Patch:
    target: Capability
    before: Callable[..., object] | None = None
    """Takes the experiment, then the call's arguments. May return the trial they concern."""
    after: Callable[..., None] | None = None
    """Takes the experiment, the call's value, then its arguments."""
    timed: Timed | None = None
    work: Work = Work.LOOP
    culprit: str = ""
    """The name that its time is shown under, if not the target's."""
    enabled: Callable[[], object] | None = None
    """While it gives a false value, wrapt calls the target directly."""

    @property
    def name(self) -> str:
        return self.target.names[0].partition(":")[2]


END = Patch(tune.END, timed=Timed.SPAN, work=Work.CLEANUP)

PATCHES = (
    # The driver's loop
    Patch(tune.WAITING, Traced.check_on_loop, timed=Timed.WAITING),
    Patch(tune.ASKING_THE_SEARCHER, after=Traced.queue_updated, timed=Timed.WAITING),
    Patch(tune.FETCHING, timed=Timed.SUM, work=Work.RESULT),
    Patch(tune.SNAPSHOTS, timed=Timed.SPAN, work=Work.SNAPSHOT, culprit="experiment_snapshot"),
    Patch(tune.CREATING_TRIALS, timed=Timed.SUM, culprit="Trial.__init__"),
    Patch(tune.PROGRESS, timed=Timed.SPAN, work=Work.PROGRESS, culprit="ProgressReporter.report"),
    Patch(
        tune.AIR_PROGRESS,
        timed=Timed.SPAN,
        work=Work.PROGRESS,
        culprit="ProgressReporter.print_heartbeat",
    ),
    # Trials
    Patch(tune.TRIALS, after=Traced.trial_added, timed=Timed.SUM),
    Patch(tune.STATUSES, after=Traced.status_set),
    Patch(tune.PAUSES, Traced.passing_through, Traced.passed_through),
    Patch(tune.RETRIES, Traced.passing_through, Traced.passed_through),
    Patch(tune.FAILURES, Traced.trial_failed),
    Patch(tune.TRIAL_ENDS, Traced.stopping_trial, Traced.stopped_trial),
    # Actors
    Patch(tune.ACTORS, after=Traced.actor_requested),
    Patch(
        tune.PLACEMENT,
        after=Traced.actors_placed,
        timed=Timed.SUM,
        work=Work.ACTORS,
        enabled=Traced.awaiting_placement.__len__,
    ),
    Patch(
        tune.SETUP,
        Traced.actor_alive,
        timed=Timed.SPAN,
        work=Work.ACTORS,
        culprit="TuneController._actor_started",
    ),
    Patch(tune.DISMISSALS, Traced.removing_actor, Traced.actor_removed),
    Patch(tune.ACTOR_ENDS, Traced.actor_ended),
    # Calls into trainables
    Patch(tune.CALLS, Traced.task_sent),
    Patch(tune.RESULTS, Traced.results_came, timed=Timed.SPAN, work=Work.RESULT),
    Patch(tune.SAVES, Traced.save_came, timed=Timed.SPAN, work=Work.SAVE),
    Patch(tune.RESTORES, Traced.restore_came),
    Patch(tune.RESETS, Traced.reset_came),
)
