"""A trial's set-up, step, save, restore or teardown is overdue and not advancing."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.chain import collective_of
from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding, alert_key, brief_duration, location_in
from otel_tune.diagnosis.holdup_text import chain_sentences, given_up_sentence
from otel_tune.diagnosis.process_names import title_of
from otel_tune.diagnosis.rules.nested_starvation import starved_trials
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.diagnosis.stall_cases import CALLS, Case, stall_cases
from otel_tune.diagnosis.standstill import Cause, State
from otel_tune.diagnosis.way_out import way_out
from otel_tune.model.events import Kind, Severity
from otel_tune.model.evidence import ChildStack, Stack
from otel_tune.model.nested import Role
from otel_tune.timeline.phases import Phase
from otel_tune.util.text import duration

# Ray's own threads use about 0.01.
IDLE_CORES = 0.05
MAX_RANK_GROUPS = 16
_POOL_FILES = ("/multiprocessing/", "/concurrent/futures/", "/loky/")


_DOING = {
    Cause.WAIT_LOOP: "only repeated waits",
    Cause.FOR_LOOP_OF_WAITS: "only repeated waits",
    Cause.TIMED_WAIT: "been waiting",
    Cause.ANOTHER_THREADS_WAIT: "been waiting",
    Cause.BUSY_LOCK: "been waiting for a lock",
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
    Cause.BUSY_LOCK: (
        "Other trials go on, and may be taking that lock first. Hold it for less of each step."
    ),
    Cause.UNSEEN_WORK: (
        "`ray status` shows work that waits for resources, and `ray list tasks` what else it waits "
        "for, such as a runtime environment or another task."
    ),
    Cause.WAIT_CYCLE: (
        "An actor runs one call at a time, so these wait for each other. Return the reference "
        "instead of calling ray.get inside the actor, or give it max_concurrency."
    ),
    Cause.COLLECTIVE: (
        "Check the network between the ranks, and that each passes tensors of the same shape. "
        "TORCH_DISTRIBUTED_DEBUG=DETAIL makes PyTorch check the shapes."
    ),
    Cause.COLLECTIVE_MISMATCH: (
        "Every rank must make the same collective calls, ray.train.report among them, in the same "
        "order. Look for one under a condition that differs by rank, or for shards with unequal "
        "numbers of batches."
    ),
    Cause.BUSY_LOOP: "Check why that loop's condition is not met, and bound its iterations.",
    Cause.GIL_HELD: (
        "It is in C code that has not returned, such as a regular expression that backtracks: "
        "check its input, or run it in a subprocess with a timeout."
    ),
    Cause.NODE_SILENT: "Its node runs no new task: check the node's memory, disk and network.",
}


class StalledWorker(NamedTuple):
    trial: str
    host: str
    pid: int
    node_id: str


class ChainLink(NamedTuple):
    role: Role
    name: str
    ordinal: int | None
    host: str
    pid: int
    stack: Stack


class RankPlace(NamedTuple):
    ranks: list[int | None]
    collective: str
    has_returned: bool
    stack: Stack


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
        tuple[ChildStack, ...], "Child processes that wait: `pid`, `name`, `stack`, `waits_on`."
    ]
    native_frames: Annotated[tuple[str, ...], "Frames of C code, if py-spy could read them."]
    workers: Annotated[list[StalledWorker], "The first 100: `trial`, `host`, `pid`, `node_id`."]
    chain: Annotated[
        list[ChainLink] | None,
        "The workers from the trial to where things stand still: `role`, `name`, `ordinal`, "
        "`host`, `pid`, `stack`.",
    ] = None
    ranks: Annotated[
        list[RankPlace] | None,
        "Ranks by where they stand, fewest first: `ranks`, `collective`, `has_returned`, `stack`.",
    ] = None
    held_up_by: Annotated[str | None, "The last of the chain, such as `rank 3`."] = None
    held_up_host: Annotated[str | None, "Where that one runs."] = None
    held_up_pid: Annotated[int | None, "Its process."] = None
    given_up: Annotated[bool | None, "It is an env runner that RLlib no longer waits for."] = None
    child_waits: Annotated[str | None, "Where the first of `children` waits."] = None


def find(run: Run) -> Iterator[Finding]:
    groups: defaultdict[tuple[str, bool], list[Case]] = defaultdict(list)
    for case in stall_cases(run, starved_trials(run)):
        groups[_key(case), case.severity is Severity.NOTE].append(case)
    for (key, _), cases in groups.items():
        yield _finding(run, cases, key)


def _key(case: Case) -> str:
    """Trials in one place share a finding, and a trial keeps the one that it was announced in."""
    stall = case.trial.open_stall
    if stall and stall.alert.kind is Kind.TRIAL_STALLED and case.evidence is case.trial.evidence:
        return stall.alert.key
    own = [frame for frame in case.last_stack if frame.is_users] or list(case.last_stack)
    path = [f"{frame.function}:{frame.line}" for frame in own[-3:]]
    is_spin = case.state is State.SPINNING  # Its line changes from sample to sample.
    return alert_key(
        Kind.TRIAL_STALLED, ":".join([case.state, case.phase, *(() if is_spin else path)])
    )


def _finding(run: Run, cases: list[Case], key: str) -> Finding:
    case = max(
        cases, key=lambda c: (c.severity.rank, c.at_the_end.inspection is not None, -c.since)
    )
    trials = [each.trial for each in cases]
    since = min(each.since for each in cases)
    inspection, worker = case.at_the_end.inspection, case.evidence.sample.worker
    children = _children_of(case)
    stood = sum(run.now - each.since for each in cases)
    holds_up_all = len(cases) == len(run.timeline.holding) and not run.timeline.queued
    holds_up_all = holds_up_all and case.given_up is None
    evidence = StallEvidence(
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
        child_waits=location_in(children[0].stack) if children and children[0].stack else None,
    )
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
        _with_chain(evidence, case),
        since=since,
        stack=case.last_stack,
        way_out=way_out(run, case),
        continues=key,
    )


def describe(run: Run, case: Case) -> str:
    """The summary that this trial's finding would have if it stood still alone."""
    return _summary(case, (case.trial.id,), run.now - case.since, _children_of(case))


