"""The report as JSON. Scripts depend on its keys: add freely, never rename.

docs/json.md is generated from these types, so each field is annotated with its meaning.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from otel_tune.diagnosis.finding import Finding
from otel_tune.model.events import Config, Kind, RunStatus, Severity, Status, Work
from otel_tune.report.omissions import omissions
from otel_tune.report.overview import verdict
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial

SCHEMA = 1


class ExperimentJson(Struct):
    name: Annotated[str, "The experiment's name."]
    run_id: Annotated[str, "Tells runs of one name apart."]
    status: Annotated[RunStatus, "It is `finished` even if trials failed."]
    seconds: Annotated[float, "The run's length, without any suspension."]
    suspended_seconds: Annotated[float, "How long the driver was stopped, as by Ctrl-Z."]
    started_unix: Annotated[float, "When it began."]
    previous_run_id: Annotated[str | None, "The run that a restored one continues."]
    metric: Annotated[str | None, "The name of the objective."]
    error: Annotated[str | None, "The message of the error that ended the run."]
    verdict: Annotated[str, "The answer, in one sentence."]
    thinned: Annotated[list[str], "Sentences on what detail the recording lacks."]


class ErrorJson(Struct):
    type: Annotated[str, "The exception's class."]
    message: Annotated[str, "Its text."]
    times: Annotated[int, "How many like errors it stands for."]


class TrialJson(Struct):
    id: Annotated[str, "Tune's id."]
    status: Annotated[Status, "Tune's status."]
    iterations: Annotated[int, "The latest `training_iteration`."]
    config: Annotated[Config, "Flattened with `/`, and with secrets removed."]
    seconds: Annotated[dict[Phase, float], "They cover its life without gap or overlap."]
    objective: Annotated[float | None, "The objective's latest value."]
    attempts: Annotated[int, "Stays on an actor: one more after each pause or retry."]
    failures: Annotated[int, "How often it has failed."]
    errors: list[ErrorJson]


class CulpritJson(Struct):
    name: Annotated[str, "`Class.method`, or `experiment_snapshot`."]
    work: Annotated[Work, "The sort of work."]
    calls: Annotated[int, "How often it was called."]
    seconds: Annotated[float, "Not counting timed calls made inside it."]


class DriverJson(Struct):
    idle_seconds: Annotated[float, "The time in which the driver waited for trials."]
    culprits: list[CulpritJson]


class FindingJson(Struct):
    kind: Annotated[Kind, "See [findings](findings.md)."]
    severity: Annotated[Severity, "Findings are sorted by this, then by `lost_seconds`."]
    trials: Annotated[tuple[str, ...], "The ids of those that it is about."]
    summary: Annotated[str, "What is wrong."]
    lost_seconds: Annotated[float, "How much sooner the run would have ended without it."]
    lost_resource_seconds: Annotated[dict[str, float], "What was held or left idle for nothing."]
    evidence: Annotated[dict[str, Any], "By kind: see below."]
    advice: Annotated[str, "What to do."]


class ReportJson(Struct):
    schema: Annotated[int, "1."]
    experiment: ExperimentJson
    trials: list[TrialJson]
    driver: DriverJson
    findings: list[FindingJson]


def report_data(timeline: Timeline, findings: Sequence[Finding]) -> dict[str, Any]:
    experiment = ExperimentJson(
        name=timeline.plan.name,
        run_id=timeline.start.run_id,
        status=timeline.status,
        seconds=timeline.now,
        suspended_seconds=round(timeline.suspended_seconds, 3),
        started_unix=timeline.start.started_unix,
        previous_run_id=timeline.previous_run_id,
        metric=timeline.plan.metric,
        error=timeline.failure.message if timeline.failure else None,
        verdict=verdict(timeline, findings),
        thinned=list(omissions(timeline)),
    )
    culprits = [
        CulpritJson(c.name, c.work, c.calls, round(c.seconds, 6)) for c in timeline.driver.ranked()
    ]
    report = ReportJson(
        SCHEMA,
        experiment,
        [_trial(trial, timeline.now) for trial in timeline.trials.values()],
        DriverJson(round(timeline.driver.waited, 6), culprits),
        list(map(_finding, findings)),
    )
    data: dict[str, Any] = msgspec.to_builtins(report)
    return data


def _trial(trial: Trial, now: float) -> TrialJson:
    return TrialJson(
        id=trial.id,
        status=trial.status,
        iterations=trial.iterations,
        config=trial.config,
        seconds={phase: round(spent, 6) for phase, spent in trial.seconds(now).items()},
        objective=trial.objective,
        attempts=trial.attempts,
        failures=trial.failures,
        errors=[ErrorJson(c.failure.type, c.failure.message, c.times) for c in trial.crashes],
    )


def _finding(finding: Finding) -> FindingJson:
    lost_resources = finding.lost_resource_seconds.items()
    return FindingJson(
        kind=finding.kind,
        severity=finding.severity,
        trials=finding.trials,
        summary=finding.summary,
        lost_seconds=round(finding.lost_seconds, 3),
        lost_resource_seconds={name: round(lost, 3) for name, lost in lost_resources if lost},
        evidence=finding.evidence.as_json(),
        advice=finding.advice,
    )
