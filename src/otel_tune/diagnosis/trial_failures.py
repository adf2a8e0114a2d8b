"""Trials crash, are killed or retry in a loop."""

from collections import defaultdict
from collections.abc import Iterator

from otel_tune.diagnosis.cluster_unhealthy import lost_with_node
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run, ids, subject
from otel_tune.events import Kind, Severity, Status
from otel_tune.text import duration
from otel_tune.timeline.trial import Crash, Trial

# Any search wanders into a few configs that fail. More than this share is a fault in the code.
FAILED_SHARE = 0.1
# So many failures without getting further will not be cured by another try.
LOOP = 3
# Ray takes a while to declare a node dead. Until then its trials' deaths look like their own.
NODE_VERDICT_WITHIN = 20.0
MOST_FINDINGS = 5


def find(run: Run) -> Iterator[Finding]:
    by_error: defaultdict[str, dict[Trial, list[Crash]]] = defaultdict(dict)
    for trial in run.timeline.crashed.values():
        for crash in trial.crashes:
            if not lost_with_node(run, crash) and not _too_soon(run, crash):
                error = "process died" if crash.failure.process_died else crash.failure.type
                by_error[error].setdefault(trial, []).append(crash)
    for error in sorted(by_error, key=lambda error: -len(by_error[error]))[:MOST_FINDINGS]:
        yield _finding(run, error, by_error[error])


def _too_soon(run: Run, crash: Crash) -> bool:
    several_nodes = len(run.cluster.nodes) + len(run.cluster.lost) > 1
    recent = run.now - crash.at < NODE_VERDICT_WITHIN
    return run.is_live and crash.failure.process_died and several_nodes and recent


def _finding(run: Run, error: str, crashes: dict[Trial, list[Crash]]) -> Finding:
    every = [crash for own in crashes.values() for crash in own]
    last = max(every, key=lambda crash: crash.at)
    wasted = sum(crash.wasted for crash in every)
    gave_up = sum(trial.status is Status.ERROR for trial in crashes)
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
        severity = run.grade(wasted / run.lanes) or Severity.NOTE

    failure = last.failure
    how = "its process died" if failure.process_died else failure.type
    if not failure.process_died and failure.message:
        how += f": {failure.message.splitlines()[0][:200]}"
    times = f" {len(every):,} times" if len(every) > len(crashes) else ""
    summary = f"{subject(ids(crashes), 'failed', 'failed')}{times} ({how})"
    if looping:
        summary += f", again and again after iteration {crashes[looping[0]][-1].iteration}"
    summary += f", which threw away {duration(wasted)} of work." if wasted >= 1 else "."
    if gave_up and len(every) > gave_up:
        summary += f" Tune gave up on {gave_up:,}."
    return Finding(
        Kind.TRIAL_FAILURES,
        severity,
        summary,
        _advice(run, last, bool(looping)),
        ids(crashes),
        wasted / run.lanes,
        run.resources_for(wasted),
        {
            "error_type": failure.type,
            "message": failure.message,
            "traceback": failure.traceback,
            "failures": len(every),
        },
        error,
    )


def _advice(run: Run, crash: Crash, looping: bool) -> str:
    if crash.failure.process_died:
        host = crash.worker.host if crash.worker else "its node"
        advice = (
            f"A process that dies without an exception was killed, most often for memory, or "
            f"crashed in native code: see `dmesg` and Ray's worker logs on {host}. For memory, run "
            "fewer trials at once or shrink the batch."
        )
    elif run.plan.standalone:
        advice = "Start from its traceback, which `otel-tune report --json` has."
    else:
        advice = f"Start from its traceback, in the trial's error.txt under {run.plan.address}."
    if looping:
        advice += (
            " Retries fail at the same point, so "
            f"max_failures={run.plan.max_failures} only repeats "
            "the work: lower it until this is fixed, and lose retries after real accidents."
        )
    return advice
