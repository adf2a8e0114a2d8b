"""Pausing and resuming dominates, or many paused trials hold large checkpoints."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Kind, Severity
from otel_tune.simulator.change import Change, Cut
from otel_tune.timeline.phases import Phase
from otel_tune.util.text import duration, percent, plural, size

FEW_PAUSES = 4
# Less than this strains no disk.
PILE_BYTES = 500_000_000
# A save or restore that takes this long, and is most of a pause's cost, is `slow_checkpoint`.
SLOW_TRANSFER = 1.0
MOSTLY = 0.6


@dataclass(frozen=True)
class PileupEvidence(Evidence):
    paused_bytes: Annotated[int, "The checkpoints of paused trials, at their peak."]
    paused_trials: Annotated[int, "How many were paused then."]
    scheduler: Annotated[str, "The scheduler's class."]
    pauses: Annotated[int | None, "How many there were, if their cost is the finding."] = None


def find(run: Run) -> Iterator[Finding]:
    timeline, scheduler = run.timeline, run.plan.scheduler
    paused_bytes, paused = timeline.peak_paused
    is_pile = paused >= FEW_PAUSES and paused_bytes >= PILE_BYTES
    pile = f"Up to {plural(paused, 'paused trial')} held {size(paused_bytes)} of checkpoints."
    cost = sum(_costs(run).values())
    # Trials that pause seldom fill every slot, so divide by the mean concurrency, not the peak.
    lost = cost / max(1.0, run.held / run.now) if cost else 0.0
    severity = run.grade(lost) if churn_is_the_cause(run) else None
    if severity:
        yield Finding(
            Kind.PAUSED_PILEUP,
            severity,
            f"{scheduler} paused trials {timeline.pauses:,} times, and pausing and resuming took "
            f"{percent(cost / run.held)} of their time: {duration(cost / timeline.pauses)} each."
            + f" {pile}"
            * is_pile,
            _churn_advice(run),
            tuple(trial.id for trial in timeline.trials.values() if trial.pauses),
            lost,
            run.resources_for(cost),
            PileupEvidence(paused_bytes, paused, scheduler, timeline.pauses),
            remedy=Change(
                drops_pauses=True,
                cuts=tuple(Cut((p,), _costs(run)[p]) for p in (Phase.SAVING, Phase.RESTORING)),
            ),
        )
    elif is_pile:
        yield Finding(
            Kind.PAUSED_PILEUP,
            Severity.NOTE,
            f"{scheduler} keeps many trials paused at once. {pile}",
            "Make sure that storage_path has room for that. ASHAScheduler stops trials without "
            "pausing them, though it decides on less evidence.",
            evidence=PileupEvidence(paused_bytes, paused, scheduler),
        )


def pause_saves(run: Run) -> float:
    """Seconds spent on the saves that pauses asked for."""
    saves = run.timeline.history.by_phase[Phase.SAVING]
    return min(run.timeline.pauses, saves.count) * saves.mean


def churn_is_the_cause(run: Run) -> bool:
    """If so, what resuming costs is not also slow start-up or a slow checkpoint."""
    pauses = run.timeline.pauses
    if pauses < FEW_PAUSES:
        return False
    costs = _costs(run)
    transfer = max(costs[Phase.SAVING], costs[Phase.RESTORING])
    return transfer < MOSTLY * sum(costs.values()) or transfer / pauses < SLOW_TRANSFER


def _costs(run: Run) -> dict[Phase, float]:
    resuming = (Phase.STARTING, Phase.SETUP, Phase.RESTORING)
    spent = run.timeline.totals.resume_seconds
    return {Phase.SAVING: pause_saves(run)} | {phase: spent[phase] for phase in resuming}


def _churn_advice(run: Run) -> str:
    if interval := run.plan.perturbation_interval:
        advice = (
            f"Raise perturbation_interval from {interval:g} to {4 * interval:g} or more, which "
            "gives the population fewer chances to adapt."
        )
    else:
        advice = "Pause less often, or use ASHAScheduler, which never pauses but decides on less."
    # Reuse spares neither the save nor the restore.
    costs = _costs(run)
    starting = costs[Phase.STARTING] + costs[Phase.SETUP]
    if run.may_turn_on_reuse and starting >= (1 - MOSTLY) * sum(costs.values()):
        needs = "" if run.plan.is_function else ", with a reset_config() that returns True,"
        advice += f" TuneConfig(reuse_actors=True){needs} saves starting a process each time."
    return advice
