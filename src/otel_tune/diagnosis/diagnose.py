"""Apply every rule, and rank what they find."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from otel_tune.diagnosis.evidence import Evidence, RecordedEvidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.past import past_standstills
from otel_tune.diagnosis.pricing import Prices
from otel_tune.diagnosis.rules import (
    cluster_unhealthy,
    concurrency_capped,
    cpu_contention,
    driver_backlog,
    lock_contention,
    nested_starvation,
    over_reserved,
    paused_pileup,
    progress_lost,
    resource_leak,
    resources_held,
    running_out,
    scheduler_ineffective,
    scheduler_stuck,
    search_ended_early,
    slow_checkpoint,
    slow_input,
    slow_ramp,
    slow_startup,
    straggler,
    trial_diverged,
    trial_failures,
    trial_slowing,
    trial_stalled,
    unschedulable,
)
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Kind
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.guard import report_fault


class Rule(NamedTuple):
    find: Callable[[Run], Iterable[Finding]]
    evidence: type[Evidence]


RULES = {
    Kind.TRIAL_STALLED: Rule(trial_stalled.find, trial_stalled.StallEvidence),
    Kind.NESTED_STARVATION: Rule(nested_starvation.find, nested_starvation.StarvationEvidence),
    Kind.STRAGGLER: Rule(straggler.find, straggler.StragglerEvidence),
    Kind.UNSCHEDULABLE: Rule(unschedulable.find, unschedulable.UnschedulableEvidence),
    Kind.RESOURCES_HELD: Rule(resources_held.find, resources_held.HeldEvidence),
    Kind.CONCURRENCY_CAPPED: Rule(concurrency_capped.find, concurrency_capped.CapEvidence),
    Kind.SLOW_RAMP: Rule(slow_ramp.find, slow_ramp.RampEvidence),
    Kind.SLOW_STARTUP: Rule(slow_startup.find, slow_startup.StartupEvidence),
    Kind.DRIVER_BACKLOG: Rule(driver_backlog.find, driver_backlog.BacklogEvidence),
    Kind.SLOW_CHECKPOINT: Rule(slow_checkpoint.find, slow_checkpoint.CheckpointEvidence),
    Kind.PAUSED_PILEUP: Rule(paused_pileup.find, paused_pileup.PileupEvidence),
    Kind.SCHEDULER_STUCK: Rule(scheduler_stuck.find, scheduler_stuck.StuckSchedulerEvidence),
    Kind.TRIAL_FAILURES: Rule(trial_failures.find, trial_failures.FailureEvidence),
    Kind.CLUSTER_UNHEALTHY: Rule(cluster_unhealthy.find, cluster_unhealthy.ClusterEvidence),
    Kind.RESOURCE_LEAK: Rule(resource_leak.find, resource_leak.LeakEvidence),
    Kind.CPU_CONTENTION: Rule(cpu_contention.find, cpu_contention.ContentionEvidence),
    Kind.RUNNING_OUT: Rule(running_out.find, running_out.ShortageEvidence),
    Kind.SLOW_INPUT: Rule(slow_input.find, slow_input.InputEvidence),
    Kind.OVER_RESERVED: Rule(over_reserved.find, over_reserved.ReservationEvidence),
    Kind.TRIAL_SLOWING: Rule(trial_slowing.find, trial_slowing.SlowingEvidence),
    Kind.LOCK_CONTENTION: Rule(lock_contention.find, lock_contention.LockEvidence),
    Kind.TRIAL_DIVERGED: Rule(trial_diverged.find, trial_diverged.DivergenceEvidence),
    Kind.PROGRESS_LOST: Rule(progress_lost.find, progress_lost.ProgressEvidence),
    Kind.SCHEDULER_INEFFECTIVE: Rule(
        scheduler_ineffective.find, scheduler_ineffective.SchedulerEvidence
    ),
    Kind.SEARCH_ENDED_EARLY: Rule(search_ended_early.find, search_ended_early.EarlyEndEvidence),
}


def diagnose(timeline: Timeline, prices: Prices | None = None) -> list[Finding]:
    run = Run(timeline)
    findings: list[Finding] = []
    for kind, rule in RULES.items():
        if kind not in timeline.start.ignore:
            try:
                findings += list(rule.find(run))
            except Exception as fault:
                report_fault(f"looking for {kind}", fault)
                findings += _as_last_announced(timeline, kind)
    findings += list(past_standstills(run, findings))
    findings = [
        replace(finding, lost_seconds=min(max(finding.lost_seconds, 0.0), run.now))
        for finding in (prices or Prices()).put_on(timeline, findings)
    ]
    return sorted(findings, key=lambda f: (-f.severity.rank, -f.lost_seconds, f.key))


def _as_last_announced(timeline: Timeline, kind: Kind) -> list[Finding]:
    """Stand in for a rule that raised, so that its open alerts are not cleared."""
    alerted = (alert.last for alert in timeline.alerts.values() if alert.cleared_at is None)
    return [
        Finding(
            kind,
            alert.severity,
            alert.summary,
            alert.advice,
            alert.trials,
            evidence=RecordedEvidence(alert.details),
            continues=alert.key,
            since=alert.since,
            stack=alert.stack,
        )
        for alert in alerted
        if alert.kind is kind and not timeline.is_over
    ]
