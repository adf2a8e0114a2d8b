"""A trial's set-up, step, save, restore or teardown is overdue and not advancing."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding, alert_key, brief_duration, location_in
from otel_tune.diagnosis.rules.nested_starvation import starved_trials
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.diagnosis.standstill import Cause, Standstill, State, standstill_of
from otel_tune.model.events import Kind, Severity
from otel_tune.model.evidence import ChildStack, Stack
from otel_tune.timeline.durations import Expectation
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import CallEvidence, Trial
from otel_tune.util.text import duration

# The children's stacks usually come within this, and the alert is far better with them.
WAIT_FOR_STACKS = 4.0
# Ray's own threads use about 0.01.
IDLE_CORES = 0.05


_DOING = {
    Cause.WAIT_LOOP: "only repeated waits",
    Cause.FOR_LOOP_OF_WAITS: "only repeated waits",
    Cause.TIMED_WAIT: "been waiting",
    Cause.ANOTHER_THREADS_WAIT: "been waiting",
    Cause.BUSY_LOOP: "been spinning in one loop",
    Cause.GIL_HELD: "held the interpreter lock",
    Cause.PROCESS_STOPPED: "been unreachable",
    Cause.NODE_SILENT: "been unreachable",
    Cause.PROBE_SILENT: "not been heard from",
    Cause.PROBE_FAILING: "not been observable",
}
_ADVICE = {
    Cause.WAIT_LOOP: (
        "It polls or retries without getting further. Check on what it waits for, and limit the "
        "tries or their total time, so that the trial fails instead of hanging."
    ),
    Cause.FOR_LOOP_OF_WAITS: (
        "If that loop retries or polls, check on what it waits for, and limit the tries. If it is "
        "slow work, report from inside it, so that its progress shows."
    ),
    Cause.TIMED_WAIT: "Check why it takes so long, or shorten it.",
    Cause.ANOTHER_THREADS_WAIT: "Check what its other threads are waiting for.",
    Cause.UNKNOWN_WAIT: "Check on what it waits for, and whether that wait can time out.",
    Cause.BUSY_LOOP: "Check why that loop's condition is not met, and bound its iterations.",
    Cause.GIL_HELD: (
        "It is in C code that has not returned, such as a regular expression that backtracks: "
        "check its input, or run it in a subprocess with a timeout."
    ),
    Cause.NODE_SILENT: "Its node runs no new task: check the node's memory, disk and network.",
}
# Don't suggest killing a trial that may still go on, or with which nothing is known to be wrong.
_NOT_TO_KILL = (
    Cause.PROCESS_STOPPED,
    Cause.TIMED_WAIT,
    Cause.ANOTHER_THREADS_WAIT,
    Cause.UNKNOWN_WAIT,
    Cause.PROBE_SILENT,
    Cause.PROBE_FAILING,
)
_CALLS = {
    Phase.SETUP: "set-ups",
    Phase.TRAINING: "steps",
    Phase.SAVING: "saves",
    Phase.RESTORING: "restores",
    Phase.STOPPING: "teardowns",
}


class StalledWorker(NamedTuple):
    trial: str
    host: str
    pid: int
    node_id: str


class Case(NamedTuple):
    """One stalled call. Cases at the same place in the code share a finding."""

    trial: Trial
    evidence: CallEvidence
    phase: Phase
    expected: Expectation
    standstill: Standstill
    severity: Severity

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
        """Where it is now, which a probe that is silent or failing can't tell."""
        evidence = self.evidence
        if evidence.silent_since is not None:
            return evidence.inspection.stack if evidence.inspection else ()
        return () if self.cause is Cause.PROBE_FAILING else evidence.sample.stack


@dataclass(frozen=True)
class StallEvidence(Evidence):
    state: Annotated[State, "How it stands still."]
    phase: Annotated[Phase, "The phase that the call belongs to."]
    cause: Annotated[Cause, "What was seen: see [findings](findings.md#trial_stalled)."]
    host: Annotated[str, "Where the trial runs."]
    pid: Annotated[int, "Its process."]
    usual_seconds: Annotated[float | None, "The mean of such calls. Null if none has finished."]
    stack: StackField
    children: Annotated[
        tuple[ChildStack, ...], "Child processes that wait: `pid`, `name`, `stack`."
    ]
    native_frames: Annotated[tuple[str, ...], "Frames of C code, if py-spy could read them."]
    workers: Annotated[list[StalledWorker], "The first 100: `trial`, `host`, `pid`, `node_id`."]


