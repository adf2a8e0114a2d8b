"""What may be different in a replay."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_tune.model.events import Resources
from otel_tune.timeline.phases import Phase


class Cut(NamedTuple):
    """Time that trials no longer spend."""

    phases: tuple[Phase, ...]
    seconds: float | Mapping[str, float]
    """By trial id, or in all. A sum is shared out by each trial's time in those phases."""
    trials: tuple[str, ...] = ()
    """Those that share a sum. By default all do."""


class Asha(NamedTuple):
    """The arguments of Tune's `ASHAScheduler`, on `training_iteration` and with one bracket."""

    grace_period: int = 1
    reduction_factor: float = 4.0
    max_t: int | None = None
    """By default the longest trial's."""


class Change(NamedTuple):
    """Whatever is left at its default stays as it was recorded."""

    cluster: Resources = {}  # noqa: RUF012
    """New totals, on machines like the recorded ones."""
    request: Resources = {}  # noqa: RUF012
    """New amounts for each trial."""
    max_concurrent: int | None = None
    """0 lifts the limit."""
    max_pending: int | None = None
    reuse_actors: bool | None = None
    asha: Asha | None = None
    cuts: tuple[Cut, ...] = ()
    driver_seconds: float = 0.0
    """Work that the driver no longer does."""
    drops_pauses: bool = False
    frees_held: bool = False
    """Nothing outside the experiment holds resources."""

    def plus(self, other: "Change") -> "Change":
        changed = {k: v for k, v in other._asdict().items() if v != self._field_defaults[k]}
        return self._replace(**changed)._replace(
            cluster=self.cluster | other.cluster,
            request=self.request | other.request,
            cuts=self.cuts + other.cuts,
            driver_seconds=self.driver_seconds + other.driver_seconds,
        )


class Refusal(Exception):
    """The simulator can't answer. The message says why, as a sentence for the user."""


def without(phase: Phase, seconds: float | Mapping[str, float], *trials: str) -> Change:
    """The run with one `Cut`."""
    return Change(cuts=(Cut((phase,), seconds, trials),))
