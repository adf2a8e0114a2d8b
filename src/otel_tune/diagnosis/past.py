"""Standstills that were announced and no longer hold: a note if they passed by themselves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from otel_tune.diagnosis.finding import Finding, frames, place, topic_of
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.events import Alerted, Kind, RunStatus, Severity
from otel_tune.text import duration
from otel_tune.timeline.timeline import TRIAL_STANDSTILLS, Alert
from otel_tune.timeline.trial import Stall, Trial

_NOTHING_STARTS = (Kind.UNSCHEDULABLE, Kind.RESOURCES_HELD, Kind.SCHEDULER_STUCK)
_PASSED = "If such pauses are normal here, raise OTEL_TUNE_STALL_AFTER to hear less of them."


def past_standstills(run: Run, current: Sequence[Finding]) -> Iterator[Finding]:
    yield from _of_trials(run)
    keys = {finding.key for finding in current}
    for key, alert in run.timeline.alerts.items():
        told = alert.last
        # A driver that was stuck and is also slow, in one place, is one finding.
        if (
            told.since is None
            or told.kind in TRIAL_STANDSTILLS
            or key.removesuffix(":stuck") in keys
        ):
            continue
        if key not in keys:
            length = (alert.cleared_at or run.now) - told.since
            passed = _has_passed(run, alert, told.since)
            opening = f"Over after {duration(length)}" if passed else "Until it was stopped"
            yield _finding(told, passed, f"{opening}: {told.summary}", told.trials, length)


def _has_passed(run: Run, alert: Alert, since: float) -> bool:
    timeline, told = run.timeline, alert.last
    if told.kind in _NOTHING_STARTS:  # A time budget ends these too, with nothing having run.
        trials = [timeline.by_id[name] for name in told.trials] or timeline.trials.values()
        return any(trial.attempts and trial.attempt_began > since for trial in trials)
    ended_early = timeline.status in (RunStatus.FAILED, RunStatus.INTERRUPTED)
    return alert.cleared_at is not None or not ended_early


def _of_trials(run: Run) -> Iterator[Finding]:
    groups: defaultdict[tuple[str, bool], list[tuple[Trial, Stall, float]]] = defaultdict(list)
    for trial in run.timeline.trials.values() if run.timeline.alerts else ():
        for stall in trial.stalls:
            if stall.ended is not None:
                groups[stall.alert.key, stall.recovered].append((trial, stall, stall.ended))
    for (_, recovered), members in groups.items():
        trials = list({trial.id: trial for trial, _, _ in members}.values())
        lengths = [ended - stall.since for _, stall, ended in members]
        in_all = sum(lengths) + sum(stall.other_seconds for _, stall, _ in members)
        several = sum(stall.times for _, stall, _ in members) > 1
        told = members[-1][1].alert
        where = f" {place(told.stack)}" if told.stack else ""
        outcome = "then went on" if recovered else "until stopped or killed"
        summary = (
            f"{subject(ids(trials), 'stood', 'stood')} still for "
            f"{'up to ' * several}{duration(max(lengths))}{where}, {outcome}."
        )
        finding = _finding(told, recovered, summary, ids(trials), in_all / run.lanes)
        wasted = held_by(trials, in_all / len(trials))
        yield replace(finding, lost_resource_seconds=wasted)


def _finding(
    told: Alerted, passed: bool, summary: str, trials: tuple[str, ...], lost: float
) -> Finding:
    stack = {"stack": frames(told.stack)} if told.stack else {}
    # The process is gone or has moved on, so the rest of the advice, on killing it, is not true.
    cause = told.advice.partition(" To free ")[0]
    return Finding(
        told.kind,
        Severity.NOTE if passed else Severity.WARNING,
        summary,
        _PASSED if passed else cause,
        trials,
        lost,
        evidence={**told.details, **stack, "recovered": passed},
        topic=f"{topic_of(told.key)}:{'passed' if passed else 'ended'}",
        stack=told.stack,
        is_past=True,
    )
