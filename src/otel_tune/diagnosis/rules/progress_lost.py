"""After a pause, a retry or a restore, trials do again what they had done."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run, ids, subject
from otel_tune.model.events import Kind, Status
from otel_tune.model.summary import Lapse, Redone, Setback
from otel_tune.simulator.change import without
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration, percent, plural, some

_SETBACKS = {Setback.PAUSE: "a pause", Setback.RETRY: "a retry", Setback.RESTORE: "the restore"}
_WHY = {
    Lapse.NONE_WRITTEN: "There was no checkpoint, so {they} began again from the start.",
    Lapse.TOO_FEW: "The latest checkpoint was {behind} behind, on average.",
    Lapse.NEVER_LOADED: "There was a checkpoint, but {they} began again without loading it.",
}
_LOAD = (
    "At the start of the function, load tune.get_checkpoint() if it is not None, and go on from "
    "its epoch."
)


@dataclass(frozen=True)
class ProgressEvidence(Evidence):
    cause: Annotated[Lapse, "What was wrong with the checkpoints."]
    after: Annotated[list[str], "Some of `pause`, `retry` and `restore`."]
    times: Annotated[int, "How often a trial went back."]
    steps: Annotated[int, "Taken again, in all."]


def find(run: Run) -> Iterator[Finding]:
    by_lapse: defaultdict[Lapse, list[tuple[Trial, Redone]]] = defaultdict(list)
    for trial in run.timeline.trials.values():
        for redone in trial.redoing.redone if trial.redoing else ():
            if redone.steps and not (redone.setback is Setback.RETRY and _gets_nowhere(trial)):
                by_lapse[redone.lapse].append((trial, redone))
    for lapse, rows in by_lapse.items():
        by_trial: defaultdict[str, float] = defaultdict(float)
        for trial, redone in rows:
            by_trial[trial.id] += redone.seconds
        seconds = sum(by_trial.values())
        if (severity := run.grade(seconds / run.concurrency)) is None:
            continue
        names = ids(dict.fromkeys(trial for trial, _ in rows))
        steps, times = sum(r.steps for _, r in rows), sum(r.times for _, r in rows)
        setbacks = [each for each in Setback if any(r.setback is each for _, r in rows)]
        why = _WHY[lapse].format(
            they="it" if len(names) == 1 else "they",
            behind=plural(round(steps / times) or 1, "step"),
        )
        yield Finding(
            Kind.PROGRESS_LOST,
            severity,
            f"{subject(names, 'took', 'took')} {plural(steps, 'step')} again after "
            f"{some([_SETBACKS[each] for each in setbacks]).replace(' and ', ' or ')}: "
            f"{duration(seconds)}, or {percent(seconds / run.held)} of the trials' time. {why}",
            _advice(run, lapse, setbacks),
            names,
            seconds / run.concurrency,
            run.resources_for(seconds),
            ProgressEvidence(lapse, [each.value for each in setbacks], times, steps),
            lapse.value,
            remedy=without(Phase.TRAINING, dict(by_trial)),
        )


def _gets_nowhere(trial: Trial) -> bool:
    """A checkpoint would only bring its next failure sooner. That is `trial_failures`."""
    if trial.status is Status.ERROR:
        return True
    got_past = trial.redoing is not None and trial.redoing.position >= trial.redoing.reach
    has_failed_again = trial.failures > 1 and trial.iterations <= trial.crashes[-1].iteration
    return has_failed_again and not (got_past and trial.status is Status.TERMINATED)


def _advice(run: Run, lapse: Lapse, setbacks: list[Setback]) -> str:
    plan = run.plan
    if lapse is Lapse.TOO_FEW and setbacks == [Setback.RESTORE]:
        return (
            "Tune restores the checkpoints that its last snapshot knew of. Save more often, or "
            "take snapshots more often with a lower TUNE_GLOBAL_CHECKPOINT_S."
        )
    if not plan.is_function:
        if lapse is Lapse.NEVER_LOADED:
            return "Make load_checkpoint() bring back all that save_checkpoint() wrote."
        if lapse is Lapse.TOO_FEW and plan.checkpoint_frequency > 1:
            return f"Lower CheckpointConfig(checkpoint_frequency={plan.checkpoint_frequency})."
    if lapse is Lapse.NEVER_LOADED:
        return _LOAD
    if not plan.is_function:
        return (
            "Write save_checkpoint() and load_checkpoint(), and set "
            "CheckpointConfig(checkpoint_frequency=...)."
        )
    when = "more often" if lapse is Lapse.TOO_FEW else "regularly"
    if Setback.PAUSE in setbacks:
        interval = plan.perturbation_interval
        when = f"at every result at which {plan.scheduler} may pause a trial"
        when += f" (perturbation_interval={interval:g})" if interval else ""
    return f"Pass a checkpoint to tune.report {when}." + f" {_LOAD}" * (lapse is Lapse.NONE_WRITTEN)
