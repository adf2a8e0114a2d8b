"""The driver's loop is slow or stuck, shutdown included."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.captured_data import captured_data_cost, may_be_loading
from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding, locate, location_in
from otel_tune.diagnosis.run import Run, ids, subject
from otel_tune.model.events import Kind, OpenCall, Severity, Work
from otel_tune.simulator.change import Change
from otel_tune.timeline.driver import Culprit
from otel_tune.timeline.durations import OVERDUE_FACTOR
from otel_tune.timeline.idle import Cause
from otel_tune.timeline.phases import Phase
from otel_tune.util.text import duration, percent, plural

# A call whose stack has not changed for this many times `stall_after` counts as a hang.
HANG_FACTOR = 4
# A ready result still unread after this many reads per running trial is starved, not just queued.
PASSED_OVER = 10
# Tune's loggers run for every result, so they count with its own handling of results.
_TUNES_LOGGERS = ("CSVLoggerCallback.", "JsonLoggerCallback.", "TBXLoggerCallback.")
_USERS_WORK = (Work.CALLBACK, Work.SEARCHER, Work.SCHEDULER, Work.STOPPER)
# The advice sets both of Tune's buffer limits to this, since Tune passes them on in swapped order.
BUFFER = 10
SNAPSHOT_EVERY = 600


@dataclass(frozen=True)
class BacklogEvidence(Evidence):
    culprit: Annotated[str, "`Class.method`, or `experiment_snapshot`."]
    seconds: Annotated[float | None, "The time in it, unless one call is stuck."] = None
    calls: Annotated[int | None, "How often it was called."] = None
    driver_busy_share: Annotated[float | None, "Of the whole run."] = None
    stack: StackField | None = None
    estimated: Annotated[bool | None, "True if `seconds` and `calls` rest on sampled calls."] = None


def find(run: Run) -> Iterator[Finding]:
    driver = run.timeline.driver
    if driver.open_call and (stuck := _stuck(run, driver.open_call)):
        yield stuck
    elif slow := _slow(run):
        yield slow


def _stuck(run: Run, call: OpenCall) -> Finding | None:
    driver = run.timeline.driver
    culprit = driver.culprits.get(call.culprit) or Culprit(call.culprit, call.work)
    age = run.now - call.since
    if run.timeline.is_over or age < max(run.stall_after, OVERDUE_FACTOR * culprit.longest):
        return None
    if may_be_loading(run, call.work, age):
        return None
    hopeless = run.now - driver.stack_unchanged_since >= HANG_FACTOR * run.stall_after
    waiting = list(run.timeline.holding.values())
    where = f", now {location_in(call.stack)}" if call.stack else ""
    return Finding(
        Kind.DRIVER_BACKLOG,
        Severity.CRITICAL if hopeless else Severity.WARNING,
        f"The driver has been in {call.culprit} for {duration(age)}{where}. Until it returns, no "
        "result is read, no trial starts and the run can't end.",
        _stuck_advice(culprit),
        ids(waiting),
        age,
        run.resources_for(age * len(waiting)),
        BacklogEvidence(call.culprit, stack=call.stack),
        f"stuck in {call.culprit}",
        call.since,
        call.stack,
    )


def _slow(run: Run) -> Finding | None:
    timeline = run.timeline
    ranked = timeline.driver.ranked()
    if not ranked:
        return None
    top, waited = ranked[0], run.seconds[Phase.WAITING]
    unstarted = timeline.idle.by_cause[Cause.DRIVER].slot_seconds
    is_tunes = top.work in (Work.RESULT, Work.LOOP) or top.name.startswith(_TUNES_LOGGERS)
    spared = timeline.driver.busy if is_tunes else top.seconds
    lost = min(run.lost_to_the_driver, spared)
    if top.work in (Work.LOOP, Work.ACTORS) and captured_data_cost(run) >= lost / 2:
        return None  # `slow_startup` names the cause.
    # One slow call, such as a tracker logging in, fades as a run goes on.
    if run.is_live and (top.calls < 3 or top.longest > top.seconds / 2):
        return None
    if (severity := run.grade(lost)) is None:
        return None
    return Finding(
        Kind.DRIVER_BACKLOG,
        severity,
        f"{_who_waited(run, run.slots)} for the driver, which spent {top.shown_seconds} in "
        f"{top.name}{_detail(top)}{_in_all(run, top, lost)}.{_passed_over(run)}",
        _advice(run, top),
        run.most_affected(Phase.WAITING),
        lost,
        run.resources_for(waited + unstarted),
        BacklogEvidence(
            top.name,
            top.seconds,
            top.calls,
            min(1.0, timeline.driver.busy / run.now),
            top.stack or None,
            top.is_estimate or None,
        ),
        top.name,
        stack=top.stack,
        remedy=Change(driver_seconds=spared),
    )


def _detail(culprit: Culprit) -> str:
    if culprit.work is Work.SETUP:  # It was sampled, so its calls are not known.
        own = [frame for frame in culprit.stack if frame.is_users][-1:]
        return "".join(f", at {locate(frame)}" for frame in own)
    if culprit.work is Work.SNAPSHOT or not culprit.calls:
        return ""
    return f" over {'about ' * culprit.is_estimate}{plural(culprit.calls, 'call')}"


def _who_waited(run: Run, concurrency: int) -> str:
    """Name the largest cost: trials waiting, slots left free, or the driver working alone."""
    idle, waited = run.timeline.idle, run.seconds[Phase.WAITING]
    unstarted = idle.by_cause[Cause.DRIVER]
    if waited >= max(unstarted.slot_seconds, idle.driver_alone * concurrency):
        return f"Trials waited {percent(waited / run.held)} of their time"
    if unstarted.slot_seconds >= idle.driver_alone * concurrency:
        return f"Free slots waited {duration(unstarted.seconds)}"
    return f"With no trial under way, the run waited {duration(idle.driver_alone)}"


def _in_all(run: Run, top: Culprit, lost: float) -> str:
    """Tune's own work is spread over several methods, so the largest may be less than the cost."""
    return f", and {duration(run.timeline.driver.busy)} in all" if lost > top.seconds else ""


