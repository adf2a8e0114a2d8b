"""`otel_tune.section`, which times a part of the user's own code."""

from __future__ import annotations  # Or these would be pickled too, as references to us.

import functools
import inspect
import sys
from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class Section(Protocol):
    def __enter__(self) -> None: ...

    def __exit__(self, *exception: object) -> None: ...

    def __call__(self, function: Function) -> Function: ...


def _define() -> Callable[[str], Section]:
    """What a function defines is pickled by value, so workers need not have the package."""

    def log() -> Any:
        """The probe's `SectionLog`, or None where nothing is traced."""
        worker = getattr(sys.modules.get("ray._private.worker"), "global_worker", None)
        return getattr(worker, "_otel_tune_sections", None)

    class Timer:
        """It holds no state, so threads and recursive calls can share one."""

        def __init__(self, name: str) -> None:
            self._name = name

        def __enter__(self) -> None:
            if found := log():
                found.enter(self._name)

        def __exit__(self, *exception: object) -> None:
            if found := log():
                found.leave(self._name)

        def __call__(self, function: Function) -> Function:
            if inspect.isasyncgenfunction(function) or inspect.isclass(function):
                raise TypeError(f"section can't decorate {function!r}; use `with` inside it")

            def call(*args: Any, **kwargs: Any) -> Any:
                with self:
                    return function(*args, **kwargs)

            async def wait(*args: Any, **kwargs: Any) -> Any:
                with self:
                    return await function(*args, **kwargs)

            def generate(*args: Any, **kwargs: Any) -> Any:
                return (yield from cast(Any, Resumptions(self, function(*args, **kwargs))))

            timed = generate if inspect.isgeneratorfunction(function) else call
            timed = wait if inspect.iscoroutinefunction(function) else timed
            return cast("Function", functools.wraps(function)(timed))

    class Resumptions:
        """Times a generator while it runs, and not while its consumer does."""

        def __init__(self, timer: Timer, generator: Generator[Any, Any, Any]) -> None:
            self.send, self.throw = timer(generator.send), timer(generator.throw)
            self.close = generator.close

        def __iter__(self) -> Resumptions:
            return self

        def __next__(self) -> Any:
            return self.send(None)

    def section(name: str) -> Section:
        """Time a block or a function under this name. It does nothing when tracing is off.

        with section("load"): ...

        @section("validate")
        def validate(): ...
        """
        if not isinstance(name, str):
            raise TypeError(f'section takes a name, as in section("load"), not {name!r}')
        return Timer(str.__str__(name)[:100])

    return section


section = _define()
