"""The driver's loop is slow or stuck, shutdown included."""

from collections.abc import Iterator

from otel_tune.diagnosis.finding import Finding, frames, place
from otel_tune.diagnosis.run import Run, ids, subject
from otel_tune.events import Kind, OpenCall, Severity, Work
from otel_tune.text import duration, plural
from otel_tune.timeline.driver import Culprit
from otel_tune.timeline.idle import Cause
from otel_tune.timeline.pace import OVERDUE_FACTOR
from otel_tune.timeline.phases import Phase

# A call that has not moved for this many times the least standstill is taken for a hang.
HOPELESS = 4
# Missing this many turns is more than being at the back of the queue.
PASSED_OVER = 10
# Tune's loggers run for every result, so they count with its own handling of results.
_TUNES_LOGGERS = ("CSVLoggerCallback.", "JsonLoggerCallback.", "TBXLoggerCallback.")
# Tune hands these two to the trainable in each other's place, so they are given one value.
_BUFFER = (
    "Report less often, or batch results with TUNE_RESULT_BUFFER_LENGTH=10 and "
    "TUNE_RESULT_BUFFER_MIN_TIME_S=10, which makes a scheduler's decisions come later."
)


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
    hopeless = run.now - driver.stack_unchanged_since >= HOPELESS * run.stall_after
    waiting = list(run.timeline.holding.values())
    where = f", now {place(call.stack)}" if call.stack else ""
    return Finding(
        Kind.DRIVER_BACKLOG,
        Severity.CRITICAL if hopeless else Severity.WARNING,
        f"The driver has been in {call.culprit} for {duration(age)}{where}. Until it returns, no "
        "result is read, no trial starts and the run can't end.",
        f"If that call waits on something, give it a timeout. {_advice(run, culprit)}",
        ids(waiting),
        age,
        run.resources_for(age * len(waiting)),
        {"culprit": call.culprit, "stack": frames(call.stack)},
        f"{call.culprit}:stuck",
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
    lanes = max(run.lanes, timeline.idle.by_cause[Cause.DRIVER].most_possible)
    # A busy driver costs nothing until a trial, a free slot or the run's end waits for it.
    harm = (waited + unstarted) / lanes + timeline.idle.driver_alone
    is_tunes = top.work in (Work.RESULT, Work.LOOP) or top.name.startswith(_TUNES_LOGGERS)
    lost = min(harm, timeline.driver.busy if is_tunes else top.seconds)
    # One slow call, such as a tracker logging in, fades as a run goes on.
    if run.is_live and (top.calls < 3 or top.longest > top.seconds / 2):
        return None
    if (severity := run.grade(lost)) is None:
        return None
    each = "" if top.work is Work.SNAPSHOT else f" over {plural(top.calls, 'call')}"
    return Finding(
        Kind.DRIVER_BACKLOG,
        severity,
        f"Trials waited {waited / (run.held or 1):.0%} of their time for the driver, which spent "
        f"{duration(top.seconds)} in {top.name}{each}.{_passed_over(run)}",
        _advice(run, top),
        run.most_affected(Phase.WAITING),
        lost,
        run.resources_for(waited + unstarted),
        {
            "culprit": top.name,
            "seconds": top.seconds,
            "calls": top.calls,
            "driver_busy_share": min(1.0, timeline.driver.busy / run.now),
        },
        top.name,
    )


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


def _advice(run: Run, culprit: Culprit) -> str:
    if culprit.name.startswith(_TUNES_LOGGERS):
        return (
            "Report less often, or fewer values. "
            "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS=1 drops Tune's "
            "loggers, and with them result.json, progress.csv and the TensorBoard files."
        )
    match culprit.work:
        case Work.CALLBACK:
            return (
                f"Callbacks run inside the driver's one loop. Hand the work of {culprit.name} to a "
                "background thread, or do it for fewer calls; what is queued is lost in a crash."
            )
        case Work.SEARCHER:
            return (
                f"Searchers run inside the driver's one loop. Make {culprit.name} cheaper: refit "
                "every few results or on the latest ones only, at some "
                "cost to the search's quality."
            )
        case Work.SCHEDULER | Work.STOPPER:
            return (
                f"{culprit.name} runs inside the driver's one loop. Keep running totals in it "
                "instead of going over every trial, or report less often."
            )
        case Work.SNAPSHOT if run.plan.num_to_keep:
            return (
                f"num_to_keep={run.plan.num_to_keep} forces a snapshot whenever a trial has saved "
                "that many checkpoints. Raise it or save less often; more checkpoints stay on disk."
            )
        case Work.SNAPSHOT:
            return (
                "Take snapshots less often with TUNE_GLOBAL_CHECKPOINT_S=600; a restored run then "
                "forgets up to that much. Keep large objects out of configs, and out of the state "
                "of searchers and callbacks."
            )
        case Work.SAVE:
            return "Save less often: the driver deletes old checkpoints from storage in its loop."
        case Work.PROGRESS:
            return "Print less with RunConfig(verbose=0)."
        case Work.ACTORS | Work.CLEANUP:
            return (
                "Keep large objects out of the config and the trainable's closure (pass them with "
                "tune.with_parameters), and set reuse_actors=True if trials can share a process."
            )
    return _BUFFER
