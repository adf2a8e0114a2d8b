"""A trial waits on Ray tasks, actors or groups that can't be placed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.autoscaling import may_get_a_node
from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding, location_in
from otel_tune.diagnosis.progress import progress_of
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.model import placement
from otel_tune.model.events import Demand, Kind, Severity
from otel_tune.timeline.trial import CallEvidence, Trial
from otel_tune.util.text import amounts, duration


class Waiter(NamedTuple):
    """A blocked trial, with the unplaced Ray work that it seems to wait for."""

    trial: Trial
    evidence: CallEvidence
    demand: Demand

    @property
    def since(self) -> float:
        return self.evidence.seen_at - progress_of(self.evidence.sample).still_for


@dataclass(frozen=True)
class StarvationEvidence(Evidence):
    demand: Annotated[dict[str, float], "What the work that can't be placed asks for."]
    stack: StackField


def find(run: Run) -> Iterator[Finding]:
    waiters = _waiters(run)
    for inside in (True, False):
        if group := [w for w in waiters if bool(w.demand.inside_group) is inside]:
            yield _finding(run, group, inside)


def starved_trials(run: Run) -> set[str]:
    return {waiter.trial.id for waiter in _waiters(run)}


def _waiters(run: Run) -> list[Waiter]:
    waiting = [
        (trial, evidence)
        for trial in run.timeline.holding.values()
        if (evidence := trial.evidence)
        and evidence.silent_since is None
        and evidence.sample.waits_on_ray
        and progress_of(evidence.sample).still_for >= run.stall_after
    ]
    if not waiting:
        return []
    unplaced = [d for d, since in run.cluster.unplaced() if run.now - since >= run.stall_after / 2]
    by_group = {demand.inside_group: demand for demand in unplaced}
    outside = next((d for d in unplaced if not d.inside_group and _has_no_room(run, d)), None)
    waiters = []
    for trial, evidence in waiting:
        group = run.timeline.actors[trial.actor].group_id if trial.actor is not None else ""
        own = by_group.get(group) if group else None
        if demand := own if own and not _fits_spare_bundle(trial, own) else outside:
            waiters.append(Waiter(trial, evidence, demand))
    return waiters


def _fits_spare_bundle(trial: Trial, demand: Demand) -> bool:
    """If it does, it is only queueing behind the trial's other tasks."""
    spare = trial.request.bundles[trial.request.actor_takes_first :]
    return any(placement.copies(demand.request.bundles[0], bundle) for bundle in spare)


def _has_no_room(run: Run, demand: Demand) -> bool:
    """Whether it would not fit even if all that is not a trial's own were to finish."""
    tunes_own = sum(
        trial.requested_at is not None and trial.request.bundles == demand.request.bundles
        for trial in run.timeline.queued.values()
    )
    if (demand.is_group and demand.copies <= tunes_own) or may_get_a_node(run, demand.request):
        return False
    room = placement.total([run.cluster.total, placement.scaled(run.timeline.reserved(), -1)])
    return placement.copies(placement.total(demand.request.bundles), room) < 1


def _finding(run: Run, waiters: list[Waiter], inside: bool) -> Finding:
    trials, first = [waiter.trial for waiter in waiters], waiters[0]
    since, stack = min(waiter.since for waiter in waiters), first.evidence.sample.stack
    need = placement.total(first.demand.request.bundles)
    own = placement.total(first.trial.request.bundles)
    too_big = placement.copies(need, run.cluster.total) < 1
    bundles = [*first.trial.request.bundles, *first.demand.request.bundles]
    if too_big:
        reason = f"the cluster has only {amounts({n: run.cluster.total.get(n, 0) for n in need})}"
        advice = "Ask for less in the nested work, or add a node that has it."
    elif inside:
        reason = "a trial's tasks must fit in its own placement group, which the trial fills"
        advice = (
            "Reserve room for them: tune.with_resources(trainable, "
            f"tune.PlacementGroupFactory({bundles})). Fewer trials then run at once."
        )
    else:
        most = placement.copies(placement.total([own, need]), run.cluster.total)
        reason = "the trials themselves hold the rest of the cluster"
        if not most:
            advice = "Even one trial leaves no room: ask for less in the trial, or in that work."
        elif (run.plan.max_concurrent or math.inf) <= most:
            advice = "Ask for less in the trial, or in that work."
        else:
            advice = (
                f"Leave room for it with TuneConfig(max_concurrent_trials={most}). "
                "Fewer trials then run at once."
            )
    for_good = inside or too_big or len(trials) == len(run.timeline.holding)
    return Finding(
        Kind.NESTED_STARVATION,
        Severity.CRITICAL if for_good else Severity.WARNING,
        f"{subject(ids(trials), 'has', 'have')} waited {duration(run.now - since)} "
        f"{location_in(stack)} "
        f"for Ray work that needs {amounts(need)} and can't be placed: {reason}.",
        advice,
        ids(trials),
        (run.now - since) * len(trials) / run.concurrency,
        held_by(trials, run.now - since),
        StarvationEvidence(need, stack),
        "inside" if inside else "outside",
        since,
        stack,
    )
