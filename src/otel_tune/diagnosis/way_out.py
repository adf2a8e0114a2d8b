"""How to free a stalled trial right now, or what otel-tune is going to do about it."""

import shlex

from otel_tune.diagnosis.holdup_text import free_by_killing
from otel_tune.diagnosis.killing import MAX_FRUITLESS_KILLS, Fate, after_a_kill, fate_of
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.stall_cases import Case
from otel_tune.diagnosis.standstill import Cause
from otel_tune.model.events import Severity
from otel_tune.timeline.phases import Phase
from otel_tune.util.text import duration

# Don't suggest killing a trial that may still go on, or with which nothing is known to be wrong.
_NOT_TO_KILL = (
    Cause.PROCESS_STOPPED,
    Cause.TIMED_WAIT,
    Cause.ANOTHER_THREADS_WAIT,
    Cause.UNKNOWN_WAIT,
    Cause.BUSY_LOCK,
    Cause.UNSEEN_WORK,
    Cause.UNWATCHED_ACTOR,
    Cause.PROBE_SILENT,
    Cause.PROBE_FAILING,
)


def way_out(run: Run, case: Case) -> str:
    # Once the driver is dead, the pid may be somebody else's.
    if case.severity is Severity.NOTE or run.plan.standalone or not run.is_live:
        return ""
    if case.cause in _NOT_TO_KILL or case.standstill.has_deadline:
        return ""
    trial, fate = case.trial, fate_of(run, case)
    outcome = after_a_kill(run, trial, is_teardown=case.phase is Phase.STOPPING)
    command = f"`otel-tune kill {shlex.quote(trial.id)} {run.timeline.start.run_id}`"
    if fate is Fate.TO_BE_ENDED:
        wait = duration(run.timeline.start.kill_after or 0.0)
        whose = trial.id + "'s old process" * (case.left_behind is not None)
        return (
            f"otel-tune is set to end {whose} once it has stood for {wait}; {outcome}. "
            f"{command} does so now."
        )
    given_up = "" if fate is Fate.SPARED else f"{why_given_up(fate, trial.id)} "
    if case.holdup and (how := free_by_killing(case.holdup)):
        return f"{given_up}To free {trial.id}, {how}."
    if case.phase is Phase.STOPPING:
        outcome += ", and Tune itself kills it after TUNE_FORCE_TRIAL_CLEANUP_S"
    worker = case.evidence.sample.worker
    return (
        f"{given_up}To free {trial.id}, run {command}, or `kill -9 {worker.pid}` on "
        f"{shlex.quote(worker.host)}; {outcome}. Finished trials can be read now with "
        f"tune.ExperimentAnalysis({run.plan.address!r})."
    )


def why_given_up(fate: Fate, trial_id: str) -> str:
    if fate is Fate.RETRIES_HANG:
        return (
            f"otel-tune gave up on trial {trial_id}: {MAX_FRUITLESS_KILLS} kills got it no further."
        )
    return (
        "otel-tune stopped ending trials: those that started after its kills hung too, before "
        "their first result. It goes on once a new one takes a step."
    )
