"""The report as JSON. Scripts depend on its keys: add freely, never rename.

docs/json.md is generated from these types, so each field is annotated with its meaning.
"""

import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from otel_tune.diagnosis.evidence import as_json
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.goodput import Goodput, Use, goodput_of
from otel_tune.diagnosis.objective import Best, best_of, curve_of, diverged_trials
from otel_tune.diagnosis.remaining import remaining
from otel_tune.model.events import (
    Acted,
    Action,
    Config,
    Kind,
    Mode,
    RunStatus,
    Severity,
    Status,
    Work,
)
from otel_tune.model.nested import Role
from otel_tune.model.profile import Category
from otel_tune.report.omissions import omissions
from otel_tune.report.overview import verdict
from otel_tune.report.process_tree import process_rows
from otel_tune.report.profile.as_json import ProfileJson, categories_json, profile_json
from otel_tune.report.profile.subject import Subject
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial

SCHEMA = 1


class BestJson(Struct):
    trial: Annotated[str, "Its id. As in Tune, each trial counts with its latest value."]
    value: Annotated[float, "That value."]
    seconds: Annotated[
        float | None, "Into the run that found it. Null if that run's recording is missing."
    ]
    run_id: Annotated[str | None, "That run: this one, or one of `earlier_runs`."]


class GoodputJson(Struct):
    share: Annotated[float, "Of the reserved resource time, the part that did useful work."]
    resource: Annotated[
        str | None, "The dearest that trials ask for. If null, each trial counts as 1."
    ]
    seconds: Annotated[dict[Use, float], "Resource-seconds. They add up to all that trials held."]


class EarlierRunJson(Struct):
    run_id: Annotated[str, "For `otel-tune report`."]
    status: Annotated[RunStatus, "How it ended."]
    seconds: Annotated[float, "Its length."]


class PointJson(Struct):
    seconds: Annotated[float, "Into the run. Negative in a run before a restored one."]
    iteration: Annotated[int, "`training_iteration`."]
    value: Annotated[float | str, "A number, or `nan`, `inf` or `-inf`."]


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
    mode: Annotated[Mode | None, "Whether less of the objective is better, or more."]
    best: Annotated[BestJson | None, "Of the trials that have not diverged."]
    goodput: Annotated[GoodputJson | None, "Null until a trial has held resources."]
    remaining_seconds: Annotated[float | None, "Until a live run ends, where that can be foreseen."]
    earlier_runs: Annotated[
        list[EarlierRunJson], "Those that a restored run continues, oldest first."
    ]


class ErrorJson(Struct):
    type: Annotated[str, "The exception's class."]
    message: Annotated[str, "Its text."]
    times: Annotated[int, "How many like errors it stands for."]


class ProcessJson(Struct):
    id: Annotated[str, "Unique within the trial."]
    parent: Annotated[str | None, "The id of the one that started it, or gave it its task."]
    role: Annotated[Role, "See [nested work](nested.md#the-tree)."]
    name: Annotated[str, "An actor's class, a task's function or a program."]
    ordinal: Annotated[int | None, "A world rank, or an env runner's `worker_index`."]
    host: Annotated[str, "Where it runs."]
    pid: Annotated[int, "Its process."]
    active: Annotated[bool, "It works for the trial now."]
    seconds: Annotated[float, "From when it joined the trial until now, or until it left."]
    calls: Annotated[int, "The tasks or actor calls that it has finished."]
    cpu_seconds: Annotated[float, "What it has used for this trial."]
    memory: Annotated[int, "Resident bytes at last, less what is shared."]
    gpu_busy: Annotated[float | None, "The share of one GPU that it kept busy at last."]
    gpu_memory: Annotated[int | None, "Its bytes on GPUs at last."]


class TrialJson(Struct):
    id: Annotated[str, "Tune's id."]
    status: Annotated[Status, "Tune's status."]
    iterations: Annotated[int, "The latest `training_iteration`."]
    config: Annotated[Config, "Flattened with `/`, and with secrets removed."]
    seconds: Annotated[dict[Phase, float], "They cover its life without gap or overlap."]
    objective: Annotated[float | None, "The objective's latest value."]
    curve: Annotated[
        list[PointJson], "The objective: about 50 evenly spaced values at most, for each run."
    ]
    diverged: Annotated[bool, "A metric has turned NaN or infinite for good."]
    attempts: Annotated[int, "Stays on an actor: one more after each pause or retry."]
    failures: Annotated[int, "How often it has failed."]
    errors: list[ErrorJson]
    processes: list[ProcessJson]
    processes_left_out: Annotated[int, "How many more it had, which are no longer kept."]
    sections: Annotated[dict[str, float], "Seconds by `otel_tune.section`, over all its processes."]
    categories: Annotated[dict[Category, float], "Its part of `profile.categories`."]


class CulpritJson(Struct):
    name: Annotated[str, "`Class.method`, or `experiment_snapshot`."]
    work: Annotated[Work, "The sort of work."]
    calls: Annotated[int, "How often it was called, with a call that has not returned."]
    seconds: Annotated[float, "Not counting timed calls made inside it."]
    estimated: Annotated[bool, "It, or a call inside it, was timed in only some turns of the loop."]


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
    replayed: Annotated[
        bool, "`lost_seconds` is from the [simulator](whatif.md), and not a rough figure."
    ]


