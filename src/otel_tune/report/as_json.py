"""The report as JSON. Scripts depend on its keys: add freely, never rename."""

from collections.abc import Sequence
from typing import Any

from otel_tune.diagnosis.finding import Finding
from otel_tune.report.omissions import omissions
from otel_tune.report.overview import verdict
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial

SCHEMA = 1


def report_data(timeline: Timeline, findings: Sequence[Finding]) -> dict[str, Any]:
    driver = timeline.driver
    return {
        "schema": SCHEMA,
        "experiment": {
            "name": timeline.plan.name,
            "run_id": timeline.start.run_id,
            "status": timeline.status.value,
            "seconds": timeline.now,
            "suspended_seconds": round(timeline.suspended_seconds, 3),
            "started_unix": timeline.start.started_unix,
            "previous_run_id": timeline.previous_run_id,
            "metric": timeline.plan.metric,
            "error": timeline.failure.message if timeline.failure else None,
            "verdict": verdict(timeline, findings),
            "thinned": list(omissions(timeline)),
        },
        "trials": [_trial(trial, timeline.now) for trial in timeline.trials.values()],
        "driver": {
            "idle_seconds": round(driver.waited, 6),
            "culprits": [
                {
                    "name": c.name,
                    "work": c.work.value,
                    "calls": c.calls,
                    "seconds": round(c.seconds, 6),
                }
                for c in driver.ranked()
            ],
        },
        "findings": [_finding(finding) for finding in findings],
    }


def _trial(trial: Trial, now: float) -> dict[str, object]:
    return {
        "id": trial.id,
        "status": trial.status.value,
        "iterations": trial.iterations,
        "config": trial.config,
        "seconds": {phase.value: round(spent, 6) for phase, spent in trial.seconds(now).items()},
        "objective": trial.objective,
        "attempts": trial.attempts,
        "failures": trial.failures,
        "errors": [
            {"type": crash.failure.type, "message": crash.failure.message, "times": crash.times}
            for crash in trial.crashes
        ],
    }


def _finding(finding: Finding) -> dict[str, object]:
    lost_resources = finding.lost_resource_seconds.items()
    return {
        "kind": finding.kind.value,
        "severity": finding.severity.value,
        "trials": list(finding.trials),
        "summary": finding.summary,
        "lost_seconds": round(finding.lost_seconds, 3),
        "lost_resource_seconds": {name: round(lost, 3) for name, lost in lost_resources if lost},
        "evidence": dict(finding.evidence),
        "advice": finding.advice,
    }
