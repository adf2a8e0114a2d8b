"""Find the calls that are overdue and stand still, and the workers that hold them up."""

from collections.abc import Iterator
from typing import NamedTuple

from otel_tune.diagnosis.chain import Chain, Link, chain_of
from otel_tune.diagnosis.holdup import Holdup, holdup_of
from otel_tune.diagnosis.lock_turns import waits_its_turn
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.standstill import Cause, Standstill, State, standstill_of
from otel_tune.model.events import Severity
from otel_tune.model.evidence import ProbeSample, Stack
from otel_tune.model.nested import Role
from otel_tune.timeline.durations import OVERDUE_FACTOR, Expectation
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trees import Member
from otel_tune.timeline.trial import CallEvidence, Trial

# The children's stacks usually come within this, and the alert is far better with them.
WAIT_FOR_STACKS = 4.0
CALLS = {
    Phase.SETUP: "set-ups",
    Phase.TRAINING: "steps",
    Phase.SAVING: "saves",
    Phase.RESTORING: "restores",
    Phase.STOPPING: "teardowns",
}


class Case(NamedTuple):
    trial: Trial
    evidence: CallEvidence
    phase: Phase
    expected: Expectation
    standstill: Standstill
    severity: Severity
    holdup: Holdup | None = None
    given_up: Link | None = None
    """An env runner that RLlib no longer waits for."""
    left_behind: int | None = None
    """The actor, if it is one that the trial has left."""

    @property
    def since(self) -> float:
        return self.standstill.since

    @property
    def cause(self) -> Cause:
        return self.standstill.cause

    @property
    def state(self) -> State:
        return self.standstill.state

    @property
    def stack(self) -> Stack:
        """Where the trial is now, which a probe that is silent or failing can't tell."""
        evidence = self.evidence
        if evidence.silent_since is not None:
            return evidence.inspection.stack if evidence.inspection else ()
        return () if self.cause is Cause.PROBE_FAILING else evidence.sample.stack

    @property
    def culprit(self) -> Link | None:
        """The worker that is known to hold the trial up."""
        return self.holdup.culprit if self.holdup and not self.holdup.is_only_a_guess else None

    @property
    def at_the_end(self) -> CallEvidence:
        """The evidence on the last process of the chain."""
        return self.culprit.evidence if self.culprit else self.evidence

    @property
    def last_stack(self) -> Stack:
        return (self.culprit.stack if self.culprit else ()) or self.stack


def stall_cases(run: Run, starved: set[str]) -> Iterator[Case]:
    given_up = {case.trial: case for case in _given_up_runners(run)}
    for trial in run.timeline.holding.values():
        case = given_up.get(trial)
        if trial.evidence and trial.id not in starved:
            own = _examine(run, trial, trial.evidence)
            # RLlib waits out its timeout for that runner at every step.
            if own and not (case and (own.holdup or own.severity.rank < case.severity.rank)):
                case = own
        if case:
            yield case
    yield from hung_teardowns(run)


def _examine(run: Run, trial: Trial, evidence: CallEvidence) -> Case | None:
    phase, age = trial.current(run.now)
    stall = trial.open_stall
    standstill = standstill_of(run, evidence, is_announced=stall is not None)
    if phase not in CALLS or standstill is None:
        return None
    holdup = None
    if standstill.state is State.BLOCKED and waits_its_turn(
        run, trial, evidence.sample.stack, standstill.since
    ):
        standstill = standstill._replace(cause=Cause.BUSY_LOCK)
    if chain := chain_of(run, trial, evidence, standstill):
        if chain.is_advancing:
            return None
        holdup = holdup_of(chain, evidence.sample, standstill.since, run.now)
        standstill = _through_workers(run, evidence.sample, standstill, holdup)
    # Once announced, it lasts until it moves, whatever its peers do, and while Tune stops it.
    if stall:
        phase = Phase(stall.alert.details.get("phase", phase))
        # To take the interpreter lock it must have moved, so that is a standstill of its own.
        if evidence.silent_since is not None and standstill.cause is not Cause.GIL_HELD:
            standstill = standstill._replace(since=min(standstill.since, stall.since))
    expected = trial.expectation(phase, run.stall_after)
    severity = standstill.severity(expected, run.now)
    if stall:
        severity = max(severity, stall.alert.severity, key=lambda each: each.rank)
    case = Case(trial, evidence, phase, expected, standstill, severity, holdup)
    if stall:
        return case
    overdue_by = age - standstill.limit(expected)
    fresh = min(run.now - standstill.since - run.stall_after, overdue_by) < WAIT_FOR_STACKS
    last = case.at_the_end
    awaits_stacks = case.state is State.BLOCKED and last.sample.children and not last.inspection
    return None if overdue_by < 0 or (awaits_stacks and fresh) else case


