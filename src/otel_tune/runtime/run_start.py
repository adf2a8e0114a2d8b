"""The first event of a run: who runs it, where, and with which settings."""

import math
import os
from collections import deque

from otel_tune.diagnosis.progress import PROGRESS_LEVELS
from otel_tune.journal.liveness import this_driver
from otel_tune.model.events import Plan, RunStarted
from otel_tune.model.evidence import ProcessStats
from otel_tune.model.version import __version__
from otel_tune.probe.nested.watcher import WatcherConfig
from otel_tune.ray_compat import capabilities
from otel_tune.runtime.launcher_ids import read_identity
from otel_tune.util.redaction.events import redact_event
from otel_tune.util.settings import Settings

# A leak across experiments shows only if each run knows how the earlier ones ended.
_earlier_runs: deque[ProcessStats] = deque(maxlen=24)


def run_started(run_id: str, started_unix: float, plan: Plan, settings: Settings) -> RunStarted:
    return redact_event(
        RunStarted(
            0.0,
            run_id,
            started_unix,
            this_driver(),
            plan,
            settings.stall_after,
            settings.ignore,
            settings.span_budget,
            read_identity(os.environ),
            os.environ.get("TRACEPARENT", "").strip()[:200],
            tuple(_earlier_runs),
            __version__,
            _kill_after(plan, settings),
        )
    )


def _kill_after(plan: Plan, settings: Settings) -> float | None:
    can_kill = not plan.standalone and capabilities.KILLING.is_available
    is_asked = settings.on_stall == "kill" and settings.kill_after < math.inf
    return settings.kill_after if can_kill and is_asked else None


def watcher_config(plan: Plan, settings: Settings) -> WatcherConfig | None:
    """None if this run does not follow its trials into other processes."""
    if plan.standalone or not (settings.nested and capabilities.NESTED.is_available):
        return None
    return WatcherConfig(
        plan.job_id, settings.stall_after, PROGRESS_LEVELS, settings.signals, settings.profile
    )


def remember_for_later_runs(at_the_end: ProcessStats) -> None:
    _earlier_runs.append(at_the_end._replace(headroom=()))
