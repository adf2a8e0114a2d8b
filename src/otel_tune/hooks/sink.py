"""What the hooks need of whoever records a run."""

from collections.abc import Callable
from typing import Any, Protocol

from otel_tune.hooks.killer import Killer
from otel_tune.model.events import DriverCall, Event, Failure, Heartbeat, Plan, RunStatus
from otel_tune.model.evidence import ProbeSample
from otel_tune.probe.probe import ProbeConfig
from otel_tune.util.run_clock import RunClock
from otel_tune.util.settings import Settings

Unstamped = tuple[Any, ...]
"""An event's type, `time.monotonic()`, and its other fields. The recorder makes the event."""
HeartbeatSource = Callable[[bool], Heartbeat]
"""Gives the driver's time since it was last asked. Its argument says that this is the last."""
LocalPosts = Callable[[int], ProbeSample | None]
"""Gives an actor's latest sample in place of the GCS, when trials run in this process."""


class Sink(Protocol):
    run_id: str
    progress_levels: dict[str, float]
    settings: Settings
    clock: RunClock
    emit: Callable[[Event | Unstamped], None]
    now: Callable[[], float]

    def probe_config(self, trial_id: str, trial: int, actor: int) -> ProbeConfig: ...

    def start(
        self,
        heartbeat: HeartbeatSource,
        local_post: LocalPosts | None,
        take_calls: Callable[[], list[DriverCall]] = list,
        killer: Killer | None = None,
    ) -> None: ...

    def finish(self, status: RunStatus, failure: Failure | None) -> None: ...


OpenSink = Callable[[Plan, Any, float], Sink]
"""Also takes the pyarrow file system that `plan.path` is on, and how long ago the run began."""
