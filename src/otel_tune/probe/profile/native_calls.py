"""Name the C function that a frame is calling. It has no frame of its own, so ask the bytecode."""

import dis
from collections.abc import Mapping
from types import BuiltinFunctionType, CodeType, ModuleType

# Reading a longer function would hold up the sampling.
MAX_CODE_BYTES = 20_000
_NAMES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_METHOD")


def callees(code: CodeType) -> dict[int, tuple[str, ...]]:
    """By the offset of each call, the dotted name that it calls, if it is one."""
    if len(code.co_code) > MAX_CODE_BYTES:
        return {}
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    found = {}
    for index, call in enumerate(instructions):
        if call.opname in _CALLS:
            found[call.offset] = name = _dotted_name(instructions, index)
            # Python 3.11 makes some calls one instruction early.
            if instructions[index - 1].opname == "PRECALL":
                found[instructions[index - 1].offset] = name
    return found


def resolve(name: tuple[str, ...], names: Mapping[str, object]) -> tuple[str, str] | None:
    """The module and the function, given the frame's globals. No code of the user's is run."""
    first = names.get(name[0]) if name else None
    if len(name) == 2:  # A module that is imported inside the function is known by its name.
        return first.__name__ if type(first) is ModuleType else name[0], name[1]
    if len(name) == 1 and type(first) is BuiltinFunctionType:
        return first.__module__ or "", first.__name__
    return ("builtins", name[0]) if len(name) == 1 and first is None else None


def _dotted_name(instructions: list[dis.Instruction], call: int) -> tuple[str, ...]:
    # The call's expression begins where the instructions up to the call leave one value.
    start, depth = call + 1, 0
    while depth != 1 and start > 0:
        start -= 1
        depth += dis.stack_effect(instructions[start].opcode, instructions[start].arg, jump=False)
    first, *rest = (each for each in instructions[start : call + 1] if each.opname != "PUSH_NULL")
    if not (first.opname.startswith(_NAMES) and isinstance(first.argval, str)):
        return ()
    name = [first.argval]
    for each in rest:
        if each.opname not in _ATTRIBUTES:
            break
        name.append(each.argval)
    return tuple(name)