def _through_workers(
    run: Run, waiter: ProbeSample, own: Standstill, holdup: Holdup | None
) -> Standstill:
    if holdup and not holdup.is_only_a_guess:
        return holdup.standstill
    if own.cause is not Cause.RAY_WAIT or waiter.ray_wait is None:
        return own
    since = holdup.standstill.since if holdup else own.since
    return Standstill(Cause.UNSEEN_WORK, since, (waiter.ray_wait.timeout or 0.0) >= run.now - since)


def _given_up_runners(run: Run) -> Iterator[Case]:
    """RLlib stops waiting after `sample_timeout_s`, and goes on without that runner's samples."""
    cases = (
        case
        for member in run.timeline.trees.active.values()
        if member.process.role is Role.ENV_RUNNER and (case := _given_up(run, member))
    )
    yield from sorted(cases, key=lambda case: (case.severity.rank, -case.since))


def _given_up(run: Run, runner: Member) -> Case | None:
    number = runner.process.trial
    trial = None if number is None else run.timeline.holding.get(number)
    if trial is None or trial.worker is None or runner.sample is None:
        return None
    chain = Chain(run, trial).from_worker(runner)
    holdup = None if chain.is_advancing else holdup_of(chain, None, 0.0, run.now)
    if holdup is None or holdup.is_only_a_guess or trial.since <= holdup.standstill.since:
        return None
    limit = max(run.stall_after, OVERDUE_FACTOR * runner.calls.longest)
    expected = Expectation(runner.calls.longest, limit)
    standstill = holdup.standstill
    # If it was announced while the trial still waited for it, that alert goes on.
    alerts = (stall.alert for stall in trial.stalls[-1:] if stall.alert.at >= standstill.since)
    pid = holdup.culprit.member.process.worker.pid
    is_announced = any(alert.details.get("held_up_pid") == pid for alert in alerts)
    if run.now - standstill.since < standstill.limit(expected) and not is_announced:
        return None
    # Never critical, because the run does go on.
    is_note = standstill.severity(expected, run.now) is Severity.NOTE and not is_announced
    severity = Severity.NOTE if is_note else Severity.WARNING
    blank = CallEvidence(ProbeSample(0, trial.worker, 0.0, 0.0), run.now)
    link = holdup.culprit.path()[0]
    return Case(trial, blank, Phase.TRAINING, expected, standstill, severity, holdup, link)


def hung_teardowns(run: Run) -> Iterator[Case]:
    """Actors that a paused or retried trial has left behind, and that still hold its place."""
    for actor, stopping in run.timeline.leaving.items():
        evidence, trial = stopping.evidence, stopping.trial
        if evidence is None or evidence.sample.finished:
            continue
        expected = trial.expectation(Phase.STOPPING, run.stall_after)
        standstill = standstill_of(run, evidence)
        if standstill and run.now - stopping.since >= standstill.limit(expected):
            # Never critical, because Tune kills such an actor in the end.
            is_note = standstill.severity(expected, run.now) is Severity.NOTE
            severity = Severity.NOTE if is_note else Severity.WARNING
            yield Case(
                trial, evidence, Phase.STOPPING, expected, standstill, severity, left_behind=actor
            )
