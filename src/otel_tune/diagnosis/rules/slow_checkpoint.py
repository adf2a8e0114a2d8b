"""Checkpoints take a large share of trial time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.rules.paused_pileup import churn_is_the_cause, pause_saves
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Kind
from otel_tune.timeline.phases import Phase
from otel_tune.util.text import duration, percent, plural, size

# The advice aims at checkpoints that cost a tenth of the training between them.
AIM = 0.1

_SAVE_LESS = "Save less: keep data and caches out of the checkpoint, or save to faster storage."


@dataclass(frozen=True)
class CheckpointEvidence(Evidence):
    phase: Annotated[str, "`save` or `restore`."]
    mean_seconds: Annotated[float, "Of one checkpoint."]
    mean_bytes: Annotated[int, "Likewise. 0 if their size is not known."]


def find(run: Run) -> Iterator[Finding]:
    timeline = run.timeline
    for phase, name in ((Phase.SAVING, "save"), (Phase.RESTORING, "restore")):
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
        )


def _restore_advice(run: Run) -> str:
    return (
        "Load less: keep data and caches out of the checkpoint, or keep it on faster storage."
        + " A scheduler that pauses less often also restores less often."
        * bool(run.timeline.pauses)
    )


def _save_advice(run: Run, mean: float) -> str:
    timeline, plan = run.timeline, run.plan
    saves = timeline.totals.checkpoints[Phase.SAVING]
    if timeline.pauses >= saves / 2:
        return f"{_SAVE_LESS} Each pause needs a save, so fewer pauses help too."
    step = timeline.totals.seconds[Phase.TRAINING] / max(1, run.steps)
    at_present = max(1, plan.checkpoint_frequency, round(run.steps / saves))
    every = max(2 * at_present, round(mean / (AIM * step)) if step else 0)
    # Any rarer, and no trial would save at all.
    longest = max((trial.iterations for trial in timeline.trials.values()), default=0)
    every = min(every, longest) if timeline.trials_done else every
    if every <= at_present or saves <= timeline.trials_done:
        return _SAVE_LESS
    if plan.is_function:
        change = f"Pass a checkpoint to tune.report only every {every} steps"
    elif plan.checkpoint_frequency:
        change = f"Set CheckpointConfig(checkpoint_frequency={every})"
    else:
        change = f"Save only every {every} steps"
    risk = f"; a crash then loses up to {duration(every * step)} of training" * (every * step >= 1)
    return f"{change}{risk}. Or save less, or to faster storage."
