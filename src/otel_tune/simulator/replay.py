"""Answer "what if", with the simulator's own error and what it can't know."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from otel_tune.model.events import Resources, RunStatus
from otel_tune.simulator.change import Change, Refusal
from otel_tune.simulator.early_stopping import AshaReplay
from otel_tune.simulator.engine import Outcome, run_jobs
from otel_tune.simulator.jobs import (
    conditions_of,
    jobs_of,
    keeps_its_cores,
    spared_share,
    stages_by_limit,
)
from otel_tune.simulator.workload import Workload
from otel_tune.timeline.curve import Point
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.text import duration, percent, plural

# Past this error on the unchanged run, something that the simulator lacks has shaped it.
MAX_ERROR = 0.25
# Of a core. With more of their time spent waiting for one, trials' recorded steps are too long.
CROWDED_SHARE = 0.1
_DRAWS_BLINDLY = ("BasicVariantGenerator", "")
_DECIDES_NOTHING = ("FIFOScheduler", "")


class Estimate(NamedTuple):
    seconds: float
    """The recorded length, scaled by what the change does to the replay."""
    concurrency: int
    """The most trials at once."""
    cluster: Resources
    caveats: tuple[str, ...]
    stopped: Mapping[str, Point] | None = None
    """With ASHA: the trials that it stops early, and their last results."""


class Simulator:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.recorded_seconds = timeline.now

    @cached_property
    def workload(self) -> Workload:
        workload = Workload(self.timeline)
        if self.timeline.plan.standalone:
            raise Refusal("This script steps its trainables itself, so there is no schedule.")
        if not workload.trials or not self.timeline.history.steps:
            raise Refusal("No trial has reported, so there is nothing to replay.")
        if not workload.total:
            raise Refusal("The recording does not say what the cluster had.")
        return workload

    @cached_property
    def _unchanged(self) -> Outcome:
        return self._run(Change())[0]

    @property
    def replay_seconds(self) -> float:
        """The simulator's answer with nothing changed."""
        return self._unchanged.seconds

    @property
    def error(self) -> float:
        return self.replay_seconds / self.recorded_seconds - 1

    def estimate(self, change: Change) -> Estimate:
        """Raises `Refusal`."""
        if abs(self.error) > MAX_ERROR:
            raise Refusal(
                f"With nothing changed the replay takes {duration(self.replay_seconds)}, where the "
                f"run took {duration(self.recorded_seconds)}. Something that the simulator lacks "
                "has shaped this run, such as trials that wait for one another or for a node."
            )
        outcome, asha = self._run(change)
        return Estimate(
            self.recorded_seconds * outcome.seconds / self.replay_seconds,
            outcome.peak_concurrency,
            self.workload.total | change.cluster,
            tuple(self._caveats(change, outcome, asha)),
            asha.stopped if asha else None,
        )

    def _run(self, change: Change) -> tuple[Outcome, AshaReplay | None]:
        workload = self.workload
        jobs, conditions = jobs_of(workload, change), conditions_of(workload, change)
        if asha := change.asha and AshaReplay(workload, change.asha):
            outcome = run_jobs(asha.with_checks(jobs), conditions, asha.judge)
        else:
            outcome = run_jobs(jobs, conditions)
        spared = workload.driver_outside * spared_share(workload, change)
        return outcome._replace(seconds=outcome.seconds + workload.outside - spared), asha or None

    def _caveats(self, change: Change, outcome: Outcome, asha: AshaReplay | None) -> Iterator[str]:
        timeline, plan, workload = self.timeline, self.timeline.plan, self.workload
        more = outcome.peak_concurrency - self._unchanged.peak_concurrency
        if timeline.status is not RunStatus.FINISHED:
            yield "The run has not finished, so this is about the work that it did get done."
        if plan.time_budget and timeline.now >= plan.time_budget:
            yield "The run used up its time budget. A quicker one would do more in the same time."
        if (more or asha) and plan.searcher not in _DRAWS_BLINDLY:
            yield f"{plan.searcher} would know other results, and might suggest other trials."
        if more and not asha and plan.scheduler not in _DECIDES_NOTHING:
            yield f"{plan.scheduler} is taken to decide as it did, though results change order."
        if change.max_concurrent is not None and stages_by_limit(plan):
            yield (
                "Tune starts a searcher's trials one at a time if it has no limit. Older Rays do "
                "so even if it has one, unless TUNE_MAX_PENDING_TRIALS_PG is set."
            )
        if change.request:
            yield "Steps are taken to be as quick with the new request as with the old."
        if change.reuse_actors and not plan.reuse_actors and not plan.is_function:
            yield "It takes a reset_config() that is instant."
        if workload.cluster_changed:
            yield "Nodes came or went, and the cluster is taken at its mean size."
        elif change.cluster and len(workload.nodes) > 1:
            yield "The new cluster is taken as one pool, with no room lost between nodes."
        if more > 0:
            yield "Contention for memory, disks, locks or services at this size was never seen."
        if (more or change.cluster) and self._waited_for_cores >= CROWDED_SHARE:
            yield (
                f"Trials waited for a core for {percent(self._waited_for_cores)} of their time, "
                "which is kept in their steps."
            )
        if outcome.is_core_bound and keeps_its_cores(workload, change):
            yield (
                f"Steps need no more than the machine's {workload.cores:g} real cores, so it is "
                "taken to keep those. With more, trials would start sooner and it would be quicker."
            )
        elif outcome.is_core_bound:
            yield "There are too few real cores for that many trials, which is allowed for."
        if outcome.is_driver_bound:
            yield "The driver can't keep up with that many trials, which is allowed for."
        if asha and asha.unknown_futures:
            yield (
                f"{plural(asha.unknown_futures, 'trial')} would have gone on past the end of the "
                "recorded curve, so the run would take longer than this."
            )
        if asha and any(trial.curve.is_thinned for trial, _ in workload.trials):
            yield "Long curves are thinned, so ASHA decides at the next result that was kept."

    @cached_property
    def _waited_for_cores(self) -> float:
        spent = self.timeline.profiles.totals.values()
        return sum(s.waited_for_core for s in spent) / (sum(s.seconds for s in spent) or 1.0)
