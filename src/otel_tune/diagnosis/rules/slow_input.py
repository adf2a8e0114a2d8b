"""The training thread waits for, or itself runs, the loading of data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding, locate
from otel_tune.diagnosis.profile import Hotspot, Profile, uses_accelerator
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.time_sinks import (
    Counts,
    TimeSink,
    heaviest,
    stack_to_show,
    time_sink,
    where,
)
from otel_tune.model.events import Kind, Severity
from otel_tune.model.profile import STEADY, TRAINING, Purpose, Scope, Stage
from otel_tune.simulator.change import without
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import percent

# A small model on a CPU rightly spends a good part of its steps on data.
NOTE_SHARE = 0.3
WARNING_SHARE = 0.5

_ONCE = "Do what is the same in every epoch once, before training"
_MORE_WORKERS = "ask for a CPU for each, which runs fewer trials at once"


@dataclass(frozen=True)
class InputEvidence(Evidence):
    share: Annotated[float, "Of the trials' steps, or of their ranks' time."]
    blocked_share: Annotated[float, "Of that, the part in which the thread only waited."]
    stack: StackField | None = None


def find(run: Run) -> Iterator[Finding]:
    def counts_in(trial: Trial) -> Counts:
        """Loading that the later steps do without is a cache being filled."""
        steady = Profile.of(run.timeline.profiles.by_trial[trial.number], stages=STEADY)
        loading = steady.spent_on(Purpose.LOADER).total.seconds
        is_over = steady.places and steady.share(loading) < NOTE_SHARE
        return _is_later_input if is_over else _is_input

    for scope in (Scope.RANKS, Scope.TRIAL):
        sink = time_sink(run, _is_input, scope, counts_in)
        if sink and sink.share >= NOTE_SHARE:
            yield _finding(run, sink, scope)
            return


def _is_input(stage: Stage, purpose: Purpose) -> bool:
    """Reading files before the first report is start-up."""
    if purpose is Purpose.READING:
        return stage in STEADY
    return purpose is Purpose.LOADER and stage in (*TRAINING, Stage.ANY)


def _is_later_input(stage: Stage, purpose: Purpose) -> bool:
    return stage is not Stage.FIRST_STEP and _is_input(stage, purpose)


def _finding(run: Run, sink: TimeSink, scope: Scope) -> Finding:
    profile, spot = sink.profile, heaviest(sink.profile)
    blocked = profile.share(profile.total.blocked)
    whose = "the ranks' time" if scope is Scope.RANKS else "the trials' steps"
    children = Profile.of(run.timeline.profiles.run, Scope.CHILDREN).spent_on(Purpose.LOADER)
    in_workers = heaviest(children) if blocked > 0.5 else None
    summary = (
        f"{'Waiting for' if blocked > 0.5 else 'Loading'} data took {percent(sink.share)} of "
        f"{whose}{where(profile, spot)}."
    )
    if in_workers:
        summary += (
            f" The loader's workers spend {percent(children.share(in_workers.spent.seconds))} of "
            f"their busy time in {locate(in_workers.frame)}."
        )
    if uses_accelerator(run.timeline):
        summary += " The accelerator may work through part of that, so the cost may be less."
    lost, stack = sink.seconds / run.concurrency, stack_to_show(in_workers or spot)
    is_warning = sink.share >= WARNING_SHARE and run.grade(lost) is Severity.WARNING
    return Finding(
        Kind.SLOW_INPUT,
        Severity.WARNING if is_warning else Severity.NOTE,
        summary,
        _advice(profile, spot),
        sink.trials,
        lost,
        run.resources_for(sink.seconds),
        InputEvidence(sink.share, blocked, stack or None),
        stack=stack,
        remedy=without(Phase.TRAINING, sink.seconds, *sink.trials),
    )


def _advice(profile: Profile, spot: Hotspot | None) -> str:
    files = [frame.file.replace("\\", "/") for frame in spot.stack] if spot else []

    def passes_through(part: str) -> bool:
        return any(part in file for file in files)

    if profile.share(profile.spent_on(Purpose.READING).total.seconds) > 0.5:
        return (
            "If each step reads the same files, read them once before the loop, and keep them in "
            "memory. If not, read ahead in a thread, or use a format that is quicker to parse."
        )
    if passes_through("/ray/data/"):
        return (
            "Call materialize() on the dataset if it fits the object store, so that each epoch "
            "does not redo its transforms. Or raise prefetch_batches, and leave Ray Data some CPUs."
        )
    if passes_through("/tensorflow/"):
        return "Add cache() and prefetch() to the dataset, and num_parallel_calls to its map()."
    if not passes_through("/torch/utils/data/"):
        return f"{_ONCE}. Or load ahead in other processes, and {_MORE_WORKERS}."
    if passes_through("/multiprocessing/") or passes_through("/queue.py"):
        return (
            f"Raise the DataLoader's num_workers, and {_MORE_WORKERS}. Or {_ONCE.lower()}. "
            "persistent_workers=True saves starting them in each epoch."
        )
    return (
        f"The DataLoader runs in the training thread. {_ONCE}, and take batches as slices of a "
        f"tensor. Or set num_workers, and {_MORE_WORKERS}."
    )
