"""Which stalled trials `OTEL_TUNE_ON_STALL=kill` ends, and when it gives up."""

from enum import Enum, auto

from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.stall_cases import Case
from otel_tune.diagnosis.standstill import MAY_END_BY_ITSELF, Standstill, State
from otel_tune.model.events import Severity
from otel_tune.model.evidence import Stack
from otel_tune.model.nested import Role
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial

# Each kill spends a retry or a trial, so a cause that outlives this many is for a person to find.
MAX_FRUITLESS_KILLS = 3
_RAYS_OWN = (Role.CONTROLLER, Role.SERVICE)
_DEBUGGERS = ("/pdb.py", "/rpdb.py", "/ray/util/debugpy.py", "/debugpy/", "/pydevd")


class Fate(Enum):
    SPARED = auto()
    """Killing is off, or the stall is not certain."""
    TO_BE_ENDED = auto()
    RETRIES_HANG = auto()
    """This trial has been ended several times, and has got no further."""
    EVERYTHING_HANGS = auto()
    """The trials that start in place of ended ones hang too, before their first result."""


def fate_of(run: Run, case: Case) -> Fate:
    if run.timeline.start.kill_after is None or not _is_certain(run, case):
        return Fate.SPARED
    if case.phase is Phase.STOPPING:  # It spends no retry, and is sure to free a place.
        return Fate.TO_BE_ENDED
    trial, streak = case.trial, run.timeline.actions.streak
    kills = [crash for crash in trial.crashes if crash.failure.is_our_kill][-MAX_FRUITLESS_KILLS:]
    if len(kills) == MAX_FRUITLESS_KILLS and trial.iterations <= kills[0].iteration:
        return Fate.RETRIES_HANG
    if streak and not run.kills_have_helped:
        fruitless = streak.fruitless + (trial.attempt_began > streak.began)
        if streak.is_given_up or fruitless >= MAX_FRUITLESS_KILLS:
            return Fate.EVERYTHING_HANGS
    return Fate.TO_BE_ENDED


def is_due(run: Run, case: Case) -> bool:
    """It has been announced, and has stood for as long as the user allows."""
    kill_after = run.timeline.start.kill_after
    is_announced = case.left_behind is not None or case.trial.open_stall is not None
    return is_announced and kill_after is not None and run.now - case.since >= kill_after


def is_at_a_breakpoint(stack: Stack) -> bool:
    return any(debugger in frame.file for frame in stack for debugger in _DEBUGGERS)


def _is_certain(run: Run, case: Case) -> bool:
    # Not the case's own severity, which never falls once it has been announced.
    is_hang = case.standstill.severity(case.expected, run.now) is Severity.CRITICAL
    if not is_hang or case.given_up or _may_be_suspended(case.standstill, case.stack):
        return False
    if case.holdup is None:
        return True
    # The worker that is blamed may only be waiting for one of the others.
    chain = case.holdup.chain
    return not any(
        _may_be_suspended(link.standstill, link.stack) for link in chain.links
    ) and not any(
        link.standstill.cause in MAY_END_BY_ITSELF and link.member.process.role not in _RAYS_OWN
        for link in chain.ends
    )


def _may_be_suspended(standstill: Standstill, stack: Stack) -> bool:
    return standstill.state is State.UNREACHABLE or is_at_a_breakpoint(stack)


def after_a_kill(run: Run, trial: Trial, *, is_teardown: bool) -> str:
    """What Tune does once a trial's actor is dead, as a clause."""
    most = run.plan.max_failures
    if is_teardown:
        return "its results are already in"
    if run.plan.fail_fast:
        return "with fail_fast set, Tune then ends the whole experiment"
    if most < 0 or trial.failures < most:
        has_saved = trial.checkpoint_bytes is not None or trial.history.by_phase[Phase.SAVING].count
        start = "its last checkpoint" if has_saved else "its start"
        if run.plan.restored:  # Its earlier failures and checkpoints are in another recording.
            start = "any checkpoint" + ", if it has failures left" * (most > 0)
        if trial.phase is Phase.RESTORING:  # Early releases then drop the checkpoint.
            return f"with max_failures={most} Tune then counts a failed restore, and retries it"
        return f"with max_failures={most} Tune then retries it from {start}"
    return f"with max_failures={most} Tune then marks it ERROR and goes on"
