"""Turn a snapshot of a thread into a stack to count, and tell what it is for."""

from collections.abc import Mapping
from types import CodeType
from typing import Any, NamedTuple

from otel_tune.model.evidence import Frame, Stack
from otel_tune.model.libraries import purpose_of_function, purpose_of_stack
from otel_tune.model.profile import Purpose
from otel_tune.model.tally import OTHER
from otel_tune.probe.ownership import owner
from otel_tune.probe.profile.native_calls import callees, resolve
from otel_tune.probe.stacks import Snapshot

MAX_DEPTH = 96
MAX_KNOWN = 10_000
MAX_NAME_LENGTH = 200
_IMPORTING = Frame("(import)", "", 0, False)


class _Known(NamedTuple):
    """What is the same at each visit to one instruction."""

    frame: Frame
    owner: str
    role: tuple[bool, Purpose | None]
    code: CodeType
    """Kept, so that its id is not given to another."""


class Folded(NamedTuple):
    stack: Stack
    purpose: Purpose | None
    has_users_code: bool


class StackFolder:
    def __init__(self) -> None:
        self._known: dict[tuple[int, int], _Known] = {}
        self._callees: dict[int, dict[int, tuple[str, ...]]] = {}

    def fold(self, snapshot: Snapshot, *, is_driver: bool = False) -> Folded:
        if len(self._known) > MAX_KNOWN:
            self._known, self._callees = {}, {}
        known = self._known
        path = [
            known.get((id(code), at)) or self._learn(code, at, names)
            for code, at, names in reversed(snapshot)
        ]
        path = path[_start_of_tunes_loop(path) if is_driver else _start_of(path) :]
        stack, roles = [], []
        for each in path:
            if each.owner == "plumbing":
                continue
            roles.append(each.role)
            if each.role[1] is Purpose.IMPORTING:  # Its depths say nothing that a user can act on.
                stack.append(_IMPORTING)
                break
            stack.append(each.frame)
        else:
            if path and path[-1].frame.is_users and (native := self._native_call(*snapshot[0])):
                stack.append(native[0])
                roles.append((False, native[1]))
        if len(stack) > MAX_DEPTH:
            stack[MAX_DEPTH // 2 : -MAX_DEPTH // 2] = [OTHER]
        return Folded(tuple(stack), purpose_of_stack(roles), any(role[0] for role in roles))

    def _learn(self, code: CodeType, at: int, names: Mapping[str, Any]) -> _Known:
        file, module = code.co_filename, str(names.get("__name__"))
        whose = owner(file)
        if file.startswith("<") and whose == "user" and module != "__main__":
            whose = "library"  # Generated, as a dataclass's methods are.
        if whose == "ours" or module.startswith("ray.util.tracing"):
            whose = "plumbing"
        lines = (line for start, end, line in code.co_lines() if start <= at < end)
        name = getattr(code, "co_qualname", code.co_name).replace("<locals>.", "")
        line = next(lines, None) or code.co_firstlineno
        frame = Frame(name[-MAX_NAME_LENGTH:], file, line, whose == "user")
        purpose = None if frame.is_users else purpose_of_function(module, code.co_name)
        known = self._known[id(code), at] = _Known(frame, whose, (frame.is_users, purpose), code)
        return known

    def _native_call(
        self, code: CodeType, at: int, names: Mapping[str, Any]
    ) -> tuple[Frame, Purpose] | None:
        """Only one that the table knows, such as `time.sleep` or `pickle.dump`."""
        if id(code) not in self._callees:
            self._callees[id(code)] = callees(code)
        called = resolve(self._callees[id(code)].get(at, ()), names)
        if called and (purpose := purpose_of_function(*called, exactly=True)):
            return Frame(".".join(called).lstrip("_"), "", 0, False), purpose
        return None


def _start_of_tunes_loop(path: list[_Known]) -> int:
    """The script that called `fit` would otherwise be the user's line for all of Tune's work."""
    return next((index for index, each in enumerate(path) if each.owner == "ray"), 0)


def _start_of(path: list[_Known]) -> int:
    """Past what leads up to the work: a thread's start, Ray's calls, a forked child's parent."""
    start, first_users = 0, None
    for index, each in enumerate(path):
        if each.code.co_name == "_bootstrap" and each.frame.file.endswith("process.py"):
            start, first_users = index + 1, None
        elif first_users is None and each.frame.is_users:
            first_users = index
    # A library that calls the user's code, as a loader's worker does, tells what that is for.
    for index in range(start, len(path) if first_users is None else first_users):
        if path[index].role[1] in (Purpose.LOADER, Purpose.COMPUTE):
            return index
    return max(start, len(path) - 6) if first_users is None else first_users