class ActionJson(Struct):
    kind: Annotated[Action, "See [acting](acting.md)."]
    at_seconds: Annotated[float, "When, since the run began."]
    trial: Annotated[str | None, "Its id. Null for giving up on all trials."]
    summary: Annotated[str, "What was seen and done."]
    stacks: Annotated[
        list[Any],
        "Taken before a kill, by process: `title`, `host`, `pid`, `remark`, `is_stopped`, and "
        "`threads` with `name` and `stack`.",
    ]


class ReportJson(Struct):
    schema: Annotated[int, "1."]
    experiment: ExperimentJson
    trials: list[TrialJson]
    driver: DriverJson
    findings: list[FindingJson]
    profile: Annotated[ProfileJson | None, "Null if nothing was sampled."]
    actions: list[ActionJson]
    action_counts: Annotated[dict[Action, int], "Of all actions. `actions` has the latest 50."]


def experiment_json(timeline: Timeline, findings: Sequence[Finding]) -> ExperimentJson:
    best, goodput, left = (
        best_of(timeline),
        goodput_of(timeline, findings),
        remaining(timeline, findings),
    )
    return ExperimentJson(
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
        mode=timeline.plan.mode,
        best=_best(best) if best else None,
        goodput=_goodput(goodput) if goodput else None,
        remaining_seconds=None if left is None else round(left, 1),
        earlier_runs=[EarlierRunJson(*run) for run in timeline.earlier.runs],
    )


def _best(best: Best) -> BestJson:
    seconds = None if best.seconds is None else round(best.seconds, 3)
    return BestJson(best.trial.id, best.value, seconds, best.run_id)


def _goodput(goodput: Goodput) -> GoodputJson:
    seconds = {use: round(spent, 3) for use, spent in goodput.seconds.items()}
    return GoodputJson(round(goodput.share, 4), goodput.resource, seconds)


def report_data(timeline: Timeline, findings: Sequence[Finding]) -> dict[str, Any]:
    culprits = [
        CulpritJson(c.name, c.work, c.calls, round(c.seconds, 6), c.is_estimate)
        for c in timeline.driver.totals()
    ]
    diverged = diverged_trials(timeline)
    report = ReportJson(
        SCHEMA,
        experiment_json(timeline, findings),
        [_trial(timeline, trial, trial.id in diverged) for trial in timeline.trials.values()],
        DriverJson(round(timeline.driver.waited, 6), culprits),
        list(map(finding_json, findings)),
        profile_json(Subject(timeline)),
        [_action(timeline, acted) for acted in timeline.actions.latest],
        {action: timeline.actions.counts[action] for action in Action},
    )
    data: dict[str, Any] = msgspec.to_builtins(report)
    return data


def report_json(timeline: Timeline, findings: Sequence[Finding]) -> str:
    """In ASCII, which is safe in any terminal."""
    text = json.dumps(report_data(timeline, findings), check_circular=False)
    # With `indent`, `json` has a fifth of the speed. msgspec refuses the lone surrogates that
    # release 4a14c61 recorded, so such a report stays on one line.
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.format(text)
    return text


def _trial(timeline: Timeline, trial: Trial, diverged: bool) -> TrialJson:
    now, subject = timeline.now, Subject(timeline, trial)
    return TrialJson(
        id=trial.id,
        status=trial.status,
        iterations=trial.iterations,
        config=trial.config,
        seconds={phase: round(spent, 6) for phase, spent in trial.seconds(now).items()},
        objective=trial.objective,
        curve=[
            PointJson(round(at, 3), iteration, value if math.isfinite(value) else str(value))
            for at, iteration, value, _ in curve_of(timeline, trial)
        ],
        diverged=diverged,
        attempts=trial.attempts,
        failures=trial.failures,
        errors=[ErrorJson(c.failure.type, c.failure.message, c.times) for c in trial.crashes],
        processes=list(_processes(timeline, trial)),
        processes_left_out=timeline.trees.forgotten[trial.number],
        sections={name: round(spent, 6) for name, spent in subject.tally.sections.items()},
        categories=categories_json(subject.own),
    )


def _action(timeline: Timeline, acted: Acted) -> ActionJson:
    trial = None if acted.trial is None else timeline.trials[acted.trial].id
    return ActionJson(acted.action, round(acted.at, 3), trial, acted.summary, as_json(acted.stacks))


def _processes(timeline: Timeline, trial: Trial) -> Iterator[ProcessJson]:
    members = timeline.trees.by_trial.get(trial.number, {})
    for row in process_rows(timeline, trial) if members else ():
        process, usage = row.process, row.process.usage
        yield ProcessJson(
            id=process.id,
            parent=process.parent if process.parent in members else None,
            role=process.role,
            name=process.name,
            ordinal=process.ordinal,
            host=process.worker.host,
            pid=process.worker.pid,
            active=row.is_active,
            seconds=round(row.seconds, 3),
            calls=members[process.id].calls.count,
            cpu_seconds=usage.cpu_seconds,
            memory=usage.memory,
            gpu_busy=usage.gpu_busy,
            gpu_memory=usage.gpu_memory,
        )


def finding_json(finding: Finding) -> FindingJson:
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
        replayed=finding.is_replayed,
    )
