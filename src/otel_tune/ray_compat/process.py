"""What kind of Ray process this is. Every local worker imports this, so it imports nothing more."""

import functools
import sys
from collections.abc import Callable
from typing import Any

STARTS_RAY = "_ray_auto_init"
"""The function in which Tune starts a cluster, if the script has not."""


def is_worker() -> bool:
    ray = sys.modules["ray"]
    try:
        return bool(ray._private.worker.global_worker.mode == ray.WORKER_MODE)
    except AttributeError:  # `capabilities.WORKER_MODE` is lost.
        return False


def before_each_controller(action: Callable[[], None]) -> None:
    module = sys.modules.get("ray.tune.execution.tune_controller")
    if module is None:
        return
    original = module.TuneController.__init__

    @functools.wraps(original)
    def act_then_init(*args: Any, **kwargs: Any) -> None:
        action()
        original(*args, **kwargs)

    module.TuneController.__init__ = act_then_init


def has_loaded_a_framework() -> bool:
    """One that takes a worker many seconds to import."""
    return any(name in sys.modules for name in ("torch", "tensorflow", "jax"))
