"""Starting trials takes a large share of the run, and something can be done about it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.captured_data import captured_data_cost
from otel_tune.diagnosis.evidence import Evidence, StackField
from otel_tune.diagnosis.finding import Finding, locate
from otel_tune.diagnosis.first_steps import repeated_work
from otel_tune.diagnosis.rules.cluster_unhealthy import never_registers
from otel_tune.diagnosis.rules.paused_pileup import churn_is_the_cause
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.diagnosis.time_sinks import stack_to_show
from otel_tune.model.events import Kind, Severity
from otel_tune.model.profile import Purpose
from otel_tune.simulator.change import Change, without
from otel_tune.timeline.durations import DurationStats
from otel_tune.timeline.idle import Cause
from otel_tune.timeline.phases import Phase
from otel_tune.util.text import duration, percent, size, times

# A node counts as slow to start trials at this many times the others' mean.
SLOW_NODE = 3.0
# What a worker needs to import Ray, and to import PyTorch or the like too. No fix saves these.
USUAL_START = 5.0
USUAL_START_WITH_FRAMEWORK = 20.0
# Start-up is a fifth of most short searches, so a warning needs a saving that is worth the edit,
MIN_WARNING_SAVING = 120.0
# or a start that takes this many times as long as the work that follows it.
DWARFS_THE_WORK = 2.5

_STARTING_UP = (Phase.STARTING, Phase.SETUP)
_WORKING = (Phase.SETUP, Phase.RESTORING, Phase.TRAINING, Phase.SAVING)
_SHORTEN = (
    "Shorten what a worker does before it takes work: imports at the top of the script, the "
    "runtime environment (pip, working_dir, worker_process_setup_hook) and slow shared disks."
)
_LOAD_ONCE = (
    "If setup() loads data, load it once in the driver and pass it with tune.with_parameters, "
    "which keeps a copy in the object store."
)
_ONCE_IN_THE_DRIVER = (
    "once in the driver and pass it with tune.with_parameters, which keeps a copy in the object "
    "store. Arrays are then shared, while each trial still unpickles other objects."
)
_FIRST_STEP_WORK = {
    Purpose.READING: (
        "reading and parsing, chiefly in",
        f"If the data is the same for every trial, load it {_ONCE_IN_THE_DRIVER}",
    ),
    Purpose.IMPORTING: ("on imports, chiefly in", ""),
    Purpose.COMPUTE: (
        "in",
        f"If its result does not depend on the config, work that out {_ONCE_IN_THE_DRIVER}",
    ),
}


class Fix(NamedTuple):
    """One way to shorten start-up, and what it would save."""

    saves: float
    """Trial-seconds, in this run."""
    phases: tuple[Phase, ...]
    advice: str

    @property
    def remedy(self) -> Change:
        is_reuse = self.phases == _STARTING_UP
        return Change(reuse_actors=True) if is_reuse else without(self.phases[0], self.saves)


@dataclass(frozen=True)
class StartupEvidence(Evidence):
    phase: Annotated[str, "`process`, `setup` or `first_step`."]
    mean_seconds: Annotated[float | None, "Of one start."] = None
    seconds_by_node: Annotated[
        dict[str, float] | None, "The mean start of a process, on the ten slowest nodes."
    ] = None
    stack: StackField | None = None
    trainable_bytes: Annotated[int | None, "Its size when pickled, if it has captured data."] = None


def find(run: Run) -> Iterator[Finding]:
    yield from _still_starting(run)
    yield from _captured_data(run)
    if run.first_wave_is_done:
        yield from _slow_starts(run)
        yield from _slow_first_steps(run)


def _slow_starts(run: Run) -> Iterator[Finding]:
    spent = _own_seconds(run)
    fix = max(_fixes(run, spent), key=lambda fix: fix.saves)
    lost = fix.saves / run.concurrency
    if (severity := run.grade(lost)) is None:
        return
    if lost < MIN_WARNING_SAVING and not _dwarfs_the_work(run, fix.phases):
        severity = Severity.NOTE
    phase = max(fix.phases, key=spent.__getitem__)
    pace = run.timeline.history.by_phase[phase]
    is_process = phase is Phase.STARTING
    by_node = _starts_by_node(run)
    yield Finding(
        Kind.SLOW_STARTUP,
        severity,
        f"{'Getting a worker process up' if is_process else 'Set-up'} took "
        f"{percent(spent[phase] / run.held)} of the trials' time: {duration(pace.mean)}"
        f"{' each' * (pace.count > 1)}, {times(pace.count)}.{_slow_node(by_node) * is_process}",
        fix.advice,
        run.most_affected(*fix.phases),
        lost,
        run.resources_for(fix.saves),
        StartupEvidence(
            "process" if is_process else "setup",
            pace.mean,
            dict(sorted(by_node.items(), key=lambda item: -item[1])[:10]),
        ),
        remedy=fix.remedy,
    )


def _captured_data(run: Run) -> Iterator[Finding]:
    plan, lost = run.plan, captured_data_cost(run)
    if (severity := run.grade(lost)) is None:
        return
    yield Finding(
        Kind.SLOW_STARTUP,
        severity,
        f"The trainable {plan.trainable} has captured {size(plan.trainable_bytes)} of data"
        f"{f', chiefly the variable {plan.captured}' * bool(plan.captured)}. Unpickling it takes "
        f"{duration(plan.trainable_load_seconds)}, which the driver does for every trial while "
        "the others wait.",
        "Take the data as an argument, and pass it with tune.with_parameters, which keeps one "
        "copy in the object store.",
        (),
        lost,
        run.resources_for(lost * run.slots),
        StartupEvidence("process", trainable_bytes=plan.trainable_bytes),
        "captured data",
        remedy=Change(driver_seconds=lost),
    )


def _slow_first_steps(run: Run) -> Iterator[Finding]:
    if (work := repeated_work(run)) is None or churn_is_the_cause(run):
        return
    timeline, is_import = run.timeline, work.purpose is Purpose.IMPORTING
    firsts = timeline.history.first_steps
    retries = sum(trial.failures for trial in timeline.crashed.values())
    saves = (firsts.count - retries - run.concurrency) * work.seconds
    lost = saves / run.concurrency
    if (severity := run.grade(lost)) is None or (is_import and not run.may_turn_on_reuse):
        return
    the_rest = timeline.totals.seconds[Phase.TRAINING] / firsts.count - work.seconds
    is_worth_it = lost >= MIN_WARNING_SAVING or work.seconds >= DWARFS_THE_WORK * the_rest
    does, advice = _FIRST_STEP_WORK[work.purpose]
    stack = stack_to_show(work.spot)
    yield Finding(
        Kind.SLOW_STARTUP,
        severity if is_worth_it and work.purpose is not Purpose.COMPUTE else Severity.NOTE,
        f"Before its first report a trial spends {duration(work.seconds)} {does} "
        f"{locate(work.spot.frame)}. That was done {times(firsts.count)}, and took "
        f"{percent(firsts.count * work.seconds / run.held)} of the trials' time.",
        advice or _reuse_advice(run, dict.fromkeys(_STARTING_UP, 0.0)),
        ids(trial for trial in timeline.trials.values() if trial.history.first_steps.count),
        lost,
        run.resources_for(saves),
        StartupEvidence("first_step", work.seconds, stack=stack),
        "first step",
        stack=stack,
        remedy=without(Phase.TRAINING, saves),
    )


def _own_seconds(run: Run) -> dict[Phase, float]:
    """Without what retries and churn cost, which belongs to their own findings."""
    timeline = run.timeline
    retries = sum(max(0, t.attempts - 1 - t.pauses) for t in timeline.crashed.values())
    spent = {}
    for phase in _STARTING_UP:
        pace = timeline.history.by_phase[phase]
        resuming = timeline.totals.resume_seconds[phase] if churn_is_the_cause(run) else 0.0
        spent[phase] = max(0.0, pace.total - resuming - retries * pace.mean)
    return spent


def _fixes(run: Run, spent: dict[Phase, float]) -> Iterator[Fix]:
    plan, paces = run.plan, run.timeline.history.by_phase
    usual = USUAL_START_WITH_FRAMEWORK if plan.loads_framework else USUAL_START
    excess = 1 - usual / max(usual, paces[Phase.STARTING].mean)
    yield Fix(excess * spent[Phase.STARTING], (Phase.STARTING,), _SHORTEN)

    # The first wave starts side by side, so doing it once is no quicker.
    slots = max(
        run.concurrency, run.timeline.idle.by_cause[Cause.PENDING_LIMIT].possible_concurrency
    )
    if run.may_turn_on_reuse:
        # An actor is handed on only to a trial that asks for the same resources.
        actors = slots * len({repr(trial.request) for trial in run.timeline.trials.values()})
        again = {p: max(0.0, spent[p] - actors * paces[p].mean) for p in _STARTING_UP}
        yield Fix(sum(again.values()), _STARTING_UP, _reuse_advice(run, again))
    # An RLlib algorithm's set-up builds its models and workers, which can't be shared.
    if not plan.is_rllib and not plan.is_function:
        advice = (
            "Do the slow part of setup() once, and share it." if plan.standalone else _LOAD_ONCE
        )
        yield Fix(spent[Phase.SETUP] - slots * paces[Phase.SETUP].mean, (Phase.SETUP,), advice)


def _reuse_advice(run: Run, again: dict[Phase, float]) -> str:
    advice = "Set TuneConfig(reuse_actors=True), so that each slot starts once."
    if run.plan.is_function:
        return f"{advice} Trials then share a process, so reset any global state yourself."
    advice += " It needs a reset_config() that applies the new config and returns True."
    return f"{advice} {_LOAD_ONCE}" if again[Phase.SETUP] > again[Phase.STARTING] else advice


def _dwarfs_the_work(run: Run, phases: tuple[Phase, ...]) -> bool:
    """Compare means, not totals: running trials have started but not yet done their work."""
    timeline = run.timeline
    start = sum(timeline.history.by_phase[phase].mean for phase in phases)
    worked = sum(run.seconds[phase] for phase in _WORKING if phase not in phases)
    under_way = sum(
        trial.current(run.now)[0] not in _STARTING_UP for trial in timeline.holding.values()
    )
    ended = timeline.history.by_phase[Phase.SETUP].count - under_way
    return start >= DWARFS_THE_WORK * worked / max(1, ended)


def _starts_by_node(run: Run) -> dict[str, float]:
    paces: defaultdict[str, DurationStats] = defaultdict(DurationStats)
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
    if by_node[node] < SLOW_NODE * max(others, 1.0):
        return ""
    return f" On {node} it takes {duration(by_node[node])}, elsewhere {duration(others)}."


def _still_starting(run: Run) -> Iterator[Finding]:
    late = [
        trial
        for trial in run.timeline.holding.values()
        if trial.phase is Phase.STARTING
        and trial.evidence is None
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
            _SHORTEN,
            ids(late),
            age * len(late) / run.concurrency,
            held_by(late, age),
            StartupEvidence("process"),
            "now",
        )
