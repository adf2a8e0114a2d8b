"""What `OTEL_TUNE=1` does, once Ray is being imported."""

import functools
import os
import sys
from typing import Any

from otel_tune import api
from otel_tune.guard import guard
from otel_tune.import_hook import after_import


def arm(value: str) -> None:
    if value.lower() in ("1", "true", "yes", "on"):
        after_import("ray.tune", _start)
        return
    print(
        f"otel-tune: OTEL_TUNE={value!r} is not one of 1, true, yes, on; using 0 (off)",
        file=sys.stderr,
    )
    # Ray's own processes would each repeat the line.
    os.environ["OTEL_TUNE"] = "0"


def _start() -> None:
    # This runs inside the user's `import ray.tune`.
    with guard("switching on"):
        ray = sys.modules["ray"]
        if ray._private.worker.global_worker.mode == ray.WORKER_MODE:
            _start_with_first_controller()
        else:
            _instrument_unless_on()


def _instrument_unless_on() -> None:
    # An earlier instrument() call may have brought providers of its own.
    if not api.is_on():
        api.instrument()


def _start_with_first_controller() -> None:
    """Local workers inherit the variable, and only the rare one that runs a Tuner should pay."""
    module = sys.modules.get("ray.tune.execution.tune_controller")
    if module is None:
        return
    original = module.TuneController.__init__

    @functools.wraps(original)
    def start_then_init(*args: Any, **kwargs: Any) -> None:
        with guard("switching on"):
            _instrument_unless_on()
        original(*args, **kwargs)

    module.TuneController.__init__ = start_then_init
