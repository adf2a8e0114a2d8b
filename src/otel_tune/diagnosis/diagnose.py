"""Apply every rule, and rank what they find."""

from dataclasses import replace

from otel_tune.diagnosis.finding import Finding, topic_of
from otel_tune.diagnosis.past import past_standstills
from otel_tune.diagnosis.rules import (
    cluster_unhealthy,
    concurrency_capped,
    cpu_contention,
    driver_backlog,
    nested_starvation,
    paused_pileup,
    resource_leak,
    resources_held,
    running_out,
    scheduler_stuck,
    slow_checkpoint,
    slow_ramp,
    slow_startup,
    straggler,
    trial_failures,
    trial_stalled,
    unschedulable,
)
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Kind
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.guard import report_fault

RULES = {
    Kind.TRIAL_STALLED: trial_stalled.find,
    Kind.NESTED_STARVATION: nested_starvation.find,
    Kind.STRAGGLER: straggler.find,
    Kind.UNSCHEDULABLE: unschedulable.find,
    Kind.RESOURCES_HELD: resources_held.find,
    Kind.CONCURRENCY_CAPPED: concurrency_capped.find,
    Kind.SLOW_RAMP: slow_ramp.find,
    Kind.SLOW_STARTUP: slow_startup.find,
    Kind.DRIVER_BACKLOG: driver_backlog.find,
    Kind.SLOW_CHECKPOINT: slow_checkpoint.find,
    Kind.PAUSED_PILEUP: paused_pileup.find,
    Kind.SCHEDULER_STUCK: scheduler_stuck.find,
    Kind.TRIAL_FAILURES: trial_failures.find,
    Kind.CLUSTER_UNHEALTHY: cluster_unhealthy.find,
    Kind.RESOURCE_LEAK: resource_leak.find,
    Kind.CPU_CONTENTION: cpu_contention.find,
    Kind.RUNNING_OUT: running_out.find,
}


def diagnose(timeline: Timeline) -> list[Finding]:
    run = Run(timeline)
    findings: list[Finding] = []
    for kind, find in RULES.items():
        if kind not in timeline.start.ignore:
            try:
                findings += list(find(run))
            except Exception as fault:
                report_fault(f"looking for {kind}", fault)
                findings += _as_last_announced(timeline, kind)
    findings += list(past_standstills(run, findings))
    findings = [
        replace(finding, lost_seconds=min(max(finding.lost_seconds, 0.0), run.now))
        for finding in findings
    ]
    return sorted(findings, key=lambda f: (-f.severity.rank, -f.lost_seconds, f.key))


def _as_last_announced(timeline: Timeline, kind: Kind) -> list[Finding]:
    """That a rule has failed is no sign that what it found is over."""
    alerted = (alert.last for alert in timeline.alerts.values() if alert.cleared_at is None)
    return [
        Finding(
            kind,
            alert.severity,
            alert.summary,
            alert.advice,
            alert.trials,
            evidence=alert.details,
            topic=topic_of(alert.key),
            since=alert.since,
            stack=alert.stack,
        )
        for alert in alerted
        if alert.kind is kind and not timeline.is_over
    ]
