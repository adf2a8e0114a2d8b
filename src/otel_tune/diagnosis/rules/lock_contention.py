"""Trials spend a large share of their time waiting for a lock that they share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.profile import Profile
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.time_sinks import Counts, heaviest, stack_to_show, time_sink, where
from otel_tune.model.events import Kind
from otel_tune.model.profile import STEADY, TRAINING, Purpose, Stage
from otel_tune.simulator.change import Change, Cut
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import percent, plural

# With so much of the later steps spent at a lock, a wait in the first is more of the same.
TURNS_SHARE = 0.25


@dataclass(frozen=True)
class LockEvidence(Evidence):
    share: Annotated[float, "Of the trials' steps."]
    stack: StackField | None = None


def find(run: Run) -> Iterator[Finding]:
    later_steps = Profile.of(run.timeline.profiles.run, stages=STEADY)
    take_turns = later_steps.share(later_steps.spent_on(Purpose.LOCK).total.seconds) >= TURNS_SHARE

    def counts_in(trial: Trial) -> Counts:
        """The first trials rightly wait while one of them downloads the data for all."""
        is_first_wave = trial.number < run.concurrency
        return _in_later_steps if is_first_wave and not take_turns else _at_any_time

    sink = time_sink(run, _at_any_time, counts_in=counts_in) if run.concurrency > 1 else None
    if sink is None or (severity := run.grade(sink.seconds / run.concurrency)) is None:
        return
    spot = heaviest(sink.profile)
    yield Finding(
        Kind.LOCK_CONTENTION,
        severity,
        f"Waiting for a lock took {percent(sink.share)} of the trials' steps"
        f"{where(sink.profile, spot)}. Up to {plural(run.concurrency, 'trial')} run at once, and "
        "only one can hold it.",
        "Hold the lock only while something is downloaded or written, and read outside it. Or "
        "prepare the data once in the driver, or give each trial a file of its own.",
        sink.trials,
        sink.seconds / run.concurrency,
        run.resources_for(sink.seconds),
        LockEvidence(sink.share, stack_to_show(spot) or None),
        stack=stack_to_show(spot),
        remedy=Change(cuts=(Cut((Phase.SETUP, Phase.TRAINING), sink.seconds, sink.trials),)),
    )


def _at_any_time(stage: Stage, purpose: Purpose) -> bool:
    return purpose is Purpose.LOCK and stage in (Stage.SETUP, *TRAINING)


def _in_later_steps(stage: Stage, purpose: Purpose) -> bool:
    return purpose is Purpose.LOCK and stage in STEADY
