"""What `OTEL_TUNE=1` does, once Ray is being imported."""

import functools
import os
from collections.abc import Callable

from otel_tune.ray_compat.process import before_each_controller, is_worker
from otel_tune.startup.switch import switch_on_unless_on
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
    # Local workers inherit the variable, and only the rare one that runs a Tuner should pay.
    if is_worker():
        before_each_controller(functools.partial(_guarded, switch_on_unless_on))
    else:
        switch_on_unless_on()
