"""The answer in brief, which every view gives alike: a verdict, and where the time went."""

from collections.abc import Sequence
from typing import NamedTuple

from otel_tune.diagnosis.finding import Finding, location_in
from otel_tune.diagnosis.time_uses import STALLED, main_resource, uses
from otel_tune.model import placement
from otel_tune.model.events import Kind, RunStatus, Severity, Status
from otel_tune.report.profile.brief import inside_steps
from otel_tune.report.profile.subject import Subject
from otel_tune.timeline.phases import HOLDING, Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration, percent, plural, some

HELD, IDLE = "held_by_others", "idle"
# The whole of an error is in the JSON report and on the page.
MAX_MESSAGE_LENGTH = 300
# Longer than the gap between writes to an uploaded copy, or to an abridged journal.
STALE_AFTER = 300.0

_STATUS = {
    RunStatus.RUNNING: "has been running for",
    RunStatus.FINISHED: "finished in",
    RunStatus.FAILED: "failed after",
    RunStatus.INTERRUPTED: "was interrupted after",
    RunStatus.KILLED: "was killed after",
}
_CAUSES = {
    Kind.TRIAL_STALLED: "{trials} standing still{where}",
    Kind.NESTED_STARVATION: "{trials} waiting for tasks that Ray can't place",
    Kind.STRAGGLER: "{trials} far slower than the rest",
    Kind.UNSCHEDULABLE: "a request for {resource} that the cluster can't meet",
    Kind.RESOURCES_HELD: "{resource} held by something outside the experiment",
    Kind.CONCURRENCY_CAPPED: "running fewer trials at once than would fit",
    Kind.SLOW_RAMP: "starting too few trials at a time",
    Kind.SLOW_STARTUP: "slow trial start-up{where}",
    Kind.DRIVER_BACKLOG: "{culprit} holding up the driver",
    Kind.SLOW_CHECKPOINT: "slow checkpointing{where}",
    Kind.PAUSED_PILEUP: "pausing and resuming trials",
    Kind.SCHEDULER_STUCK: "{culprit} starting no trial",
    Kind.TRIAL_FAILURES: "{trials} failing",
    Kind.CLUSTER_UNHEALTHY: "an unhealthy cluster",
    Kind.RESOURCE_LEAK: "a leak of {resource}",
    Kind.CPU_CONTENTION: "trials waiting for a core",
    Kind.RUNNING_OUT: "{resource} running out",
    Kind.SLOW_INPUT: "loading data{where}",
    Kind.OVER_RESERVED: "trials reserving {resource} that they don't use",
    Kind.TRIAL_SLOWING: "steps growing longer{where}",
    Kind.LOCK_CONTENTION: "waiting for a lock{where}",
    Kind.TRIAL_DIVERGED: "{trials} running on after diverging",
    Kind.PROGRESS_LOST: "{trials} taking steps again",
    Kind.SCHEDULER_INEFFECTIVE: "a scheduler that could stop nothing",
    Kind.SEARCH_ENDED_EARLY: "a searcher that gave up early",
}


class Usage(NamedTuple):
    """Resource-seconds by what they went on: a trial's phase, stalled, held by others or idle."""

    resource: str | None
    """None if the cluster is unknown. Then each trial counts as one, and nothing as idle."""
    seconds: dict[str, float]

    def share(self, use: str) -> float:
        return self.seconds[use] / (sum(self.seconds.values()) or 1.0)

    @property
    def whole(self) -> str:
        return f"the cluster's {self.resource} time" if self.resource else "the trials' time"


def label(name: str) -> str:
    return name.replace("_", " ")


def use_label(use: str) -> str:
    """For a sum of time. Only a profile can say how much of a step was training."""
    return "in steps" if use == Phase.TRAINING else label(use)


def headline(timeline: Timeline) -> str:
    counts = [f"{timeline.statuses[s]:,} {s}" for s in Status if timeline.statuses[s]]
    suspended = timeline.suspended_seconds
    return (
        f"{timeline.plan.name} {_STATUS[timeline.status]} {duration(timeline.now)} "
        f"with {plural(len(timeline.trials), 'trial')}{f' ({some(counts, 5)})' if counts else ''}"
        + (f", and was suspended for {duration(suspended)} besides" if suspended else "")
    )


