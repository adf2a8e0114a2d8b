"""What `OTEL_TUNE=1` does, once Ray is being imported."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from otel_tune import api
from otel_tune.util.import_hook import after_import


def arm(value: str) -> None:
    word = value.strip("\"' ").lower()  # Docker's --env-file keeps quotes.
    if word in ("1", "true", "yes", "on"):
        after_import("ray.tune", functools.partial(_guarded, _start))
        return
    # Ray's own processes would each repeat the complaint.
    os.environ["OTEL_TUNE"] = "0"
    if word not in ("", "0", "false", "no", "off"):
        from otel_tune.util.guard import warn_once
        from otel_tune.util.redaction import clean_setting

        shown = clean_setting(value)
        warn_once(f"OTEL_TUNE={shown!r} is not one of 1, true, yes, on; using 0 (off)")


def _guarded(action: Callable[[], None]) -> None:
    """As `guard`, which every local worker would otherwise have to import."""
    try:
        action()
    except Exception as error:
        from otel_tune.util.guard import report_fault

        report_fault("switching on", error)


def _start() -> None:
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
        _guarded(_instrument_unless_on)
        original(*args, **kwargs)

    module.TuneController.__init__ = start_then_init