def _children_of(case: Case) -> tuple[ChildStack, ...]:
    inspection = case.at_the_end.inspection
    return tuple(filter(_is_at_work, inspection.children if inspection else ()))


def _is_at_work(child: ChildStack) -> bool:
    """A pool's idle worker waits with no timeout too, in nothing but the pool's own code."""
    files = [frame.file for frame in child.stack]
    return not files or not all(any(part in file for part in _POOL_FILES) for file in files)


def _with_chain(evidence: StallEvidence, case: Case) -> StallEvidence:
    if case.holdup is None or (culprit := case.culprit) is None:
        return evidence
    processes = ((link.member.process, link.stack) for link in culprit.path())
    ranks = [
        RankPlace([m.process.ordinal for m in g.members], g.collective, g.has_returned, g.stack)
        for g in case.holdup.ranks[:MAX_RANK_GROUPS]
    ]
    return replace(
        evidence,
        chain=[ChainLink(p.role, p.name, p.ordinal, *p.worker[:2], s) for p, s in processes],
        ranks=ranks or None,
        held_up_by=title_of(culprit.member.process),
        held_up_host=culprit.member.process.worker.host,
        held_up_pid=culprit.member.process.worker.pid,
        given_up=True if case.given_up else None,
    )


def _summary(
    case: Case, names: tuple[str, ...], seconds: float, children: tuple[ChildStack, ...]
) -> str:
    if case.given_up and case.holdup:
        return (
            f"{subject(names, 'goes', 'go')} on without an env runner that has not answered for "
            f"{duration(seconds)}: {given_up_sentence(case.holdup, case.given_up)}"
        ) + _child_sentence(children)
    doing = "been waiting" if case.culprit else _DOING.get(case.cause, "been blocked")
    text = f"{subject(names, 'has', 'have')} {doing} for {duration(seconds)}"
    if case.stack:
        text += f" {location_in(case.stack)}"
    calls, usual = CALLS[case.phase], case.expected.usual
    if usual is None:
        text += f"; there are no finished {calls} to compare with."
    else:
        whose = (
            "other trials'" if case.expected.from_peers else "its" if len(names) == 1 else "their"
        )
        text += f"; {whose} {calls} took {brief_duration(usual)}."
    if case.holdup:
        text = " ".join([text, *chain_sentences(case.holdup)])
    return text + _child_sentence(children, "That worker's" if case.culprit else "Its")


def _child_sentence(children: tuple[ChildStack, ...], whose: str = "Its") -> str:
    if not children:
        return ""
    child = children[0]
    on = f" on a {child.waits_on}" if child.waits_on else ""
    where = f" {location_in(child.stack)}" if child.stack else f" ({child.name})" * bool(on)
    return f" {whose} child process {child.pid} waits{on} with no timeout{where}."


def _remark(run: Run, case: Case) -> str:
    seen, inspection = case.evidence.sample, case.evidence.inspection
    if case.standstill.has_deadline:
        return " The wait has a timeout of its own."
    if case.culprit:
        return ""
    match case.cause:
        case Cause.UNSEEN_WORK:
            return " The wait is for Ray work that is not seen to run."
        case Cause.COLLECTIVE:
            return f" It waits for other ranks in {collective_of(seen)}."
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
    worker = case.at_the_end.sample.worker
    if case.cause is Cause.PROCESS_STOPPED:
        return f"Process {worker.pid} is stopped; `kill -CONT {worker.pid}` resumes it."
    if case.cause in (Cause.PROBE_SILENT, Cause.PROBE_FAILING, Cause.UNWATCHED_ACTOR):
        return f"`py-spy dump --pid {worker.pid}` on {shlex.quote(worker.host)} shows its stack."
    if case.severity is Severity.NOTE:
        return "This may be normal." + " If not, the stack shows where to look." * bool(case.stack)
    if case.cause in _ADVICE:
        return _ADVICE[case.cause]
    at_work = [child for child in children if any(frame.is_users for frame in child.stack)]
    if at_work and at_work[0].waits_on in ("socket", "pipe"):
        return (
            f"Give the child's wait on that {at_work[0].waits_on} a timeout, and pass its error on."
        )
    if at_work:
        return (
            "A forked child inherits the locks that were held at that moment. If it waits for one, "
            'start children with "spawn" (for a DataLoader, multiprocessing_context="spawn"), '
            "which is slower to start."
        )
    if case.standstill.has_deadline:
        return "Check what that worker waits for."
    if case.given_up:
        return (
            "Give that wait a timeout, so that the environment raises instead of hanging. Until "
            "then RLlib may wait out sample_timeout_s at every step, and learn from fewer samples."
        )
    if (
        wait := case.at_the_end.sample.wait
    ) and wait.has_timeout:  # It polls for a child that hangs.
        return _ADVICE[Cause.WAIT_LOOP]
    return "Give that wait a timeout, so that the trial fails instead of hanging."
