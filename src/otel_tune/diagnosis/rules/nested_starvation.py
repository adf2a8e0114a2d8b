"""A trial waits on Ray tasks, actors or groups that can't be placed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.autoscaling import may_get_a_node
from otel_tune.diagnosis.chain import Chain, chain_of
from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding, location_in
from otel_tune.diagnosis.progress import progress_of
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.diagnosis.standstill import Cause, standstill_of
from otel_tune.model import placement
from otel_tune.model.events import Demand, Kind, Severity
from otel_tune.model.nested import Role
from otel_tune.timeline.trial import CallEvidence, Trial
from otel_tune.util.text import amounts, duration


class Waiter(NamedTuple):
    """A blocked trial, with the unplaced Ray work that it seems to wait for."""

    trial: Trial
    evidence: CallEvidence
    demand: Demand
    is_queued: bool = False
    """It only waits its turn."""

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
        group = [w for w in waiters if bool(w.demand.inside_group) is inside and not w.is_queued]
        if group:
            yield _finding(run, group, inside)
    if queued := [waiter for waiter in waiters if waiter.is_queued]:
        yield _queued(run, queued)


def starved_trials(run: Run) -> set[str]:
    return {waiter.trial.id for waiter in _waiters(run)}


def _waiters(run: Run) -> list[Waiter]:
    # Ray Train withdraws its request every minute and makes it again, which ends nothing.
    is_announced = any(run.is_announced(Kind.NESTED_STARVATION, t) for t in ("inside", "outside"))
    patience = 0.0 if is_announced else run.stall_after / 2
    unplaced = [demand for demand, since in run.cluster.unplaced() if run.now - since >= patience]
    waiting = list(_waiting(run)) if unplaced else []
    by_group = {demand.inside_group: demand for demand in unplaced}
    nested = [d for d in unplaced if not d.inside_group and not _is_tunes_own(run, d)]
    stuck = [trial for trial, _, chain in waiting if not (chain and chain.is_advancing)]
    outside = next((demand for demand in nested if _has_no_room(run, demand, stuck)), None)
    waiters = []
    for trial, evidence, chain in waiting:
        group = run.timeline.actors[trial.actor].group_id if trial.actor is not None else ""
        own = by_group.get(group) if group else None
        # With none of its tasks running, no bundle will come free.
        is_idle = chain is not None and not chain.is_advancing and not chain.ends
        if own and (is_idle or not _fits_spare_bundle(trial, own)):
            waiters.append(Waiter(trial, evidence, own))
        elif outside and trial in stuck:
            waiters.append(Waiter(trial, evidence, outside))
        elif nested and is_idle and _may_get_room(run, nested[0], stuck):
            waiters.append(Waiter(trial, evidence, nested[0], is_queued=True))
    return waiters


def _waiting(run: Run) -> Iterator[tuple[Trial, CallEvidence, Chain | None]]:
    """The trials that wait for Ray work, other than work that is seen to be running."""
    for trial in run.timeline.holding.values():
        evidence = trial.evidence
        standstill = standstill_of(run, evidence) if evidence else None
        if evidence and standstill and standstill.cause is Cause.RAY_WAIT:
            chain = chain_of(run, trial, evidence, standstill)
            if chain is None or (chain.awaits_unseen and not _starts_its_ranks(run, trial)):
                yield trial, evidence, chain


def _starts_its_ranks(run: Run, trial: Trial) -> bool:
    """Ray Train has got its placement group, so whatever is unplaced is somebody else's."""
    members = run.timeline.trees.of(trial.number)
    roles = {member.process.role for member in members if member.sample}
    return bool(trial.nested_held) and Role.CONTROLLER in roles and Role.RANK not in roles


def _fits_spare_bundle(trial: Trial, demand: Demand) -> bool:
    """If it does, it is only queueing behind the trial's other tasks."""
    spare = trial.request.bundles[trial.request.actor_takes_first :]
    return any(placement.copies(demand.request.bundles[0], bundle) for bundle in spare)


def _is_tunes_own(run: Run, demand: Demand) -> bool:
    tunes_own = sum(
        trial.requested_at is not None and trial.request.bundles == demand.request.bundles
        for trial in run.timeline.queued.values()
    )
    return demand.is_group and demand.copies <= tunes_own


def _has_no_room(run: Run, demand: Demand, stuck: list[Trial]) -> bool:
    """Whether it would not fit even if all the work that is under way were to finish."""
    if may_get_a_node(run, demand.request):
        return False
    held = placement.total([run.timeline.reserved(), *(trial.nested_held for trial in stuck)])
    room = placement.total([run.cluster.total, placement.scaled(held, -1)])
    return placement.copies(placement.total(demand.request.bundles), room) < 1


def _may_get_room(run: Run, demand: Demand, stuck: list[Trial]) -> bool:
    """From a new node, or from the workers of other trials, which are judged for themselves."""
    others = {trial.number for trial in run.timeline.holding.values() if trial not in stuck}
    is_used = any(trial in others for trial, _ in run.timeline.trees.active)
    return is_used or may_get_a_node(run, demand.request)


def _queued(run: Run, waiters: list[Waiter]) -> Finding:
    trials, first = [waiter.trial for waiter in waiters], waiters[0]
    since, stack = min(waiter.since for waiter in waiters), first.evidence.sample.stack
    need = placement.total(first.demand.request.bundles)
    if may_get_a_node(run, first.demand.request):
        reason, advice = "the autoscaler may add a node for it", "`ray status` shows how that goes."
    else:
        in_all = placement.total([*first.trial.request.bundles, need])
        most = max(1, placement.copies(in_all, run.cluster.total))
        reason = "other trials' workers have the room"
        advice = (
            f"This may be normal. With TuneConfig(max_concurrent_trials={most}), trials would not "
            "hold resources while they wait."
        )
    return Finding(
        Kind.NESTED_STARVATION,
        Severity.NOTE,
        f"{subject(ids(trials), 'has', 'have')} waited {duration(run.now - since)} "
        f"{location_in(stack)} for Ray work that needs {amounts(need)}: {reason}.",
        advice,
        ids(trials),
        0.0,
        held_by(trials, run.now - since),
        StarvationEvidence(need, stack),
        "queued",
        since,
        stack,
    )


def _finding(run: Run, waiters: list[Waiter], inside: bool) -> Finding:
    trials, first = [waiter.trial for waiter in waiters], waiters[0]
    since, stack = min(waiter.since for waiter in waiters), first.evidence.sample.stack
    need = placement.total(first.demand.request.bundles)
    own = placement.total([*first.trial.request.bundles, first.trial.nested_held])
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
        holders = "and their actors" if first.trial.nested_held else "themselves"
        reason = f"the trials {holders} hold the rest of the cluster"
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
