"""Starting trials takes a large share of the run."""

from collections import defaultdict
from collections.abc import Iterator

from otel_tune.diagnosis.cluster_unhealthy import never_registers
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.paused_pileup import churn_is_the_cause
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.events import Kind, Severity
from otel_tune.text import duration
from otel_tune.timeline.idle import Cause
from otel_tune.timeline.pace import Pace
from otel_tune.timeline.phases import Phase

# A node counts as slow to start trials at this many times the others' mean.
SLOW_NODE = 3.0

_PROCESS = (
    "Shorten what a worker does before it takes work: imports at the top of the script, the "
    "runtime environment (pip, working_dir, worker_process_setup_hook) and slow shared disks."
)
_SETUP = (
    "Do the slow part of setup() once: load data in the driver and pass it with "
    "tune.with_parameters, which keeps a copy in the object store."
)


def find(run: Run) -> Iterator[Finding]:
    yield from _still_starting(run)
    if not run.first_wave_is_done:
        return
    spent = {
        phase: run.timeline.history.by_phase[phase].total for phase in (Phase.STARTING, Phase.SETUP)
    }
    if churn_is_the_cause(run):
        spent = {
            phase: total - run.timeline.totals.resume_seconds[phase]
            for phase, total in spent.items()
        }
    starts = run.timeline.history.by_phase[Phase.STARTING].count
    # What a retry costs belongs to the failure.
    own_starts = max(
        0, starts - sum(t.attempts - 1 - t.pauses for t in run.timeline.crashed.values())
    )
    phase = max(spent, key=spent.__getitem__)
    seconds = sum(spent.values()) * min(1.0, own_starts / starts if starts else 1.0)
    if (severity := run.grade(seconds / run.lanes)) is None:
        return
    pace = run.timeline.history.by_phase[phase]
    is_process = phase is Phase.STARTING
    what = "getting a worker process up" if is_process else "set-up"
    by_node = _starts_by_node(run)
    yield Finding(
        Kind.SLOW_STARTUP,
        severity,
        f"Starting took {seconds / run.held:.0%} of the trials' time, most of it {what}: "
        f"{duration(pace.mean)} each, {pace.count:,} times.{_slow_node(by_node)}",
        _advice(run, is_process, own_starts),
        run.most_affected(Phase.STARTING, Phase.SETUP),
        seconds / run.lanes,
        run.resources_for(seconds),
        {
            "phase": "process" if is_process else "setup",
            "mean_seconds": pace.mean,
            "seconds_by_node": dict(sorted(by_node.items(), key=lambda item: -item[1])[:10]),
        },
    )


def _advice(run: Run, is_process: bool, starts: int) -> str:
    other = _PROCESS if is_process else _SETUP
    # Reuse does nothing when every trial has a slot of its own.
    ramp = run.timeline.idle.by_cause[Cause.PENDING_LIMIT]
    slots = max(run.lanes, ramp.most_possible)
    if run.plan.reuse_actors or run.plan.standalone or starts < 1.5 * slots:
        return other
    price = (
        "Trials then share a process, so reset any global state yourself."
        if run.plan.is_function
        else "It needs a reset_config() that applies the new config and returns True."
    )
    return f"Set TuneConfig(reuse_actors=True), so that each slot starts once. {price}"


def _starts_by_node(run: Run) -> dict[str, float]:
    paces: defaultdict[str, Pace] = defaultdict(Pace)
    for trial in run.timeline.trials.values():
        own = trial.history.by_phase[Phase.STARTING]
        if trial.worker and own.count == 1:
            paces[f"{trial.worker.host} ({trial.worker.node_id[:8]})"].add(own.total)
    return {node: pace.mean for node, pace in paces.items()}


def _slow_node(by_node: dict[str, float]) -> str:
    if len(by_node) < 2:
        return ""
    node = max(by_node, key=by_node.__getitem__)
    others = (sum(by_node.values()) - by_node[node]) / (len(by_node) - 1)
    if by_node[node] < SLOW_NODE * others:
        return ""
    return f" On {node} it takes {duration(by_node[node])}, elsewhere {duration(others)}."


def _still_starting(run: Run) -> Iterator[Finding]:
    late = [
        trial
        for trial in run.timeline.holding.values()
        if trial.phase is Phase.STARTING
        and trial.watch is None
        and run.now - trial.since
        >= trial.expectation(Phase.STARTING, run.stall_after).overdue_after
        and not never_registers(run, trial)
    ]
    if late and not run.driver_may_be_why(Kind.SLOW_STARTUP, "now"):
        age = run.now - min(trial.since for trial in late)
        yield Finding(
            Kind.SLOW_STARTUP,
            Severity.NOTE,
            f"{subject(ids(late), 'has', 'have')} had resources for {duration(age)}, but no worker "
            "process has come up yet.",
            _PROCESS,
            ids(late),
            age * len(late) / run.lanes,
            held_by(late, age),
            {"phase": "process"},
            "now",
        )
