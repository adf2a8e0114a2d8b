"""Standstills that were announced and no longer hold.

One that passed by itself is a note, and one that was ended is a warning. One that was still open
when the run was interrupted, failed or killed keeps its severity.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum

from otel_tune.diagnosis.evidence import RecordedEvidence
from otel_tune.diagnosis.finding import Finding, location_in
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.diagnosis.standstill import Standstill, standstill_of
from otel_tune.model.events import Action, Alerted, Kind, RunStatus, Severity, Status
from otel_tune.model.evidence import Stack
from otel_tune.model.nested import CHILD_ROLES, Role
from otel_tune.simulator.change import without
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.stalls import Stall
from otel_tune.timeline.timeline import TRIAL_STANDSTILLS, Alert
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration

_NOTHING_STARTS = (Kind.UNSCHEDULABLE, Kind.RESOURCES_HELD, Kind.SCHEDULER_STUCK)
_PASSED = "If such pauses are normal here, raise OTEL_TUNE_STALL_AFTER to hear less of them."
_ENDED_EARLY = (RunStatus.FAILED, RunStatus.INTERRUPTED, RunStatus.KILLED)
# Whatever ends a run ends its trials and its driver's call first, and then Tune tidies up.
SHUTDOWN_SECONDS = 15.0


class Outcome(Enum):
    PASSED = "passed"
    ENDED = "ended"
    ENDED_BY_US = "ended_by_us"
    CUT_OFF = "cut_off"


_HOW_IT_ENDED = {
    Outcome.PASSED: "then went on",
    Outcome.ENDED: "until stopped or killed",
    Outcome.ENDED_BY_US: "until ended by otel-tune",
    Outcome.CUT_OFF: "until the run ended",
}


def past_standstills(run: Run, current: Sequence[Finding]) -> Iterator[Finding]:
    # A trial that went on without its env runner has not got over that stall.
    given_up = {f.key for f in current if f.evidence.scalars().get("given_up")}
    given_up |= {key for key, alert in run.timeline.alerts.items() if alert.last.is_of_a_runner}
    yield from (finding for finding in _of_trials(run) if finding.key not in given_up)
    yield from _unannounced(run)
    # A stall that is only a note has not been announced, though it may share an alert's key.
    keys = {f.key for f in current if f.severity is not Severity.NOTE or f.since is None}
    backlogs = [f for f in current if f.kind is Kind.DRIVER_BACKLOG]
    for key, alert in run.timeline.alerts.items():
        alerted = alert.last
        if alerted.since is None or key in keys:
            continue
        outcome = _outcome_of_alert(run, alert, alerted.since)
        # Skip a past driver hang if a current finding already names the same culprit.
        if alerted.kind is Kind.DRIVER_BACKLOG and any(
            f.since is not None or outcome is not Outcome.CUT_OFF
            for f in backlogs
            if f.evidence.subject == alerted.details.get("culprit")
        ):
            continue
        if alerted.kind in TRIAL_STANDSTILLS and not (
            alerted.is_of_a_runner or _is_old_actors(run, alert)
        ):
            continue
        length = (alert.cleared_at or run.now) - alerted.since
        opening = {
            Outcome.PASSED: f"Over after {duration(length)}",
            Outcome.ENDED: f"Stopped after {duration(length)}",
            Outcome.ENDED_BY_US: f"Ended by otel-tune after {duration(length)}",
            Outcome.CUT_OFF: f"Not over after {duration(length)}, when the run ended",
        }[outcome]
        summary = f"{opening}. As last announced: {alerted.summary}"
        yield _finding(alerted, outcome, summary, alerted.trials, length)


def _is_old_actors(run: Run, alert: Alert) -> bool:
    """The teardown of an actor that a trial had left behind, which did not end by itself."""
    is_cut_off = alert.cleared_at is None and run.timeline.status in _ENDED_EARLY
    if not (is_cut_off or _has_a_kill(run, alert)):
        return False
    alerted = alert.last
    trials = filter(None, map(run.timeline.by_id.get, alerted.trials))
    is_a_trials = any(stall.alert.key == alerted.key for trial in trials for stall in trial.stalls)
    return alerted.details.get("phase") == Phase.STOPPING and not is_a_trials


def _kills(run: Run, start: float, end: float) -> set[str]:
    """The ids of the trials that otel-tune ended then, as far as its actions are kept."""
    return {
        run.timeline.trials[acted.trial].id
        for acted in run.timeline.actions.latest
        if acted.trial is not None and acted.action is not Action.GIVE_UP
        if start <= acted.at <= end
    }


def _has_a_kill(run: Run, alert: Alert) -> bool:
    killed = _kills(run, alert.first.at, alert.cleared_at or run.now)
    return alert.last.kind in TRIAL_STANDSTILLS and not killed.isdisjoint(alert.last.trials)


def _outcome_of_alert(run: Run, alert: Alert, since: float) -> Outcome:
    timeline, alerted = run.timeline, alert.last
    if _has_a_kill(run, alert):
        return Outcome.ENDED_BY_US
    at_the_end = _is_at_an_early_end(run, alert.cleared_at or run.now)
    if alerted.is_of_a_runner:
        # It ended with its trial, unless the trial went on after it.
        trials_end = max(timeline.by_id[name].ended_at or math.inf for name in alerted.trials)
        if trials_end > (alert.cleared_at or run.now):
            return Outcome.PASSED
        return Outcome.CUT_OFF if at_the_end else Outcome.ENDED
    if alerted.kind in _NOTHING_STARTS:  # A time budget ends these too, with nothing having run.
        trials = [timeline.by_id[name] for name in alerted.trials] or timeline.trials.values()
        if any(trial.attempts and trial.attempt_began > since for trial in trials):
            return Outcome.PASSED
        return Outcome.CUT_OFF if at_the_end else Outcome.ENDED
    # Ctrl-C itself ends a call that hangs in the driver, but then no more results are read.
    went_on = alert.cleared_at is not None and timeline.totals.results_read > alert.results_read
    return Outcome.CUT_OFF if at_the_end and not went_on else Outcome.PASSED


def _is_at_an_early_end(run: Run, moment: float) -> bool:
    return run.timeline.status in _ENDED_EARLY and run.now - moment <= SHUTDOWN_SECONDS


def _was_left_unfinished(run: Run, trial: Trial) -> bool:
    return run.timeline.status in _ENDED_EARLY and trial.status in (Status.PENDING, Status.RUNNING)


def _outcome_of_stall(run: Run, trial: Trial, stall: Stall, ended: float) -> Outcome:
    if stall.recovered:
        return Outcome.PASSED
    failed_of_it = any(c.at == ended and c.failure.is_our_kill for c in trial.crashes)
    if failed_of_it or trial.id in _kills(run, stall.since, ended):
        return Outcome.ENDED_BY_US
    ended_with_run = ended == trial.ended_at and _was_left_unfinished(run, trial)
    return Outcome.CUT_OFF if ended_with_run or _is_at_an_early_end(run, ended) else Outcome.ENDED


def _of_trials(run: Run) -> Iterator[Finding]:
    groups: defaultdict[tuple[str, Outcome], list[tuple[Trial, Stall, float]]] = defaultdict(list)
    for trial in run.timeline.trials.values() if run.timeline.alerts else ():
        for stall in trial.stalls:
            if stall.ended is not None:
                outcome = _outcome_of_stall(run, trial, stall, stall.ended)
                groups[stall.alert.key, outcome].append((trial, stall, stall.ended))
    for (_, outcome), members in groups.items():
        trials = list({trial.id: trial for trial, _, _ in members}.values())
        lengths = [ended - stall.since for _, stall, ended in members]
        alerts = (stall.alert for _, stall, _ in members)
        alerted = max(alerts, key=lambda alert: (alert.severity.rank, alert.at))
        in_all = sum(lengths) + sum(stall.other_seconds for _, stall, _ in members)
        several = sum(stall.times for _, stall, _ in members) > 1
        lost = in_all / run.concurrency
        if outcome is Outcome.CUT_OFF:
            lost = max(lost, min(max(lengths), _alone_at_the_end(run)))
        summary = _summary(trials, max(lengths), several, alerted.stack, outcome)
        if child_waits := alerted.details.get("child_waits"):
            summary += f" A child process waited {child_waits}."
        finding = _finding(alerted, outcome, summary, ids(trials), lost)
        stood: defaultdict[str, float] = defaultdict(float)
        for trial, stall, ended in members:
            stood[trial.id] += ended - stall.since + stall.other_seconds
        phase = Phase(alerted.details.get("phase", Phase.TRAINING))
        yield replace(
            finding,
            lost_resource_seconds=held_by(trials, in_all / len(trials)),
            # How long a run that was cut off would have gone on is not known.
            remedy=None if outcome is Outcome.CUT_OFF else without(phase, dict(stood)),
        )


def _alone_at_the_end(run: Run) -> float:
    """For how long the run went on with nothing left but trials that stood still."""
    others = (
        trial.ended_at or run.now
        for trial in run.timeline.trials.values()
        if not trial.stalls or trial.stalls[-1].recovered
    )
    return run.now - max(others, default=0.0)


def _unannounced(run: Run) -> Iterator[Finding]:
    """Standstills that were no more than notes when the run ended early."""
    if run.timeline.status not in _ENDED_EARLY or Kind.TRIAL_STALLED in run.timeline.start.ignore:
        return
    groups: defaultdict[Stack, list[tuple[Trial, Standstill, float]]] = defaultdict(list)
    for trial in run.timeline.trials.values():
        evidence, ended = trial.last_evidence, trial.ended_at
        if evidence is None or ended is None or not _was_left_unfinished(run, trial):
            continue
        if (trial.stalls and trial.stalls[-1].ended == ended) or evidence.sample.finished:
            continue
        # Whether its workers were advancing is no longer known.
        if evidence.sample.ray_wait or _had_workers(run, trial):
            continue
        expected = trial.expectation(Phase.TRAINING, run.stall_after)
        standstill = standstill_of(run, evidence)
        if standstill and (length := ended - standstill.since) >= standstill.limit(expected):
            stack = evidence.sample.stack if evidence.silent_since is None else ()
            groups[stack].append((trial, standstill, length))
    for number, (stack, members) in enumerate(groups.items()):
        trials, lengths = [trial for trial, _, _ in members], [length for _, _, length in members]
        yield Finding(
            Kind.TRIAL_STALLED,
            Severity.NOTE,
            _summary(trials, max(lengths), len(lengths) > 1, stack, Outcome.CUT_OFF),
            "It was too soon to tell a hang from a long wait.",
            ids(trials),
            sum(lengths) / run.concurrency,
            held_by(trials, sum(lengths) / len(trials)),
            RecordedEvidence({"state": members[0][1].state.value}, stack, recovered=False),
            f"unannounced-{number}",
            stack=stack,
            is_past=True,
        )


def _had_workers(run: Run, trial: Trial) -> bool:
    members = run.timeline.trees.of(trial.number)
    return any(member.process.role not in (Role.TRIAL, *CHILD_ROLES) for member in members)


def _summary(
    trials: list[Trial], longest: float, several: bool, stack: Stack, outcome: Outcome
) -> str:
    where = f" {location_in(stack)}" if stack else ""
    return (
        f"{subject(ids(trials), 'stood', 'stood')} still for {'up to ' * several}"
        f"{duration(longest)}{where}, {_HOW_IT_ENDED[outcome]}."
    )


def _finding(
    alerted: Alerted, outcome: Outcome, summary: str, trials: tuple[str, ...], lost: float
) -> Finding:
    passed = outcome is Outcome.PASSED
    severities = {Outcome.PASSED: Severity.NOTE, Outcome.CUT_OFF: alerted.severity}
    return Finding(
        alerted.kind,
        severities.get(outcome, Severity.WARNING),
        summary,
        _PASSED if passed else alerted.lasting_advice,
        trials,
        lost,
        evidence=RecordedEvidence(alerted.details, alerted.stack or None, recovered=passed),
        continues=alerted.key,
        stack=alerted.stack,
        is_past=True,
    )
