"""Nodes die or come and go, workers never register, or the GCS is slow."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Annotated

from otel_tune.diagnosis.autoscaling import may_get_a_node
from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.rules.unschedulable import fitted_before
from otel_tune.diagnosis.run import MIN_LOSS, Run, held_by, ids, subject
from otel_tune.model.events import Kind, Severity
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration, plural, some

# Ray itself gives a worker a minute to register, and installing packages can take several.
NEVER_AFTER = 8
# A healthy GCS answers in milliseconds.
SLOW_ANSWER = 1.0
SLOW_ANSWERS = 4
# Seconds of lost work that are worth a mention.
MIN_WASTE = 0.1


@dataclass(frozen=True)
class ClusterEvidence(Evidence):
    nodes_lost: Annotated[int | None, "How many nodes have left the cluster."] = None
    nodes_joined: Annotated[int | None, "How many have joined since the run began."] = None
    nodes: Annotated[list[str] | None, "The first 20 that left."] = None
    latency_seconds: Annotated[float | None, "How long the GCS takes to answer."] = None


def find(run: Run) -> Iterator[Finding]:
    for finding in (_nodes_lost(run), _workers_missing(run), _slow_gcs(run)):
        if finding:
            yield finding


def never_registers(run: Run, trial: Trial) -> bool:
    if trial.phase is not Phase.STARTING or trial.evidence is not None:
        return False
    limit = trial.expectation(Phase.STARTING, NEVER_AFTER * run.stall_after).overdue_after
    return run.now - trial.since >= limit


def _nodes_lost(run: Run) -> Finding | None:
    cluster, timeline = run.cluster, run.timeline
    if not cluster.lost:
        return None
    crashes = [(t, c) for t in timeline.crashed.values() for c in t.crashes if c.node_lost]
    trials = tuple(dict.fromkeys(trial.id for trial, _ in crashes))
    wasted = sum(crash.wasted for _, crash in crashes)
    request = timeline.next_request()
    stranded = (
        bool(timeline.queued)
        and not may_get_a_node(run, request)
        and not cluster.slots(request)
        and fitted_before(run, request)
        and run.now - cluster.changed_at >= run.stall_after
    )
    if cluster.autoscaling and not crashes and not stranded:
        return None  # Scaling down.
    names = [f"{node.address} ({node.id[:8]})" for _, node in cluster.lost]
    lost = cluster.nodes_lost
    listed = some(names) if lost <= 3 else f"{', '.join(names[:3])} and {lost - 3:,} more"
    # An autoscaler takes nodes away on purpose, and Ray lists those like nodes that died.
    summary = (
        f"{plural(lost, 'node')} left the cluster: {listed}."
        if cluster.autoscaling
        else f"The cluster lost {plural(lost, 'node')}: {listed}."
    )
    if cluster.joined:
        summary += f" {plural(cluster.joined, 'node')} joined."
    if trials:
        nodes = "it" if lost == 1 else "its node" if len(trials) == 1 else "their nodes"
        summary += f" {subject(trials, 'was', 'were')} lost with {nodes}"
        summary += f", and {duration(wasted)} of work." if wasted >= MIN_WASTE else "."
    if stranded:
        summary += " No node that is left can take a trial."
    advice = (
        "Find out why it went (preemption, memory, disk) in its raylet.out."
        if lost == 1
        else "Find out why they went (preemption, memory, disk) in each node's raylet.out."
    )
    if not run.plan.max_failures:
        advice += " Set FailureConfig(max_failures=3) and save checkpoints, so that trials resume."
    elif wasted >= MIN_LOSS:
        advice += " Save checkpoints more often, so that less is lost, at the cost of the saves."
    return Finding(
        Kind.CLUSTER_UNHEALTHY,
        Severity.CRITICAL if stranded else Severity.WARNING if trials else Severity.NOTE,
        summary,
        advice,
        trials,
        wasted / run.concurrency + (run.now - cluster.changed_at) * stranded,
        run.resources_for(wasted),
        ClusterEvidence(lost, cluster.joined, names[:20]),
        "nodes",
    )


def _workers_missing(run: Run) -> Finding | None:
    late = [trial for trial in run.timeline.holding.values() if never_registers(run, trial)]
    if not late or run.driver_may_be_why(Kind.CLUSTER_UNHEALTHY, "workers"):
        return None
    since = min(trial.since for trial in late)
    return Finding(
        Kind.CLUSTER_UNHEALTHY,
        Severity.WARNING,
        f"{subject(ids(late), 'has', 'have')} had resources for "
        f"{duration(run.now - since)}, but no "
        "worker process has come up.",
        "Look in the node's raylet.out and runtime_env_setup logs: a runtime environment may be "
        "hanging, or workers may be dying before they register.",
        ids(late),
        (run.now - since) * len(late) / run.concurrency,
        held_by(late, run.now - since),
        topic="workers",
        since=since,
    )


def _slow_gcs(run: Run) -> Finding | None:
    recent = list(run.cluster.latencies)[-SLOW_ANSWERS:]
    if len(recent) < SLOW_ANSWERS or min(answer.seconds for answer in recent) < SLOW_ANSWER:
        return None
    # A driver that hogs the interpreter lock delays our reading of the answer just the same.
    if run.timeline.is_over or run.driver_may_be_why(Kind.CLUSTER_UNHEALTHY, "control store"):
        return None
    usual = median(answer.seconds for answer in recent)
    return Finding(
        Kind.CLUSTER_UNHEALTHY,
        Severity.WARNING,
        f"Ray's GCS takes about {duration(usual)} to answer; a healthy one takes "
        "milliseconds. Every trial's start and stop goes through it.",
        "Check the head node's CPU and memory. Starting it with --num-cpus=0 keeps trials off it, "
        "at the cost of its cores.",
        evidence=ClusterEvidence(latency_seconds=usual),
        topic="control store",
        since=recent[0].at - recent[0].seconds,
    )