def failure_line(timeline: Timeline) -> str | None:
    """`ValueError: no such file`, for the error that ended the run."""
    if timeline.failure is None:
        return None
    kind, message = timeline.failure.type, timeline.failure.message.strip()
    # Ray puts a worker's traceback into the message, before the error's own words.
    if '\n  File "' in message:
        message = message.rpartition("\n")[2]
    message = " ".join(message.removeprefix(f"{kind}:").split())
    if len(message) > MAX_MESSAGE_LENGTH:
        message = f"{message[:MAX_MESSAGE_LENGTH]}…"
    return f"{kind}: {message}" if message else kind


def cause(finding: Finding) -> str:
    """What is wrong, as a phrase that can be the subject of a sentence."""
    return _CAUSES[finding.kind].format(
        trials=plural(len(finding.trials), "trial") if finding.trials else "trials",
        where=f" {location_in(finding.stack)}" if finding.stack else "",
        resource=label(finding.evidence.subject or "a resource"),
        culprit=finding.evidence.subject or "a call",
    )


def verdict(timeline: Timeline, findings: Sequence[Finding]) -> str:
    """One sentence. `findings` are ranked, as `diagnose` gives them."""
    running, top = timeline.status is RunStatus.RUNNING, next(iter(findings), None)
    if running and timeline.silent_for >= STALE_AFTER:
        return (
            f"This recording has not grown for {duration(timeline.silent_for)}, though its driver "
            "is alive: the process may be stopped or stuck in C code, or the disk full."
        )
    failure = failure_line(timeline) if timeline.status is RunStatus.FAILED else None
    failed = f"failed with {failure.removesuffix('.')}." if failure else ""
    if top and top.severity is Severity.CRITICAL and timeline.status is not RunStatus.FINISHED:
        fate = "won't finish unaided" if running else "could not finish unaided"
        return f"This run {fate}, because of {cause(top)}{failed and ', and '}{failed or '.'}"
    if failed:
        return f"This run {failed}"
    if top and top.severity is not Severity.NOTE:
        if top.lost_seconds < 1:
            return f"This run needs a look, because of {cause(top)}."
        part, whole = duration(top.lost_seconds), duration(timeline.now)
        lost = f"{'nearly all' if part == whole else f'about {part}'} of its {whole}"
        return f"This run {'has lost' if running else 'lost'} {lost} to {cause(top)}."
    if not timeline.trials:
        return f"This run {'has no trial yet' if running else 'had no trial'}."
    used = usage(timeline, findings)
    opening = "No serious problem found" if top else "No problem found"
    opening += " so far" * running
    if not (share := used.share(Phase.TRAINING)):
        return f"{opening}, though no trial {'has trained yet' if running else 'trained'}."
    inside = inside_steps(Subject(timeline))
    return f"{opening}: {percent(share)} of {used.whole} was spent in steps{inside}."


def usage(timeline: Timeline, findings: Sequence[Finding]) -> Usage:
    resource, now = main_resource(timeline), timeline.now
    seconds: dict[str, float] = dict.fromkeys([*HOLDING, STALLED, HELD, IDLE], 0.0)
    for trial in timeline.trials.values():
        held = held_by(trial, resource)
        for use, spent in uses(trial, now, findings).items():
            seconds[use] += held * spent
    if resource:
        rest = max(0.0, timeline.idle.capacity_seconds[resource] - sum(seconds.values()))
        seconds[HELD] = min(rest, _held_by_others(timeline, findings, resource))
        seconds[IDLE] = rest - seconds[HELD]
    return Usage(resource, seconds)


def held_by(trial: Trial, resource: str | None) -> float:
    """With what its workers hold outside its own group, as Ray Train's do."""
    holds = placement.total([*trial.request.bundles, trial.nested_held])
    return holds.get(resource, 0.0) if resource else 1.0


def _held_by_others(timeline: Timeline, findings: Sequence[Finding], resource: str) -> float:
    """At the least: what was in use all along, or what a finding says has kept trials out."""
    all_along = timeline.cluster.min_used.get(resource, 0.0) * timeline.now
    found = (f for f in findings if f.kind is Kind.RESOURCES_HELD)
    return max([all_along, *(f.lost_resource_seconds.get(resource, 0.0) for f in found)])
