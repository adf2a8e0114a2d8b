"""Time the calls that Ray makes to one object's method, in a way that nothing else can see.

The object is left alone, since users compare, copy and pickle it. The method's place in its class
is taken by a descriptor that hands the original to everyone but Ray, and pickles as the original.
"""

import contextlib
import operator
import sys
import threading
from collections.abc import Callable
from typing import Any

Timer = Callable[..., Any]
_lock = threading.Lock()  # Experiments on several threads may share a class.


class _Interceptor:
    """The descriptor that replaces the method in its class."""

    __slots__ = ("original", "timers")

    def __init__(self, original: Any) -> None:
        self.original = original
        self.timers: dict[int, Timer] = {}
        """By `id(instance)`. Each timer keeps its instance alive, so no id is reused."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        timer = self.timers.get(id(instance))
        if timer and sys._getframe(1).f_globals.get("__name__", "").startswith("ray."):
            return timer
        return self.original.__get__(instance, owner)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the original: a script's classes go by value, and must load without us."""
        return operator.getitem, ((self.original,), 0)


class CallTimer:
    """Times one method of one object. Ray calls `wrap(bound_method)` in its place."""

    def __init__(self, instance: object, name: str, wrap: Callable[[Any], Timer]) -> None:
        self._instance, self._name, self._wrap = instance, name, wrap
        self._owner = next((cls for cls in type(instance).__mro__ if name in vars(cls)), None)
        self._timer: Timer | None = None

    def attach(self) -> None:
        """May be repeated: unpickling a script's class in this process resets its methods."""
        if self._owner is None:
            return
        # The class may be immutable, and the attribute may not be a method.
        with _lock, contextlib.suppress(TypeError, AttributeError):
            found = vars(self._owner).get(self._name)
            interceptor = found if type(found) is _Interceptor else _Interceptor(found)
            if id(self._instance) not in interceptor.timers:
                method = interceptor.original.__get__(self._instance, type(self._instance))
                self._timer = interceptor.timers[id(self._instance)] = self._wrap(method)
            if interceptor is not found:
                type.__setattr__(self._owner, self._name, interceptor)

    def detach(self) -> None:
        with _lock:
            found = vars(self._owner).get(self._name) if self._owner else None
            if self._owner is None or type(found) is not _Interceptor:
                return
            if found.timers.get(id(self._instance), ...) is self._timer:
                del found.timers[id(self._instance)]
            if not found.timers:
                type.__setattr__(self._owner, self._name, found.original)
