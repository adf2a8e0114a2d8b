"""Trials crash, are killed or retry in a loop."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

from otel_tune.diagnosis.deaths import Death, How, death_of, killed_by_memory_monitor
from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.rules.cluster_unhealthy import MIN_WASTE
from otel_tune.diagnosis.run import Run, ids, subject
from otel_tune.model.events import Failure, Kind, Severity, Status
from otel_tune.model.summary import Crash
from otel_tune.simulator.change import Change, Cut
from otel_tune.timeline.phases import HOLDING
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration

# Any search wanders into a few configs that fail. More than this share is a fault in the code.
FAILED_SHARE = 0.1
# So many failures without getting further will not be cured by another try.
LOOP = 3
# Ray takes a while to declare a node dead. Until then its trials' deaths look like their own.
NODE_VERDICT_WITHIN = 20.0
MAX_FINDINGS = 5

_DIED = {
    How.MEMORY_MONITOR: "killed by Ray's memory monitor",
    How.EXITED: "process exited with code {code}",
    How.SIGTERM: "process was sent SIGTERM",
    How.RAY_KILL: "ended by ray.kill",
    How.NODE_DIED: "node went away",
    How.UNKNOWN: "process died",
}
_AFTER_DEATH = {
    How.EXITED: (
        "Something in the trial called sys.exit, as argparse does on arguments that it does not "
        "know: see Ray's worker logs on {host}. Return to end a trial, or raise to fail it."
    ),
    How.SIGTERM: (
        "Find what sends that signal on {host}: a job's time limit, a node or pod that is being "
        "shut down, or `kill`."
    ),
    How.RAY_KILL: "Find the code that calls ray.kill on the trial's actor.",
    How.NODE_DIED: "Find out why (preemption, memory, disk) in raylet.out on {host}.",
    How.UNKNOWN: (
        "Ray does not know why: the process got SIGKILL, crashed in native code or called "
        "os._exit. A crash leaves a stack in Ray's worker logs on {host}, and a kill by the kernel "
        "for memory shows in `dmesg` there; for that, run fewer trials at once or shrink the batch."
    ),
}


@dataclass(frozen=True)
class FailureEvidence(Evidence):
    error_type: Annotated[str, "The exception's class."]
    message: Annotated[str, "Of the latest such error."]
    traceback: Annotated[str, "Likewise."]
    failures: Annotated[int, "How many there were."]


def find(run: Run) -> Iterator[Finding]:
    by_error: defaultdict[str, dict[Trial, list[Crash]]] = defaultdict(dict)
    for trial in run.timeline.crashed.values():
        for crash in trial.crashes:
            if not (crash.node_lost or crash.failure.is_our_kill or _too_soon(run, crash)):
                by_error[_error(crash.failure)].setdefault(trial, []).append(crash)
    findings = [
        _finding(run, error, by_error[error])
        for error in sorted(by_error, key=lambda error: -len(by_error[error]))[:MAX_FINDINGS]
    ]
    failure = run.timeline.failure
    if failure and killed_by_memory_monitor(failure):
        topic = _DIED[How.MEMORY_MONITOR]
        yield _ended_by_memory_monitor(
            run, failure, next((f for f in findings if f.topic == topic), None)
        )
        findings = [finding for finding in findings if finding.topic != topic]
    yield from findings


def _error(failure: Failure) -> str:
    death = death_of(failure)
    return _DIED[death.how].format(code=death.exit_code) if death else failure.type


def _ended_by_memory_monitor(run: Run, failure: Failure, earlier: Finding | None) -> Finding:
    summary = "Tune ended the whole experiment when Ray's memory monitor killed a worker."
    if earlier:
        return replace(earlier, severity=Severity.CRITICAL, summary=f"{summary} {earlier.summary}")
    return Finding(
        Kind.TRIAL_FAILURES,
        Severity.CRITICAL,
        summary,
        _memory_advice(run, "the node that the error names"),
        evidence=_evidence(failure, 1),
        topic=_DIED[How.MEMORY_MONITOR],
    )


def _too_soon(run: Run, crash: Crash) -> bool:
    several_nodes = len(run.cluster.nodes) + run.cluster.nodes_lost > 1
    recent = run.now - crash.at < NODE_VERDICT_WITHIN
    return run.is_live and crash.failure.process_died and several_nodes and recent


def _finding(run: Run, error: str, crashes: dict[Trial, list[Crash]]) -> Finding:
    every = [crash for own in crashes.values() for crash in own]
    last = max(every, key=lambda crash: crash.at)
    wasted = sum(crash.wasted for crash in every)
    failures = sum(crash.times for crash in every)
    # A trial that got over this error and ended on another is not this error's loss.
    gave_up = sum(
        t.status is Status.ERROR and own[-1] is t.crashes[-1] for t, own in crashes.items()
    )
    looping = [
        trial
        for trial, own in crashes.items()
        if len(own) >= LOOP and own[-1].iteration <= own[-LOOP].iteration
    ]
    in_loop = [
        t for t in looping if t.ended_at is None and t.iterations <= crashes[t][-1].iteration
    ]
    # While the run is young, its first failure is not yet a share of anything.
    trials = max(len(run.timeline.trials), run.plan.total_trials or 0)
    many = gave_up >= FAILED_SHARE * trials or gave_up >= max(LOOP, run.timeline.trials_done / 2)
    if in_loop and run.plan.max_failures < 0:
        severity = Severity.CRITICAL
    elif looping or many:
        severity = Severity.WARNING
    else:
        severity = run.grade(wasted / run.concurrency) or Severity.NOTE

    failure = last.failure
    how = error
    if not failure.process_died and failure.message.strip():
        how += f": {failure.message.strip().splitlines()[0][:200]}"
    times = f" {failures:,} times" if failures > len(crashes) else ""
    summary = f"{subject(ids(crashes), 'failed', 'failed')}{times} ({how})"
    if looping:
        iteration = crashes[looping[0]][-1].iteration
        where = f"after iteration {iteration:,}" if iteration else "before the first result"
        summary += f", again and again {where}"
    summary += f", which threw away {duration(wasted)} of work." if wasted >= MIN_WASTE else "."
    if gave_up and failures > gave_up:
        summary += f" Tune gave up on {'it' if len(crashes) == 1 else f'{gave_up:,} of them'}."
    return Finding(
        Kind.TRIAL_FAILURES,
        severity,
        summary,
        _advice(run, last, bool(looping)),
        ids(crashes),
        wasted / run.concurrency,
        run.resources_for(wasted),
        _evidence(failure, failures),
        error,
        remedy=Change(
            cuts=(Cut(HOLDING, {t.id: sum(c.wasted for c in own) for t, own in crashes.items()}),)
        ),
    )


def _evidence(failure: Failure, failures: int) -> FailureEvidence:
    return FailureEvidence(failure.type, failure.message, failure.traceback, failures)


def _advice(run: Run, crash: Crash, looping: bool) -> str:
    if death := death_of(crash.failure):
        advice = _death_advice(run, death, crash.worker.host if crash.worker else "its node")
    elif run.plan.standalone:
        advice = "Start from its traceback, which `otel-tune report --json` has."
    else:
        advice = f"Start from its traceback, in the trial's error.txt under {run.plan.address}."
    # With no retries allowed, it was the script or a scheduler that tried again.
    if looping and (most := run.plan.max_failures):
        advice += (
            f" Retries fail at the same point, so max_failures={most} only repeats the work: "
            f"{'lower it' if most > 0 else 'set a limit'} until this is fixed, which also leaves "
            "fewer retries for real accidents."
        )
    return advice


def _death_advice(run: Run, death: Death, host: str) -> str:
    if death.how is How.MEMORY_MONITOR:
        return _memory_advice(run, host)
    return _AFTER_DEATH[death.how].format(host=host)


def _memory_advice(run: Run, host: str) -> str:
    if run.concurrency > 1:
        change = (
            f"Run fewer than {run.concurrency:,} trials at once, with max_concurrent_trials or by "
            "asking for `memory` in each trial's resources, or make each use less."
        )
    else:
        change = "Make the trial use less memory, as with a smaller batch, or use a larger node."
    return f"{change} The monitor lists the largest processes in raylet.out on {host}."
