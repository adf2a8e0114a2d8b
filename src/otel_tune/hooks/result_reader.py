"""Read what results say of the search: the objective, values that are not finite, and keys."""

import math
import sys
from collections.abc import Callable
from itertools import compress, repeat
from typing import Any, NamedTuple

from otel_tune.model import events as e
from otel_tune.model.evidence import REPLY
from otel_tune.util.numbers import as_float, finite, whole
from otel_tune.util.redaction import clean_text

# For each trial. When the weights turn NaN, so does every metric, and a few are proof enough.
MAX_FOLLOWED = 8
# A trial may put its step's number in its keys.
MAX_KEYS = 500
_COUNTERS = ("epoch", "epochs", "global_step", "step")


class Usual(NamedTuple):
    """A trial's results that tell `ResultReader` nothing new, provided their floats are finite."""

    trial: int
    shape: list[object]
    """The keys and then the values' types, as it arrives: with a bare duration from the probe."""
    floats: list[bool]
    """For each value."""
    metric: str | None
    """None if it has no objective."""


class _Metrics:
    """Of one trial."""

    __slots__ = ("followed", "known")

    def __init__(self) -> None:
        self.known: set[object] = set()
        """The keys that have had a value other than None, NaN or infinity."""
        self.followed: dict[str, e.Reading] = {}


class ResultReader:
    def __init__(self, plan: e.Plan, emit: Callable[[e.Event], None]) -> None:
        self._metric, self._stopping = plan.metric, plan.early_stopping
        self._emit = emit
        self._trials: dict[int, _Metrics] = {}
        self._mixes_seen: set[tuple[bool, bool]] = set()
        self._seeks_keys = plan.early_stopping is not None
        numpy = sys.modules.get("numpy")
        self._floats = repeat((float, numpy.floating) if numpy else (float,))

    def read(self, now: float, trial: int, result: dict[str, Any], objective: float | None) -> None:
        if self._seeks_keys:
            self._note_keys(now, result)
        metrics = self._trials.get(trial) or self._trials.setdefault(trial, _Metrics())
        values = result.values()
        floats = compress(values, map(isinstance, values, self._floats))
        is_odd = objective is None and self._metric and value_of(result, self._metric) is not None
        if metrics.followed or is_odd or not all(map(math.isfinite, floats)):
            self._note_changes(now, trial, result, metrics)
        for key in result.keys() - metrics.known:
            is_new = result[key] is not None and len(metrics.known) < MAX_KEYS
            if is_new and _reading(result[key]) is e.Reading.FINITE:
                metrics.known.add(key)
        if objective is not None:
            metrics.known.add(self._metric)

    def usual(self, trial: int, result: dict[str, Any]) -> Usual | None:
        """After `read` of that result. None if the next must be read too, however alike."""
        metric, floats = self._metric, next(self._floats)
        objective = None if metric is None else result.get(metric)
        is_nested = objective is None and "/" in (metric or "")
        if self._seeks_keys or self._trials[trial].followed or is_nested:
            return None
        is_plain = objective is None or isinstance(objective, (*floats, int))
        if not is_plain or type(result.get("training_iteration")) is not int:
            return None
        shape = [*result, REPLY, *map(type, result.values()), float]
        are_floats = [*map(isinstance, result.values(), self._floats)]
        return Usual(trial, shape, are_floats, None if objective is None else metric)

    def trial_ended(self, trial: int, last: dict[str, Any]) -> float | None:
        """Returns how far it got by its scheduler's measure."""
        self._trials.pop(trial, None)
        return objective_of(last, self._stopping.time_attr) if self._stopping else None

    def _note_keys(self, now: float, result: dict[str, Any]) -> None:
        keys = self._stopping[:2] if self._stopping else ()
        has_time, has_metric = (value_of(result, key) is not None for key in keys)
        if (has_time, has_metric) not in self._mixes_seen:
            self._mixes_seen.add((has_time, has_metric))
            self._emit(e.SchedulerKeysSeen(now, has_time, has_metric))
        self._seeks_keys = not (has_time and has_metric)

    def _note_changes(
        self, now: float, trial: int, result: dict[str, Any], metrics: _Metrics
    ) -> None:
        followed, floats = metrics.followed, next(self._floats)
        others = (k for k, v in result.items() if isinstance(v, floats) and not math.isfinite(v))
        for name in dict.fromkeys((self._metric, *followed, *others)):
            if not isinstance(name, str):
                continue
            reading = _reading(value_of(result, name))
            if name not in followed:
                is_crowded = len(followed) >= MAX_FOLLOWED and name != self._metric
                if is_crowded or reading in (e.Reading.FINITE, e.Reading.ABSENT):
                    continue
            elif reading is followed[name]:
                continue
            followed[name] = reading
            if reading is e.Reading.FINITE:
                del followed[name]
            shown = name if name == self._metric else clean_text(name, 100)
            beside = (name in metrics.known, _has_a_finite_loss(result))
            self._emit(e.ReadingChanged(now, trial, shown, reading, *beside))


def value_of(result: dict[str, Any], key: str) -> object:
    """Tune flattens results with `/` before a scheduler sees them."""
    value: Any = result.get(key)
    if value is None and "/" in key:
        for split in (i for i, letter in enumerate(key) if letter == "/"):
            if isinstance(inner := result.get(key[:split]), dict):
                return value_of(inner, key[split + 1 :])
    return value


def objective_of(result: dict[str, Any], metric: str | None) -> float | None:
    value = None if metric is None else value_of(result, metric)
    return None if value is None else finite(value)


def own_count(before: dict[str, Any], result: dict[str, Any]) -> tuple[int, int] | None:
    """The trial's own count of its progress, in its last result and in this one."""
    for key in _COUNTERS:
        then, now = whole(before.get(key)), whole(result.get(key))
        if then is not None and now is not None and then != now:
            return then, now
    return None


def _reading(value: Any) -> e.Reading:
    if value is None:
        return e.Reading.ABSENT
    number = as_float(value)
    return e.Reading.FINITE if number is None or math.isfinite(number) else e.Reading(str(number))


def _has_a_finite_loss(result: dict[str, Any]) -> bool:
    losses = (value for key, value in result.items() if type(key) is str and "loss" in key.lower())
    return any(finite(value) is not None for value in losses)
