"""Run a function once a module has been imported.

wrapt has such a hook, but this one also travels to workers that have no wrapt.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(name: str, action: Callable[[], None]) -> None:
    """Call `action` now if `name` is imported, or else in the thread that imports it."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Finder(name, action))


class _Finder:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name = name
        self._action = action
        self._searching = False
        self._fired = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # It stays on sys.meta_path: taking it off could make another thread skip a finder.
        if name != self._name or self._searching or self._fired:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            loader: Any = _Loader(spec, self._fire)
            spec.loader = loader
        return spec

    def _fire(self) -> None:
        self._fired = True
        self._action()


class _Loader:
    def __init__(self, spec: ModuleSpec, then: Callable[[], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._then = then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._then()
