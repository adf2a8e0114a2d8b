"""Whose code a file is: the user's, a library's, Ray's or ours."""

import contextlib
import functools
import inspect
import os
import re
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType

_INSTALLED = re.compile(r".*-packages/([^/]+)")
_MAX_VISITED = 2000

# The probe is pickled by value, so each actor class and task takes along what is here by then.
# These are names and not paths, because a worker may have a package installed somewhere else.
_users_packages: set[str] = set()


def owner(file: str) -> str:
    """`ray`, `ours`, `library` or `user`."""
    path = file.replace("\\", "/")
    if "/otel_tune/" in path and "/otel_tune/demo/" not in path:
        return "ours"
    ray_home = os.path.dirname(getattr(sys.modules.get("ray"), "__file__", None) or "/ray/")
    if "-packages/ray/" in path or path.startswith((ray_home + "/", "python/ray/")):
        return "user" if "/examples/" in path else "ray"
    if package := package_of(path):
        return "user" if package in _users_packages else "library"
    return "library" if is_standard(file) else "user"


def is_standard(file: str) -> bool:
    """Whether it is part of Python's standard library."""
    home = os.path.dirname(os.__file__) + os.sep
    return file.startswith((home, "<frozen")) and not package_of(file)


def claim_package_of(code: object) -> None:
    """Count the installed package that defines this function, class or object as the user's."""
    with contextlib.suppress(Exception):  # Looking at a user's object can run the user's code.
        for file in filter(None, map(_file_of, defining_code(code))):
            if owner(file) == "library" and (package := package_of(file)):
                _users_packages.add(package)


def claim_packages(names: Iterable[str]) -> None:
    _users_packages.update(names)


def users_packages() -> list[str]:
    return sorted(_users_packages)


def package_of(file: str) -> str | None:
    found = _INSTALLED.match(file.replace("\\", "/"))
    return found[1] if found else None


def defining_code(outermost: object) -> Iterator[FunctionType | type]:
    """The functions and classes inside Tune's wrappers: `with_parameters`, `with_resources`..."""
    pending = [outermost]
    seen: set[int] = set()
    while pending and len(seen) < _MAX_VISITED:
        code = pending.pop()
        if id(code) in seen:
            continue
        seen.add(id(code))
        if isinstance(code, functools.partial):
            pending.append(code.func)
        elif isinstance(code, MethodType):
            pending.append(code.__func__)
        elif isinstance(code, FunctionType):
            if (inner := inspect.unwrap(code)) is not code:
                pending.append(inner)
            elif _is_tunes(code.__module__):
                pending += filter(callable, _closed_over(code))
            else:
                yield code
        elif not isinstance(code, type):
            pending.append(type(code))
        elif _is_tunes(code.__module__):
            pending += [*code.__bases__, *filter(inspect.isfunction, vars(code).values())]
        else:
            yield code


def _file_of(code: FunctionType | type) -> str | None:
    if isinstance(code, FunctionType):
        return code.__code__.co_filename
    return getattr(sys.modules.get(code.__module__), "__file__", None)


def _is_tunes(module: str | None) -> bool:
    return (module or "").startswith(("ray.tune.trainable.", "ray.tune.registry"))


def _closed_over(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The cell is empty.
            yield cell.cell_contents