def _passed_over(run: Run) -> str:
    """Of several answers that are ready, `ray.wait` may choose against the same one every time."""
    holding = run.timeline.holding.values()
    unread = [
        trial
        for trial in holding
        if trial.overtaken_by >= PASSED_OVER * len(holding)
        and trial.current(run.now)[1] >= run.stall_after
    ]
    if not unread:
        return ""
    waited = min(trial.current(run.now)[1] for trial in unread)
    return (
        f" {subject(ids(unread), 'has', 'have')} been passed over for {duration(waited)}: "
        "a driver that is never idle serves trials in no fair order."
    )


def _stuck_advice(culprit: Culprit) -> str:
    if culprit.work in _USERS_WORK and not culprit.name.startswith(_TUNES_LOGGERS):
        return (
            f"{culprit.name} runs inside the driver's one loop. If it waits on something, give "
            "that a timeout; if it computes, make that shorter or move it out of the loop."
        )
    return "That is Tune's own code: check the storage that it writes to, and Ray's head node."


def _advice(run: Run, culprit: Culprit) -> str:
    plan, saves = run.plan, run.timeline.totals.checkpoints[Phase.SAVING]
    if culprit.name.startswith(_TUNES_LOGGERS):
        return (
            f"Report {'less often, or ' * _reports_often(run)}fewer values. "
            "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS=1 drops the loggers that Tune adds, and with them "
            "result.json, progress.csv and the TensorBoard files."
        )
    match culprit.work:
        case Work.SETUP if any(frame.is_users for frame in culprit.stack):
            return (
                "Before the first trial Tune copies and pickles the search space and the "
                "trainable, which runs their code. Put a path or a name in the search space in "
                "place of a large or lazy object, or pass that with tune.with_parameters."
            )
        case Work.SETUP if plan.restored:
            return "Tune first reads back every trial's state. Keep large objects out of configs."
        case Work.SETUP:
            return (
                "Before the first trial Tune pickles the search space and the trainable, and "
                "checks storage_path. Pass large objects with tune.with_parameters, and see how "
                "quickly that storage answers."
            )
        case Work.CALLBACK if culprit.name.endswith(".setup"):
            return f"No trial starts until {culprit.name} returns. Do less in it, or do that later."
        case Work.CALLBACK if culprit.name.endswith(".on_experiment_end"):
            return f"fit() returns only when {culprit.name} has. Do less in it, or do that later."
        case Work.CALLBACK:
            return (
                f"Callbacks run inside the driver's one loop. Hand the work of {culprit.name} to a "
                f"background thread{', or do it for fewer calls' * (culprit.calls > 1)}; what is "
                "queued is lost in a crash."
            )
        case Work.SEARCHER:
            return (
                f"Searchers run inside the driver's one loop. Make {culprit.name} cheaper: refit "
                "every few results or on the latest ones only, at some "
                "cost to the search's quality."
            )
        case Work.SCHEDULER | Work.STOPPER:
            return (
                f"{culprit.name} runs inside the driver's one loop. Make it cheaper, as with "
                "running totals in place of going over every trial"
                f"{', or report less often' * _reports_often(run)}."
            )
        case Work.SNAPSHOT if plan.num_to_keep and saves >= plan.num_to_keep:
            return (
                f"num_to_keep={plan.num_to_keep} forces a snapshot whenever a trial has saved "
                "that many checkpoints. Raise it or save less often; more checkpoints stay on disk."
            )
        case Work.SNAPSHOT:
            rarer = (
                f"Take snapshots less often with TUNE_GLOBAL_CHECKPOINT_S={SNAPSHOT_EVERY}; a "
                "restored run then forgets up to that much. "
            )
            return (
                f"{rarer * ((plan.snapshot_period or 0) < SNAPSHOT_EVERY)}Keep large objects out "
                "of configs, and out of the state of searchers and callbacks."
            )
        case Work.SAVE:
            does = "deletes old checkpoints from storage" if plan.num_to_keep else "files each one"
            return f"Save checkpoints less often: the driver {does} in its loop."
        case Work.PROGRESS:
            return "Print less with RunConfig(verbose=0), and no progress_reporter."
        case Work.CLEANUP:
            return (
                "At the end Tune waits for its actors to stop. Do less in a trainable's cleanup()."
            )
        case Work.ACTORS:
            reuse = ", and set reuse_actors=True if trials can share a process"
            share_slots = len(run.timeline.trials) > run.concurrency
            return (
                "Keep large objects out of the config and the trainable's closure (pass them with "
                f"tune.with_parameters){reuse * (run.may_turn_on_reuse and share_slots)}."
            )
    return _results_advice(run)


def _reports_often(run: Run) -> bool:
    """A trial that reports once can't report less."""
    return run.steps >= 2 * max(1, run.timeline.history.first_steps.count)


def _results_advice(run: Run) -> str:
    if not _reports_often(run):
        return "Tune's own work on each trial adds up. Give each trial more to do, and run fewer."
    if not _buffering_would_help(run):
        return "Report less often, which makes a scheduler's decisions come later."
    return (
        f"Report less often, or batch results with TUNE_RESULT_BUFFER_LENGTH={BUFFER} and "
        f"TUNE_RESULT_BUFFER_MIN_TIME_S={BUFFER}, which makes a scheduler's decisions come later."
    )


def _buffering_would_help(run: Run) -> bool:
    """A checkpoint ends a batch, and so does the time limit."""
    totals = run.timeline.totals
    return (
        run.plan.allows_buffering
        and not run.plan.is_buffering
        and run.steps >= 2 * totals.checkpoints[Phase.SAVING]
        and totals.seconds[Phase.TRAINING] / run.steps < BUFFER
    )
