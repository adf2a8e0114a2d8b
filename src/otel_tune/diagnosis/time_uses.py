"""What a trial's time of holding resources went on, with its standstills set apart."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_tune.diagnosis.finding import Finding
from otel_tune.model import placement
from otel_tune.model.evidence import Stack
from otel_tune.timeline.phases import HOLDING, Phase
from otel_tune.timeline.timeline import TRIAL_STANDSTILLS, Timeline
from otel_tune.timeline.trial import Trial

STALLED = "stalled"


class Standstill(NamedTuple):
    start: float
    end: float
    phase: Phase
    stack: Stack
    outcome: str
    key: str
    """The key of the finding that reported it."""
    other_seconds: float = 0.0
    """The total length of the shorter standstills merged into this one."""


def standstills(trial: Trial, now: float, findings: Sequence[Finding]) -> Iterator[Standstill]:
    """In order and without overlap, though an alert dates a group of trials by its first."""
    cursor = 0.0
    for stall in trial.stalls:
        alerted, start = stall.alert, max(stall.since, cursor)
        phase = Phase(alerted.details.get("phase", Phase.TRAINING))
        cursor = max(start, now if stall.ended is None else stall.ended)
        outcome = "then went on" if stall.recovered else "until stopped or killed"
        outcome = "" if stall.ended is None else outcome
        yield Standstill(
            start, cursor, phase, alerted.stack, outcome, alerted.key, stall.other_seconds
        )
    if trial.calls and not (trial.stalls and trial.stalls[-1].ended is None):
        # A note, or a finding too new to have been announced.
        for f in findings:
            if f.kind in TRIAL_STANDSTILLS and f.since is not None and trial.id in f.trials:
                since = max(f.since, trial.since, cursor)
                yield Standstill(since, now, trial.current(now)[0], f.stack, "", f.key)
                break


def uses(trial: Trial, now: float, findings: Sequence[Finding]) -> dict[str, float]:
    """A trial's seconds of holding resources, with standstills taken out of their phases."""
    spent, stalled = trial.seconds(now), 0.0
    for still in standstills(trial, now, findings):
        stood = max(0.0, min(still.end - still.start + still.other_seconds, spent[still.phase]))
        spent[still.phase] -= stood
        stalled += stood
    return {phase: spent[phase] for phase in HOLDING} | {STALLED: stalled}


def main_resource(timeline: Timeline) -> str | None:
    """The most expensive resource that trials ask for and the cluster has."""
    capacity = timeline.idle.capacity_seconds
    asked = placement.total(timeline.next_request().bundles)
    candidates = [*(name for name in ("GPU", "TPU", "CPU") if name in asked), *asked, "CPU"]
    return next((name for name in candidates if capacity.get(name)), None)
