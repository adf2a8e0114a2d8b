"""A trial's set-up, step, save, restore or teardown is overdue and not advancing."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from otel_tune.diagnosis.finding import Finding, frames, place, topic_of
from otel_tune.diagnosis.nested_starvation import starved_trials
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.events import Kind, Name, Severity
from otel_tune.evidence import ChildStack, Stack
from otel_tune.text import duration
from otel_tune.timeline.pace import Expectation
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial, Watch

# A busy loop looks like a long validation pass, so it gets this many times the usual patience.
SPIN_PATIENCE = 5
# A wait that might still end by itself is taken for a hang at this many times its limit.
HOPELESS = 10
# The children's stacks usually come within this, and the alert is far better with them.
WAIT_FOR_STACKS = 4.0


class State(Name):
    BLOCKED = "blocked"
    SPINNING = "spinning"
    GIL_HELD = "gil_held"
    UNREACHABLE = "unreachable"


_DOING = {
    State.BLOCKED: "been blocked",
    State.SPINNING: "been spinning in one loop",
    State.GIL_HELD: "held the interpreter lock",
    State.UNREACHABLE: "been unreachable",
}
_CALLS = {
    Phase.SETUP: "set-ups",
    Phase.TRAINING: "steps",
    Phase.SAVING: "saves",
    Phase.RESTORING: "restores",
    Phase.STOPPING: "teardowns",
}


class Case(NamedTuple):
    trial: Trial
    watch: Watch
    phase: Phase
    expected: Expectation
    state: State
    since: float
    severity: Severity
    stack: Stack


def find(run: Run) -> Iterator[Finding]:
    groups: defaultdict[tuple[str, bool], list[Case]] = defaultdict(list)
    starved = starved_trials(run)
    for trial in run.timeline.holding.values():
        if trial.watch and trial.id not in starved and (case := _examine(run, trial, trial.watch)):
            groups[_topic(case), case.severity is Severity.NOTE].append(case)
    for case in _hung_teardowns(run):
        groups[_topic(case), case.severity is Severity.NOTE].append(case)
    for (topic, is_note), cases in groups.items():
        yield _finding(run, cases, topic + ":unsure" * is_note)


def _examine(run: Run, trial: Trial, watch: Watch) -> Case | None:
    phase, age = trial.current(run.now)
    if phase not in _CALLS or (seen := _standstill(run, watch)) is None:
        return None
    state, since = seen
    # Once announced, it lasts until it moves, whatever its peers do, and while Tune stops it.
    if stall := trial.open_stall:
        phase, age = Phase(stall.alert.details.get("phase", phase)), run.now - stall.since
    expected = trial.expectation(phase, run.stall_after)
    limit = expected.overdue_after * (SPIN_PATIENCE if state is State.SPINNING else 1)
    if age < limit and not stall:
        return None
    sighting, look = watch.sighting, watch.look
    fresh = min(run.now - since - run.stall_after, age - limit) < WAIT_FOR_STACKS
    if state is State.BLOCKED and sighting.children and look is None and fresh and not stall:
        return None

    blocked = state is State.BLOCKED
    if state is State.UNREACHABLE or (
        blocked and sighting.deadlocked and not sighting.waits_on_ray
    ):
        severity = Severity.CRITICAL
    elif expected.usual is None or (blocked and sighting.waits_on_ray):
        severity = Severity.NOTE
    else:
        severity = Severity.CRITICAL if age >= HOPELESS * limit else Severity.WARNING
    stack = sighting.stack if watch.silent_since is None else look.stack if look else ()
    return Case(trial, watch, phase, expected, state, since, severity, stack)


def _hung_teardowns(run: Run) -> Iterator[Case]:
    """Actors that a paused or retried trial has left behind, and that still hold its place."""
    for leaver in run.timeline.leaving.values():
        watch, trial = leaver.watch, leaver.trial
        expected = trial.expectation(Phase.STOPPING, run.stall_after)
        if watch is None or watch.sighting.still_for < run.stall_after:
            continue
        if run.now - leaver.since >= expected.overdue_after:
            unsure = expected.usual is None and not watch.sighting.deadlocked
            severity = Severity.NOTE if unsure else Severity.WARNING
            since, stack = watch.seen_at - watch.sighting.still_for, watch.sighting.stack
            yield Case(
                trial, watch, Phase.STOPPING, expected, State.BLOCKED, since, severity, stack
            )


def _standstill(run: Run, watch: Watch) -> tuple[State, float] | None:
    seen = watch.sighting
    if watch.silent_since is not None:
        # Silence alone could be a slow control store. It takes a look from outside to tell.
        verdict = watch.look.state if watch.look else "alive"
        if verdict == "gil_held":
            return State.GIL_HELD, watch.silent_since
        lost = any(node.id == seen.worker.node_id for _, node in run.cluster.lost)
        if verdict in ("frozen", "no_answer") and not lost:
            return State.UNREACHABLE, watch.silent_since
        return None
    if seen.still_for >= run.stall_after:
        return State.BLOCKED, watch.seen_at - seen.still_for
    if seen.spinning_for >= (SPIN_PATIENCE - 1) * run.stall_after:
        return State.SPINNING, watch.seen_at - seen.spinning_for
    return None


def _topic(case: Case) -> str:
    """Trials in one place share a finding, and a trial keeps the one that it was announced in."""
    stall = case.trial.open_stall
    if stall and stall.alert.kind is Kind.TRIAL_STALLED and case.watch is case.trial.watch:
        return topic_of(stall.alert.key)
    own = [frame for frame in case.stack if frame.is_users] or list(case.stack)
    path = [f"{frame.function}:{frame.line}" for frame in own[-3:]]
    return ":".join([case.state, case.phase, *(() if case.state is State.SPINNING else path)])


def _finding(run: Run, cases: list[Case], topic: str) -> Finding:
    case = max(cases, key=lambda c: (c.watch.look is not None, -c.since))
    trials = [each.trial for each in cases]
    since = min(each.since for each in cases)
    look, worker = case.watch.look, case.watch.sighting.worker
    children = look.children if look else ()
    stood = sum(run.now - each.since for each in cases)
    holds_up_all = len(cases) == len(run.timeline.holding) and not run.timeline.queued
    return Finding(
        Kind.TRIAL_STALLED,
        max((each.severity for each in cases), key=lambda severity: severity.rank),
        _summary(case, ids(trials), run.now - since, children),
        f"{_cause(case, children)} {_way_out(run, case)}".strip(),
        ids(trials),
        run.now - max(since, run.timeline.last_trial_event) if holds_up_all else stood / run.lanes,
        held_by(trials, stood / len(cases)),
        {
            "state": case.state.value,
            "phase": case.phase.value,
            "host": worker.host,
            "pid": worker.pid,
            "usual_seconds": case.expected.usual,
            "stack": frames(case.stack),
            "children": [
                {"pid": c.pid, "name": c.name, "stack": frames(c.stack)} for c in children
            ],
            "native_frames": list(look.native) if look else [],
            "workers": [
                {"trial": c.trial.id, **c.watch.sighting.worker._asdict()} for c in cases[:100]
            ],
        },
        topic,
        since,
        case.stack,
    )


def _summary(
    case: Case, names: tuple[str, ...], seconds: float, children: tuple[ChildStack, ...]
) -> str:
    text = f"{subject(names, 'has', 'have')} {_DOING[case.state]} for {duration(seconds)}"
    if case.stack:
        text += f" {place(case.stack)}"
    calls, usual = _CALLS[case.phase], case.expected.usual
    if usual is None:
        text += f"; there are no finished {calls} to compare with."
    else:
        whose = (
            "other trials'" if case.expected.from_peers else "its" if len(names) == 1 else "their"
        )
        text += f"; {whose} {calls} took {duration(usual)}."
    for child in children[:1]:
        where = f" {place(child.stack)}" if child.stack else ""
        text += f" Its child process {child.pid} waits with no timeout{where}."
    if case.watch.sighting.waits_on_ray and case.state is State.BLOCKED:
        text += " It waits for Ray tasks or actors, which may be at work."
    return text


def _cause(case: Case, children: tuple[ChildStack, ...]) -> str:
    look = case.watch.look
    if case.state is State.UNREACHABLE:
        if look and look.state == "frozen":
            return (
                f"The process is stopped; `kill -CONT {case.watch.sighting.worker.pid}` resumes it."
            )
        return "Its node runs no new task: check the node's memory, disk and network."
    if case.severity is Severity.NOTE:
        return "This may be normal. If it is not, the stack shows what it waits for."
    if case.state is State.GIL_HELD:
        return (
            "That line is in C code that does not return, such as a regular expression that "
            "backtracks: check its input, or run it in a subprocess with a timeout."
        )
    if case.state is State.SPINNING:
        return "Check why that loop's condition is never met, and bound its iterations."
    if any(frame.is_users for child in children for frame in child.stack):
        return (
            "A forked child inherits the locks that were held at that moment. If it waits for one, "
            'start children with "spawn" (for a DataLoader, multiprocessing_context="spawn"), '
            "which is slower to start."
        )
    return "Give that wait a timeout, so that the trial fails instead of hanging."


def _way_out(run: Run, case: Case) -> str:
    # Once the driver is dead, the pid may be somebody else's.
    if case.severity is Severity.NOTE or run.plan.standalone or not run.is_live:
        return ""
    worker, most = case.watch.sighting.worker, run.plan.max_failures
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
