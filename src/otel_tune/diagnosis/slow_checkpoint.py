"""Checkpoints take a large share of trial time."""

from collections.abc import Iterator

from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.paused_pileup import churn_is_the_cause, pause_saves
from otel_tune.diagnosis.run import Run
from otel_tune.events import Kind
from otel_tune.text import duration, plural, size
from otel_tune.timeline.phases import Phase

# The advice aims at checkpoints that cost a tenth of the training between them.
AIM = 0.1


def find(run: Run) -> Iterator[Finding]:
    timeline = run.timeline
    for phase, name in ((Phase.SAVING, "save"), (Phase.RESTORING, "restore")):
        # Closed ones only: a save that never ends is a stall.
        seconds, count = timeline.totals.seconds[phase], timeline.totals.checkpoints[phase]
        if churn_is_the_cause(run):
            is_save = phase is Phase.SAVING
            seconds -= pause_saves(run) if is_save else timeline.totals.resume_seconds[phase]
        # A restored run reads each checkpoint once at its start, which fades as it goes on.
        too_early = run.is_live and count < (3 if phase is Phase.SAVING else 2 * run.lanes)
        if too_early or (severity := run.grade(seconds / run.lanes)) is None:
            continue
        mean = timeline.totals.seconds[phase] / count
        weight = timeline.totals.checkpoint_bytes[phase] / count
        yield Finding(
            Kind.SLOW_CHECKPOINT,
            severity,
            f"{plural(count, f'checkpoint {name}')} took {seconds / run.held:.0%} of the trials' "
            f"time: {duration(mean)} each{f', for {size(weight)}' if weight else ''}.",
            _save_advice(run, mean) if phase is Phase.SAVING else _RESTORE_ADVICE,
            run.most_affected(phase),
            seconds / run.lanes,
            run.resources_for(seconds),
            {"phase": name, "mean_seconds": mean, "mean_bytes": round(weight)},
            name,
        )


_RESTORE_ADVICE = (
    "Load less: keep data and caches out of the checkpoint, and put storage_path on faster "
    "storage. A scheduler that pauses less often also restores less often."
)


def _save_advice(run: Run, mean: float) -> str:
    history = run.timeline.history
    steps = history.by_phase[Phase.TRAINING].count + history.first_steps.count
    step = run.timeline.totals.seconds[Phase.TRAINING] / max(1, steps)
    every = max(2, 2 * run.plan.checkpoint_frequency, round(mean / (AIM * step)) if step else 0)
    if run.plan.is_function:
        change = f"Pass a checkpoint to tune.report only every {every} steps"
    elif run.plan.checkpoint_frequency:
        change = f"Set CheckpointConfig(checkpoint_frequency={every})"
    else:
        change = f"Save only every {every} steps"
    return (
        f"{change}; a crash then loses up to {duration(every * step)} of training. Or save less, "
        "or to faster storage."
    )
