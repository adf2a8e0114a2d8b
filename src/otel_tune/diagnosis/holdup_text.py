"""Say which worker holds a trial up, and how to free it."""

import shlex
from collections.abc import Iterator

from otel_tune.diagnosis.chain import Link
from otel_tune.diagnosis.finding import location_in
from otel_tune.diagnosis.holdup import Holdup, RankGroup
from otel_tune.diagnosis.process_names import place_of, title_of, titles_of
from otel_tune.diagnosis.standstill import Cause
from otel_tune.model.evidence import BACKWARD
from otel_tune.model.nested import Role
from otel_tune.util.text import plural

MAX_GROUPS = 3
_IS = {
    Cause.WAIT_LOOP: "only repeats waits",
    Cause.FOR_LOOP_OF_WAITS: "only repeats waits",
    Cause.TIMED_WAIT: "is in a wait with a deadline",
    Cause.BUSY_LOOP: "spins in one loop",
    Cause.GIL_HELD: "holds the interpreter lock",
    Cause.PROCESS_STOPPED: "is stopped",
    Cause.NODE_SILENT: "is unreachable",
    Cause.PROBE_SILENT: "has not been heard from",
    Cause.UNWATCHED_ACTOR: "uses next to no CPU",
    Cause.RAY_WAIT: "waits",
}
_AFTER_A_KILL = {
    Role.TASK: "Ray then runs the task again, unless it has no retries left",
    Role.ACTOR: "the call then fails with a RayActorError, unless the actor has max_task_retries",
    Role.RANK: "Ray Train then restarts its workers if FailureConfig allows, or fails the trial",
    Role.ENV_RUNNER: "RLlib then starts a new one, if it is set to restart failed env runners",
}


def chain_sentences(holdup: Holdup) -> Iterator[str]:
    """What follows "Trial X has been blocked..."."""
    culprit, cause = holdup.culprit, holdup.standstill.cause
    ranks = {member for group in holdup.ranks for member in group.members}
    path = [link for link in culprit.path() if link.member.process.role is not Role.CONTROLLER]
    path = path or [culprit]
    if holdup.is_only_a_guess:
        yield f"Among its workers, {_who(culprit)} {_how(culprit)}."
    elif ranks and culprit.member in ranks:
        yield _ranks_sentence(holdup)
    else:
        hops = [f"{_who(link)}, which waits {location_in(link.stack)} for" for link in path[:-1]]
        others = holdup.alike - 1
        also = f", as {'does' if others == 1 else 'do'} {plural(others, 'other')}" * bool(others)
        ending = {
            Cause.WAIT_CYCLE: " for a call that can't start until this one has ended",
            Cause.UNSEEN_WORK: " for Ray work that is not seen to run",
        }.get(cause, also)
        yield f"It waits for {' '.join([*hops, _who(culprit)])}, which {_how(culprit)}{ending}."
        if ranks:
            yield _capitalised("; ".join(map(_group, holdup.ranks[:MAX_GROUPS]))) + "."


def given_up_sentence(holdup: Holdup, runner: Link) -> str:
    culprit = holdup.culprit
    further = "" if culprit is runner else f" It waits for {_who(culprit)}, which {_how(culprit)}."
    return f"{_who(runner)} {_how(runner)}.{further}"


def free_by_killing(holdup: Holdup) -> str:
    """Empty if it is the trial's own process that should be ended."""
    process = holdup.culprit.member.process
    if process.trial is None or holdup.is_only_a_guess or process.role not in _AFTER_A_KILL:
        return ""
    host = shlex.quote(process.worker.host)
    return f"run `kill -9 {process.worker.pid}` on {host}; {_AFTER_A_KILL[process.role]}"


def _who(link: Link) -> str:
    process = link.member.process
    return f"{'shared ' * (process.trial is None)}{title_of(process)} ({place_of(process)})"


def _how(link: Link) -> str:
    doing = _IS.get(link.standstill.cause, "is blocked")
    if link.stack:
        return f"{doing} {location_in(link.stack)}"
    return f"{doing} while {link.task.name}" if link.task and not link.task.id else doing


def _ranks_sentence(holdup: Holdup) -> str:
    culprit, groups = holdup.culprit, holdup.ranks
    own = next(group for group in groups if culprit.member in group.members)
    others = [group for group in groups if group is not own]
    rest = "; ".join(map(_group, sorted(others, key=lambda g: -len(g.members))[:MAX_GROUPS]))
    names = titles_of([member.process for member in own.members])
    if holdup.standstill.cause is Cause.COLLECTIVE_MISMATCH:
        return f"Its ranks can't meet: {_group(own)}; {rest}."
    first = (
        f"{_capitalised(title_of(culprit.member.process))} is {place_of(culprit.member.process)}."
    )
    if not others:
        return f"All its ranks are in one place: {_group(own)}. {first}"
    missed = next((group.collective for group in others if group.collective), "")
    if own.collective or not missed:
        return _capitalised(f"{_group(own)}; {rest}. {first}")
    one = f"{title_of(culprit.member.process)} " * (len(own.members) > 1) or "it "
    return _capitalised(
        f"{names} never reached {_call(missed)}; {one}{_how(culprit)}, "
        f"{place_of(culprit.member.process)}. {_capitalised(rest)}."
    )


def _group(group: RankGroup) -> str:
    names, many = titles_of([member.process for member in group.members]), len(group.members) > 1
    if group.has_returned:
        return f"{names} {'have' if many else 'has'} returned from the training function"
    if not group.collective:
        return f"{names} {'stand' if many else 'stands'} {location_in(group.stack)}"
    call = _call(group.collective)
    return f"{names} {'wait' if many else 'waits'} at {call} {location_in(group.stack)}"


def _call(collective: str) -> str:
    return "the backward pass" if collective == BACKWARD else collective


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
