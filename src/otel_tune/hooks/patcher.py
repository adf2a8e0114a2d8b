"""Make patches, and undo them."""

import inspect
from collections.abc import Callable
from typing import Any

from otel_tune.util.capability import resolve


class Patcher:
    def __init__(self) -> None:
        self._made: dict[str, tuple[object, str, object, object]] = {}

    def patch(self, target: str, wrap: Callable[[Any], object]) -> None:
        """Replace `module:attribute.path` with `wrap` of it, unless that has been done."""
        if target in self._made:
            return
        owner, name = resolve(target)
        original = inspect.getattr_static(owner, name)
        wrapper = wrap(original)
        setattr(owner, name, wrapper)
        self._made[target] = (owner, name, original, wrapper)

    def undo(self) -> None:
        """A patch that someone has since wrapped stays, inert: undoing it would remove theirs."""
        for target, (owner, name, original, wrapper) in list(self._made.items()):
            if inspect.getattr_static(owner, name, None) is wrapper:
                setattr(owner, name, original)
                del self._made[target]
