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
    __slots__ = ("original", "timers")

    def __init__(self, original: Any) -> None:
        self.original = original
        self.timers: dict[int, Timer] = {}
        """By the id of the object, which each timer keeps alive."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        timer = self.timers.get(id(instance))
        if timer and sys._getframe(1).f_globals.get("__name__", "").startswith("ray."):
            return timer
        return self.original.__get__(instance, owner)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A script's classes are pickled by value, and must load where we are not installed."""
        return operator.getitem, ((self.original,), 0)


class CallTimer:
    """`wrap` takes the bound method, and gives what Ray calls in its place."""

    def __init__(self, instance: object, name: str, wrap: Callable[[Any], Timer]) -> None:
        self._instance, self._name, self._wrap = instance, name, wrap
        self._owner = next((cls for cls in type(instance).__mro__ if name in vars(cls)), None)
        self._timer: Timer | None = None

    def attach(self) -> None:
        """May be repeated: unpickling a script's class in this process resets its methods."""
        if self._owner is None:
            return
        # The class may be immutable, and the attribute may be no method.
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
