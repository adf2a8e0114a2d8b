"""Checkpoints take a large share of trial time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.rules.paused_pileup import churn_is_the_cause, pause_saves
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.time_sinks import TimeSink, heaviest, stack_to_show, time_sink, where
from otel_tune.model.events import Kind
from otel_tune.model.profile import STEADY, TRAINING, Purpose
from otel_tune.simulator.change import without
from otel_tune.timeline.phases import Phase
from otel_tune.util.text import duration, percent, plural, size

# The advice aims at checkpoints that cost a tenth of the training between them.
AIM = 0.1
# As a share of the steps.
FREQUENT = 0.25

_COMPRESSORS = ("gzip.py", "bz2.py", "lzma.py")
_SAVE_LESS = "Save less: keep data and caches out of the checkpoint, or save to faster storage."


@dataclass(frozen=True)
class CheckpointEvidence(Evidence):
    phase: Annotated[str, "`save` or `restore`."]
    mean_seconds: Annotated[float, "Of one checkpoint, or of one step if none is reported."]
    mean_bytes: Annotated[int, "Likewise. 0 if their size is not known."]
    writing_seconds: Annotated[
        float | None, "The part that the trials' own code took within their steps, in all."
    ] = None
    stack: StackField | None = None


def find(run: Run) -> Iterator[Finding]:
    timeline, phases = run.timeline, {Phase.SAVING: "save", Phase.RESTORING: "restore"}
    writing = _own_writing(run)
    if writing and writing.seconds > timeline.totals.seconds[Phase.SAVING] / 2:
        yield from _written_in_steps(run, writing)
        del phases[Phase.SAVING]
    for phase, name in phases.items():
        # Closed ones only: a save that never ends is a stall.
        seconds, count = timeline.totals.seconds[phase], timeline.totals.checkpoints[phase]
        if churn_is_the_cause(run):
            is_save = phase is Phase.SAVING
            seconds -= pause_saves(run) if is_save else timeline.totals.resume_seconds[phase]
        # A restored run reads each checkpoint once at its start, which fades as it goes on.
        too_early = run.is_live and count < (3 if phase is Phase.SAVING else 2 * run.concurrency)
        if too_early or (severity := run.grade(seconds / run.concurrency)) is None:
            continue
        mean = timeline.totals.seconds[phase] / count
        weight = timeline.totals.checkpoint_bytes[phase] / count
        yield Finding(
            Kind.SLOW_CHECKPOINT,
            severity,
            f"{plural(count, f'checkpoint {name}')} took {percent(seconds / run.held)} of the "
            f"trials' time: {duration(mean)}{' each' * (count > 1)}"
            f"{f', for {size(weight)}' if weight >= 1 else ''}.",
            _save_advice(run, mean) if phase is Phase.SAVING else _restore_advice(run),
            run.most_affected(phase),
            seconds / run.concurrency,
            run.resources_for(seconds),
            CheckpointEvidence(name, mean, round(weight)),
            name,
            remedy=without(phase, seconds),
        )


def _own_writing(run: Run) -> TimeSink | None:
    saves = run.timeline.totals.checkpoints[Phase.SAVING]
    # What a pickle or an archive is for can't be seen, unless steps often end with a checkpoint.
    are_frequent = run.plan.is_function and saves >= max(1, run.steps * FREQUENT)
    purposes = (Purpose.MODEL_SAVING, *[Purpose.WRITING] * are_frequent)
    # With none reported, a model that is saved in the only step is the trial's product.
    stages = TRAINING if saves else STEADY
    return time_sink(run, lambda stage, purpose: stage in stages and purpose in purposes)


def _written_in_steps(run: Run, writing: TimeSink) -> Iterator[Finding]:
    totals = run.timeline.totals
    count = totals.checkpoints[Phase.SAVING]
    seconds = writing.seconds + totals.seconds[Phase.SAVING]
    too_early = run.is_live and (count or run.steps) < 3
    if too_early or (severity := run.grade(seconds / run.concurrency)) is None:
        return
    spot, mean = heaviest(writing.profile), seconds / max(1, count or run.steps)
    weight = totals.checkpoint_bytes[Phase.SAVING] / count if count else 0.0
    summary = (
        f"{'Writing checkpoints' if count else 'Saving models or tensors'} took "
        f"{percent(writing.share)} of the trials' steps{where(writing.profile, spot)}."
    )
    if count:
        summary += (
            f" With Tune's copy to storage, a save takes {duration(mean)}"
            f"{f', for {size(weight)}' if weight >= 1 else ''}."
        )
    advice = _save_advice(run, mean, writing.seconds) if count else f"Save less often. {_SAVE_LESS}"
    if spot and any(frame.file.endswith(_COMPRESSORS) for frame in spot.stack):
        advice = f"The time goes to compressing: use a lower level, or none. {advice}"
    yield Finding(
        Kind.SLOW_CHECKPOINT,
        severity,
        summary,
        advice,
        writing.trials,
        seconds / run.concurrency,
        run.resources_for(seconds),
        CheckpointEvidence(
            "save", mean, round(weight), writing.seconds, stack_to_show(spot) or None
        ),
        "save",
        stack=stack_to_show(spot),
        remedy=without(Phase.TRAINING, writing.seconds, *writing.trials).plus(
            without(Phase.SAVING, totals.seconds[Phase.SAVING])
        ),
    )


def _restore_advice(run: Run) -> str:
    return (
        "Load less: keep data and caches out of the checkpoint, or keep it on faster storage."
        + " A scheduler that pauses less often also restores less often."
        * bool(run.timeline.pauses)
    )


def _save_advice(run: Run, mean: float, writing_seconds: float = 0.0) -> str:
    timeline, plan = run.timeline, run.plan
    saves = timeline.totals.checkpoints[Phase.SAVING]
    if timeline.pauses >= saves / 2:
        return f"{_SAVE_LESS} Each pause needs a save, so fewer pauses help too."
    step = max(0.0, timeline.totals.seconds[Phase.TRAINING] - writing_seconds) / max(1, run.steps)
    at_present = max(1, plan.checkpoint_frequency, round(run.steps / saves))
    every = max(2 * at_present, round(mean / (AIM * step)) if step else 0)
    # Any rarer, and no trial would save at all.
    longest = max((trial.iterations for trial in timeline.trials.values()), default=0)
    every = min(every, longest) if timeline.trials_done else every
    if every <= at_present or saves <= timeline.trials_done:
        return _SAVE_LESS
    if plan.is_function:
        verb = (
            "Write a checkpoint, and pass it to tune.report,"
            if writing_seconds
            else "Pass a checkpoint to tune.report"
        )
        change = f"{verb} only every {every} steps"
    elif plan.checkpoint_frequency:
        change = f"Set CheckpointConfig(checkpoint_frequency={every})"
    else:
        change = f"Save only every {every} steps"
    risk = f"; a crash then loses up to {duration(every * step)} of training" * (every * step >= 1)
    return f"{change}{risk}. Or save less, or to faster storage."
