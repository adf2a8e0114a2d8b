"""Trials remain, resources are free, and the scheduler or searcher starts none."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run, ids
from otel_tune.model import placement
from otel_tune.model.events import Kind, Severity, Status
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration, plural


@dataclass(frozen=True)
class StuckSchedulerEvidence(Evidence):
    culprit: Annotated[str, "The `Class.method` that starts no trial."]


def find(run: Run) -> Iterator[Finding]:
    timeline = run.timeline
    # While Tune waits for a searcher it reads no answers, so the last teardown stays open.
    holding = _unfinished(timeline.holding.values())
    live = _unfinished(timeline.live.values()) if not any(t.calls for t in holding) else []
    if timeline.is_over or run.plan.standalone or any(trial.calls for trial in holding):
        return
    # Waiting for resources, or for an old actor to give them up, is another finding.
    if (timeline.queued and not holding) or timeline.leaving:
        return
    since = max([timeline.last_trial_event, *(trial.since for trial in holding)])
    age = run.now - since
    if age < run.stall_after or not (live or timeline.trials_to_come):
        return
    if run.driver_may_be_why(Kind.SCHEDULER_STUCK):
        return
    culprit, reason, advice = _explain(run, holding, live)
    yield Finding(
        Kind.SCHEDULER_STUCK,
        Severity.CRITICAL,
        f"Nothing has run for {duration(age)}: {reason}.",
        advice,
        ids(holding or live),
        age,
        placement.scaled({name: run.cluster.total.get(name, 0.0) for name in run.need}, age),
        StuckSchedulerEvidence(culprit),
        since=since,
    )


def _unfinished(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.status not in (Status.TERMINATED, Status.ERROR)]


def _explain(run: Run, holding: list[Trial], live: list[Trial]) -> tuple[str, str, str]:
    plan = run.plan
    if holding:
        return (
            f"{plan.scheduler}.on_trial_result",
            f"{plan.scheduler} has left {plural(len(holding), 'trial')} with no order",
            "After NOOP a trial keeps its resources and waits. Return CONTINUE, PAUSE or STOP, "
            "unless the scheduler has paused or stopped the trial itself.",
        )
    if live:
        limit = f", or than the limit of {plan.max_concurrent} at once" * bool(plan.max_concurrent)
        return (
            f"{plan.scheduler}.choose_trial_to_run",
            f"{plan.scheduler} has paused {plural(len(live), 'trial')}, and resumes none",
            "choose_trial_to_run must return a paused trial, or the scheduler must stop them. "
            f"Check whether it waits for more trials than num_samples gives{limit}.",
        )
    return (
        f"{plan.searcher}.suggest",
        f"{plan.searcher}.suggest gives no new trial",
        "None from suggest() means 'ask again later'. A searcher that has run out must return "
        "Searcher.FINISHED.",
    )
