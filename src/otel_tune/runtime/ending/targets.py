"""Read from the timeline all that another thread needs to visit a trial, or to end it."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from otel_tune.diagnosis.killing import Fate, after_a_kill, fate_of, is_due
from otel_tune.diagnosis.process_names import title_of
from otel_tune.diagnosis.rules.nested_starvation import starved_trials
from otel_tune.diagnosis.rules.trial_stalled import describe
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.stall_cases import Case, hung_teardowns, stall_cases
from otel_tune.inspector.visit import KnownWorker
from otel_tune.model.evidence import Inspection, Stack, Worker
from otel_tune.model.nested import CHILD_ROLES, Role
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial

MAX_WORKERS = 512


class Target(NamedTuple):
    trial: int
    trial_id: str
    actor: int
    call_began: float
    workers: list[KnownWorker]
    """The trial's own process, those that hold it up, and then the rest."""
    outcome: str
    """What Tune will do after a kill."""
    is_left_behind: bool
    seen: str = ""
    stood_for: float | None = None
    earlier_kills_helped: bool = False


def due_cases(run: Run) -> Iterator[tuple[Case, Fate]]:
    for case in stall_cases(run, starved_trials(run)):
        if is_due(run, case) and (fate := fate_of(run, case)) is not Fate.SPARED:
            yield case, fate


def actor_of(case: Case) -> int | None:
    return case.trial.actor if case.left_behind is None else case.left_behind


def stalled_target(run: Run, case: Case) -> Target | None:
    target = _target(run, case.trial, actor_of(case))
    if target is None:
        return None
    path = case.culprit.path() if case.culprit else ()
    first = {target.workers[0].worker, *(link.member.process.worker for link in path)}
    return target._replace(
        workers=sorted(target.workers, key=lambda known: known.worker not in first),
        seen=describe(run, case),
        stood_for=round(run.now - case.since, 1),
        earlier_kills_helped=run.kills_have_helped,
    )


def named_target(run: Run, trial_id: str) -> Target | None:
    """None unless that trial has a process. An old one that hangs comes first, as in findings."""
    timeline = run.timeline
    if (trial := timeline.by_id.get(trial_id)) is None:
        return None
    hung = (case.left_behind for case in hung_teardowns(run) if case.trial is trial)
    own = [trial.actor] if trial.number in timeline.holding else []
    left = (actor for actor, stopping in timeline.leaving.items() if stopping.trial is trial)
    return _target(run, trial, next(chain(hung, own, left), None))


def _target(run: Run, trial: Trial, actor: int | None) -> Target | None:
    timeline = run.timeline
    if actor not in timeline.reserved_by:
        return None
    stopping = timeline.leaving.get(actor)
    since, evidence = (stopping or trial).since, (stopping or trial).evidence
    worker = evidence.sample.worker if evidence else timeline.reserved_by[actor].worker
    if worker is None:
        return None
    known_for = run.now - (evidence.seen_at if evidence else since)
    own = KnownWorker(
        worker,
        f"trial {trial.id}",
        known_for,
        _stacks_in(worker, evidence.inspection if evidence else None),
    )
    workers = [own, *(() if stopping else _workers_of(run, trial))][:MAX_WORKERS]
    is_teardown = stopping is not None or trial.phase is Phase.STOPPING
    outcome = after_a_kill(run, trial, is_teardown=is_teardown)
    return Target(trial.number, trial.id, actor, since, workers, outcome, stopping is not None)


def _workers_of(run: Run, trial: Trial) -> Iterator[KnownWorker]:
    """Its Ray workers. Child processes are found on their nodes."""
    for _, member in run.timeline.trees.in_order(trial.number):
        process = member.process
        if member.left_at is None and process.role not in (Role.TRIAL, *CHILD_ROLES):
            known_for = run.now - member.sampled_at if member.sample else 0.0
            stacks = _stacks_in(process.worker, member.inspection)
            yield KnownWorker(process.worker, title_of(process), known_for, stacks)


def _stacks_in(worker: Worker, inspection: Inspection | None) -> dict[int, Stack]:
    if inspection is None:
        return {}
    return {worker.pid: inspection.stack} | {c.pid: c.stack for c in inspection.children}