def find(run: Run) -> Iterator[Finding]:
    groups: defaultdict[tuple[str, bool], list[Case]] = defaultdict(list)
    starved = starved_trials(run)
    for trial in run.timeline.holding.values():
        if (
            trial.evidence
            and trial.id not in starved
            and (case := _examine(run, trial, trial.evidence))
        ):
            groups[_key(case), case.severity is Severity.NOTE].append(case)
    for case in _hung_teardowns(run):
        groups[_key(case), case.severity is Severity.NOTE].append(case)
    for (key, _), cases in groups.items():
        yield _finding(run, cases, key)


def _examine(run: Run, trial: Trial, evidence: CallEvidence) -> Case | None:
    phase, age = trial.current(run.now)
    stall = trial.open_stall
    standstill = standstill_of(run, evidence, is_announced=stall is not None)
    if phase not in _CALLS or standstill is None:
        return None
    # An alerted stall stays open until the call moves, even if peers slow down or Tune stops it.
    if stall:
        phase = Phase(stall.alert.details.get("phase", phase))
        if evidence.silent_since is not None:
            standstill = standstill._replace(since=min(standstill.since, stall.since))
    expected = trial.expectation(phase, run.stall_after)
    severity = standstill.severity(expected, run.now)
    if stall:
        severity = max(severity, stall.alert.severity, key=lambda each: each.rank)
        return Case(trial, evidence, phase, expected, standstill, severity)
    overdue_by = age - standstill.limit(expected)
    fresh = min(run.now - standstill.since - run.stall_after, overdue_by) < WAIT_FOR_STACKS
    awaits_stacks = (
        standstill.state is State.BLOCKED and evidence.sample.children and not evidence.inspection
    )
    if overdue_by < 0 or (awaits_stacks and fresh):
        return None
    return Case(trial, evidence, phase, expected, standstill, severity)


def _hung_teardowns(run: Run) -> Iterator[Case]:
    """Actors that a paused or retried trial has left behind, and that still hold its place."""
    for stopping in run.timeline.leaving.values():
        evidence, trial = stopping.evidence, stopping.trial
        if evidence is None or evidence.sample.finished:
            continue
        expected = trial.expectation(Phase.STOPPING, run.stall_after)
        standstill = standstill_of(run, evidence)
        if standstill and run.now - stopping.since >= standstill.limit(expected):
            # Never critical, because Tune kills such an actor in the end.
            is_note = standstill.severity(expected, run.now) is Severity.NOTE
            severity = Severity.NOTE if is_note else Severity.WARNING
            yield Case(trial, evidence, Phase.STOPPING, expected, standstill, severity)


def _key(case: Case) -> str:
    """Trials in one place share a finding, and a trial keeps the one that it was announced in."""
    stall = case.trial.open_stall
    if stall and stall.alert.kind is Kind.TRIAL_STALLED and case.evidence is case.trial.evidence:
        return stall.alert.key
    own = [frame for frame in case.stack if frame.is_users] or list(case.stack)
    path = [f"{frame.function}:{frame.line}" for frame in own[-3:]]
    is_spin = case.state is State.SPINNING  # Its line changes from sample to sample.
    return alert_key(
        Kind.TRIAL_STALLED, ":".join([case.state, case.phase, *(() if is_spin else path)])
    )


def _finding(run: Run, cases: list[Case], key: str) -> Finding:
    case = max(cases, key=lambda c: (c.severity.rank, c.evidence.inspection is not None, -c.since))
    trials = [each.trial for each in cases]
    since = min(each.since for each in cases)
    inspection, worker = case.evidence.inspection, case.evidence.sample.worker
    children = inspection.children if inspection else ()
    stood = sum(run.now - each.since for each in cases)
    holds_up_all = len(cases) == len(run.timeline.holding) and not run.timeline.queued
    return Finding(
        Kind.TRIAL_STALLED,
        case.severity,
        _summary(case, ids(trials), run.now - since, children) + _remark(run, case),
        _advice(case, children),
        ids(trials),
        run.now - max(since, run.timeline.last_trial_event)
        if holds_up_all
        else stood / run.concurrency,
        held_by(trials, stood / len(cases)),
        StallEvidence(
            case.state,
            case.phase,
            case.cause,
            worker.host,
            worker.pid,
            case.expected.usual,
            case.stack,
            children,
            inspection.native if inspection else (),
            [StalledWorker(each.trial.id, *each.evidence.sample.worker) for each in cases[:100]],
        ),
        since=since,
        stack=case.stack,
        way_out=_way_out(run, case),
        continues=key,
    )


