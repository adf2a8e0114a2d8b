"""An early-stopping scheduler could stop nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import EarlyStopping, Kind, Name, Severity, Status
from otel_tune.simulator.asha import GRACE_SHARE, advised_grace
from otel_tune.simulator.change import Asha, Change
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial

# Fewer may have ended early for reasons of their own, as with a config that is not valid.
MIN_ENDED = 3
# In multiples of `stall_after`. Less training than this in all is a trial run of the script.
WORTH_A_WARNING = 10


class Cause(Name):
    ONE_REPORT = "one_report"
    MISSING_KEY = "missing_key"
    GRACE_PERIOD = "grace_period"


@dataclass(frozen=True)
class SchedulerEvidence(Evidence):
    scheduler: Annotated[str, "The scheduler's class."]
    cause: Annotated[Cause, "Why it could stop nothing."]
    key: Annotated[str | None, "The key that no result has."] = None


class Reason(NamedTuple):
    cause: Cause
    why: str
    fix: str
    key: str | None = None


def find(run: Run) -> Iterator[Finding]:
    if (stopping := run.plan.early_stopping) is None:
        return
    begun = [trial for trial in run.timeline.trials.values() if trial.history.steps]
    ended = [
        trial for trial in begun if trial.status is Status.TERMINATED and not trial.was_cut_off
    ]
    # While some run, those that have ended are the short ones.
    if len(ended) < MIN_ENDED or not run.first_wave_is_done:
        return
    longest = max(trial.iterations for trial in begun)
    if all(trial.iterations < longest for trial in ended):
        return
    reason = (
        _missing_key(run, stopping)
        or _one_report(run, stopping, ended, longest)
        or _grace(stopping, ended, longest)
    )
    if reason is None:
        return
    trained = run.seconds[Phase.TRAINING]
    matters = trained >= run.stall_after * min(len(begun), WORTH_A_WARNING)
    yield Finding(
        Kind.SCHEDULER_INEFFECTIVE,
        Severity.WARNING if matters else Severity.NOTE,
        f"{run.plan.scheduler} could stop no trial early: {reason.why}.",
        reason.fix,
        evidence=SchedulerEvidence(run.plan.scheduler, reason.cause, reason.key),
        remedy=Change(asha=Asha(advised_grace(longest))),
    )


def _missing_key(run: Run, stopping: EarlyStopping) -> Reason | None:
    seen = run.timeline.scheduler_keys.values()
    if not seen or any(keys.has_time and keys.has_metric for keys in seen):
        return None
    time, metric = stopping.time_attr, stopping.metric
    if not any(keys.has_time for keys in seen):
        fix = (
            f"Report {time} with every result, or set time_attr to a key that trials do report, "
            "such as training_iteration."
        )
        return Reason(Cause.MISSING_KEY, f"no result has its time_attr, {time}", fix, time)
    if not any(keys.has_metric for keys in seen):
        fix = f"Report {metric} as training goes on, or set metric to a key that trials do report."
        return Reason(Cause.MISSING_KEY, f"no result has its metric, {metric}", fix, metric)
    why = f"no result has both its time_attr, {time}, and its metric, {metric}"
    return Reason(Cause.MISSING_KEY, why, "Report the two in the same result.", time)


def _one_report(
    run: Run, stopping: EarlyStopping, ended: list[Trial], longest: int
) -> Reason | None:
    # Those that it has let go on may be at work on their second result.
    if all(t.stopped_by_scheduler and not _is_at_max_t(stopping, t) for t in ended):
        return None
    trials = run.timeline.trials.values()
    has_one_value = all(t.curve.reports <= 1 for t in trials) and any(
        t.curve.reports for t in trials
    )
    ends_on_it = all(
        p.iteration == t.iterations for t in trials if t.curve.reports == 1 for p in t.curve.points
    )
    if longest > 1 and not (has_one_value and ends_on_it):
        return None
    if run.plan.max_iterations == 1:
        why = 'stop={"training_iteration": 1} ends each trial at its first result'
        return Reason(Cause.ONE_REPORT, why, "Raise that limit, and do less in each step.")
    metric = run.plan.metric or "the metric"
    fix = (
        f"Call tune.report with {metric} after every epoch."
        if run.plan.is_function
        else f"Make step() one epoch, and return {metric} from each."
    )
    return Reason(Cause.ONE_REPORT, f"each trial reports {metric} only once, at its end", fix)


def _grace(stopping: EarlyStopping, ended: list[Trial], longest: int) -> Reason | None:
    grace, times = stopping.grace_period, [trial.scheduler_time for trial in ended]
    if grace is None or None in times or (reached := max(filter(None, times), default=0)) > grace:
        return None
    # The longest may only be the first to be stopped, at the end of its grace period.
    is_at_max_t = any(_is_at_max_t(stopping, trial) for trial in ended)
    if not is_at_max_t and all(t.stopped_by_scheduler for t in ended if t.iterations == longest):
        return None
    shown = advised_grace(reached) if reached >= 2 else f"{reached * GRACE_SHARE:.2g}"
    return Reason(
        Cause.GRACE_PERIOD,
        f"its grace period is {grace:g} in {stopping.time_attr}, and trials end by {reached:.4g}",
        f"Lower grace_period to about {shown}. A trial that starts slowly may then be stopped, "
        "though it would have won.",
    )


def _is_at_max_t(stopping: EarlyStopping, trial: Trial) -> bool:
    return stopping.max_t is not None and (trial.scheduler_time or 0) >= stopping.max_t
