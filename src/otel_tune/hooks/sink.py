"""What the hooks need of whoever records a run."""

from collections.abc import Callable
from typing import Any, Protocol

from otel_tune.model.events import DriverCall, Event, Failure, Heartbeat, Plan, RunStatus
from otel_tune.model.evidence import ProbeSample
from otel_tune.probe.span_parent import Parent
from otel_tune.util.run_clock import RunClock
from otel_tune.util.settings import Settings

HeartbeatSource = Callable[[bool], Heartbeat]
"""Gives the driver's time since it was last asked. Its argument says that this is the last."""


class Sink(Protocol):
    run_id: str
    settings: Settings
    clock: RunClock
    emit: Callable[[Event], None]
    now: Callable[[], float]

    def parent_of(self, trial_id: str) -> Parent | None: ...

    def start(
        self,
        heartbeat: HeartbeatSource,
        local_post: Callable[[int], ProbeSample | None] | None,
        take_calls: Callable[[], list[DriverCall]] = list,
    ) -> None:
        """`local_post` stands in for the cluster's mailbox when trials run in this process."""

    def finish(self, status: RunStatus, failure: Failure | None) -> None: ...


OpenSink = Callable[[Plan, Any, float], Sink]
"""Also takes the pyarrow file system that `plan.path` is on, and how long ago the run began."""