def _summary(
    case: Case, names: tuple[str, ...], seconds: float, children: tuple[ChildStack, ...]
) -> str:
    doing = _DOING.get(case.cause, "been blocked")
    text = f"{subject(names, 'has', 'have')} {doing} for {duration(seconds)}"
    if case.stack:
        text += f" {location_in(case.stack)}"
    calls, usual = _CALLS[case.phase], case.expected.usual
    if usual is None:
        text += f"; there are no finished {calls} to compare with."
    else:
        whose = (
            "other trials'" if case.expected.from_peers else "its" if len(names) == 1 else "their"
        )
        text += f"; {whose} {calls} took {brief_duration(usual)}."
    for child in children[:1]:
        where = f" {location_in(child.stack)}" if child.stack else ""
        text += f" Its child process {child.pid} waits with no timeout{where}."
    return text


def _remark(run: Run, case: Case) -> str:
    seen, inspection = case.evidence.sample, case.evidence.inspection
    match case.cause:
        case Cause.RAY_WAIT:
            return " The wait is for Ray tasks or actors, which may be at work."
        case Cause.TIMED_WAIT:
            left = seen.wait.seconds_left if seen.wait else None
            left = 0.0 if left is None else left - (run.now - case.evidence.seen_at)
            within = f", at most {duration(left)} from now" if left >= 1 and run.is_live else ""
            return f" The wait has a deadline of its own{within}."
        case Cause.ANOTHER_THREADS_WAIT:
            return " A thread that may be working for it is in a wait with a deadline."
        case Cause.PROBE_FAILING:
            return f" Sampling its stack raises {seen.sampling_error}, so it may be advancing."
        case Cause.PROBE_SILENT if inspection and inspection.state == "alive":
            is_idle = inspection.cores is not None and inspection.cores < IDLE_CORES
            use = "uses next to no CPU" if is_idle else "may be advancing"
            return f" Its probe has stopped posting; the process is alive, and {use}."
        case Cause.PROBE_SILENT:
            return " Its probe has stopped posting, and nothing more is known of the process."
    return ""


def _advice(case: Case, children: tuple[ChildStack, ...]) -> str:
    worker = case.evidence.sample.worker
    if case.cause is Cause.PROCESS_STOPPED:
        return f"Process {worker.pid} is stopped; `kill -CONT {worker.pid}` resumes it."
    if case.cause in (Cause.PROBE_SILENT, Cause.PROBE_FAILING):
        return f"`py-spy dump --pid {worker.pid}` on {shlex.quote(worker.host)} shows its stack."
    if case.severity is Severity.NOTE:
        return "This may be normal." + " If not, the stack shows where to look." * bool(case.stack)
    if case.cause in _ADVICE:
        return _ADVICE[case.cause]
    if any(frame.is_users for child in children for frame in child.stack):
        return (
            "A forked child inherits the locks that were held at that moment. If it waits for one, "
            'start children with "spawn" (for a DataLoader, multiprocessing_context="spawn"), '
            "which is slower to start."
        )
    if (wait := case.evidence.sample.wait) and wait.has_timeout:  # It polls for a child that hangs.
        return _ADVICE[Cause.WAIT_LOOP]
    return "Give that wait a timeout, so that the trial fails instead of hanging."


def _way_out(run: Run, case: Case) -> str:
    # Once the driver is dead, the pid may be somebody else's.
    if case.severity is Severity.NOTE or run.plan.standalone or not run.is_live:
        return ""
    if case.cause in _NOT_TO_KILL:
        return ""
    worker, most = case.evidence.sample.worker, run.plan.max_failures
    left = most - case.trial.failures
    if case.phase is Phase.STOPPING:
        outcome = (
            "its results are already in, and Tune itself kills it after TUNE_FORCE_TRIAL_CLEANUP_S"
        )
    elif run.plan.fail_fast:
        outcome = "with fail_fast set, Tune then ends the whole experiment"
    elif most < 0 or left > 0:
        start = "its start" if case.trial.checkpoint_bytes is None else "its last checkpoint"
        outcome = f"with max_failures={most} Tune then retries it from {start}"
    else:
        outcome = f"with max_failures={most} Tune then marks it ERROR and goes on"
    return (
        f"To free {case.trial.id}, run `kill -9 {worker.pid}` on {shlex.quote(worker.host)}; "
        f"{outcome}. Finished trials can be read now with "
        f"tune.ExperimentAnalysis({run.plan.address!r})."
    )
