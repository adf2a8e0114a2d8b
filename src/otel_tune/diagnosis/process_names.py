"""How findings and reports name a process that works for a trial."""

from collections.abc import Sequence
from typing import Protocol

from otel_tune.model.events import Process
from otel_tune.model.nested import Role
from otel_tune.util.text import plural, some

_NOUNS = {
    Role.TRIAL: "trial process",
    Role.FORKED: "forked child",
    Role.SPAWNED: "spawned child",
    Role.CONTROLLER: "Train controller",
    Role.ENV_RUNNER: "env runner",
    Role.SERVICE: "actor",
}
_NUMBERED = (Role.RANK, Role.ENV_RUNNER, Role.LEARNER)
_NAMED = (Role.PROGRAM, Role.TASK, Role.ACTOR, Role.SERVICE)


class Titled(Protocol):
    @property
    def role(self) -> Role: ...
    @property
    def name(self) -> str: ...
    @property
    def ordinal(self) -> int | None: ...


def title_of(process: Titled) -> str:
    """`rank 3`, `actor Rollouts` or `forked child`."""
    noun = _NOUNS.get(process.role, process.role.value)
    if process.role in _NUMBERED and process.ordinal is not None:
        return f"{noun} {process.ordinal}"
    return f"{noun} {process.name}".strip() if process.role in _NAMED else noun


def address_of(host: str, pid: int) -> str:
    """The host of an actor with no watcher is not known until it has been measured."""
    return f"pid {pid} on {host}" if host else f"pid {pid}"


def place_of(process: Process) -> str:
    return address_of(process.worker.host, process.worker.pid)


def titles_of(processes: Sequence[Process]) -> str:
    """`ranks 0, 1 and 2`, or `3 Sampler actors`. They must be of one kind."""
    first = processes[0]
    if len(processes) == 1:
        return title_of(first)
    noun = _NOUNS.get(first.role, first.role.value)
    if first.role in _NUMBERED and all(each.ordinal is not None for each in processes):
        return f"{noun}s {some([str(each.ordinal) for each in processes], 4)}"
    return plural(len(processes), f"{first.name} {noun}".strip() if first.role in _NAMED else noun)
