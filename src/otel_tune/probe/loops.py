"""Find the loops that a thread is in, from bytecode: the source is often not on the worker."""

import dis
import math
import sys
from collections import Counter
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from otel_tune.probe.ownership import is_standard, owner
from otel_tune.probe.stacks import Position, users_part

# Code that is generated as the trial runs would otherwise be kept for ever.
MAX_CACHED_FUNCTIONS = 256
# A decorator's wrapper is often on a stack twice, with no recursion.
MIN_RECURSION = 3
_ENDLESS_ITERATORS = ("count", "cycle")
_NAME_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")


class Loop(NamedTuple):
    code: CodeType
    start: int
    is_for: bool
    is_endless_for: bool = False

    @property
    def runs_out(self) -> bool:
        """It takes items from something that, for all we can see, has a last one."""
        return self.is_for and not self.is_endless_for


def users_loops(call_path: tuple[Position, ...]) -> list[Loop]:
    """The user's own loops that this place is in, innermost first."""
    return [loop for position in users_part(call_path) for loop in _loops_at(position)]


def all_loops(call_path: tuple[Position, ...]) -> list[Loop]:
    """Also recursion, and installed libraries' loops, which is where retries usually are.

    The standard library's are left out: each of its blocking calls has one.
    """
    depths = Counter(call_path)
    found = []
    for position in call_path:
        file = position.code.co_filename
        if owner(file) in ("user", "library") and not is_standard(file):
            found += _loops_at(position)
            if depths[position] >= MIN_RECURSION:
                found.append(Loop(position.code, position.instruction, is_for=False))
    return found


def names_on_line(position: Position) -> set[str]:
    """The variables, functions, attributes and keywords that the current line mentions."""
    code = position.code
    spans = [range(start, end) for start, end, line in code.co_lines() if line == position.line]
    names: set[str] = set()
    for step in dis.get_instructions(code):
        is_load = step.opname.startswith("LOAD_") or step.opname == "KW_NAMES"
        if is_load and any(step.offset in span for span in spans):
            value = code.co_consts[step.arg or 0] if step.opname == "KW_NAMES" else step.argval
            loaded = value if isinstance(value, tuple) else (value,)
            names.update(name for name in loaded if isinstance(name, str))
    return names


def _loops_at(position: Position) -> list[Loop]:
    code, line, at = position
    jumps, found = _jumps(code), []
    # From 3.12 exception handlers come last, so each ends in a jump back. Its target shows where
    # the handler belongs, and the jump closes a loop if it leads to the same or an earlier line.
    leaving = next((jump for jump in jumps if jump.handlers_from <= at <= jump.at), None)
    if leaving:
        found += [leaving.loop] * (leaving.to_line <= line)
        at = leaving.loop.start
    around = {j.loop for j in jumps if j.loop.start <= at <= j.at < j.handlers_from}
    return found + sorted(around, key=lambda loop: -loop.start)


class _Jump(NamedTuple):
    """A backward jump in bytecode, and the loop that it closes."""

    at: int
    loop: Loop
    to_line: int
    handlers_from: float


_jumps_by_code: dict[CodeType, list[_Jump]] = {}


def _jumps(code: CodeType) -> list[_Jump]:
    if (jumps := _jumps_by_code.get(code)) is None:
        if len(_jumps_by_code) >= MAX_CACHED_FUNCTIONS:
            _jumps_by_code.clear()
        jumps = _jumps_by_code[code] = list(_backward_jumps(code))
    return jumps


def _backward_jumps(code: CodeType) -> Iterator[_Jump]:
    lines = {at: line or 0 for start, end, line in code.co_lines() for at in range(start, end, 2)}
    is_endless_at: dict[int, bool] = {}  # By the offset of each `for` loop's head.
    names: dict[int, list[str]] = {}  # By line.
    prefix: list[int] = []
    handlers_from = math.inf
    for step in dis.get_instructions(code):
        line = lines.get(step.offset, 0)
        if step.opname in _NAME_LOADS and step.argval != "itertools":
            names.setdefault(line, []).append(step.argval)
        if step.opname == "FOR_ITER":
            is_endless = names.get(line, [""])[0] in _ENDLESS_ITERATORS
            is_endless_at |= dict.fromkeys([*prefix, step.offset], is_endless)
        prefix = [*prefix, step.offset] if step.opname == "EXTENDED_ARG" else []
        if step.opname == "PUSH_EXC_INFO" and sys.version_info >= (3, 12):
            handlers_from = min(handlers_from, step.offset)
        if "JUMP" in step.opname and (target := step.argval) <= step.offset:
            loop = Loop(code, target, target in is_endless_at, is_endless_at.get(target, False))
            yield _Jump(step.offset, loop, lines.get(target, 0), handlers_from)
