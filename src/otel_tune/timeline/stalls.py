"""A trial's standstills, in bounded memory and with exact counts and sums."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from otel_tune.model import events as e

MAX_STALLS = 16


@dataclass(slots=True)
class Stall:
    """A standstill of one trial that raised an alert."""

    alert: e.Alerted
    since: float
    ended: float | None = None
    recovered: bool = False
    times: int = 1
    """More than 1 if shorter stalls like it were merged into it."""
    other_seconds: float = 0.0
    """How long those lasted in all."""


def thinned(stalls: list[Stall]) -> list[Stall]:
    """The latest stays. Of the others, the longest in each place stands for the rest there."""
    earlier = _merged(stalls[:-1], lambda stall: (stall.alert.key, stall.recovered))
    if len(earlier) >= MAX_STALLS:
        earlier = _merged(earlier, _phase_and_outcome)
    return earlier + stalls[-1:]


def _phase_and_outcome(stall: Stall) -> Hashable:
    return stall.alert.kind, stall.alert.details.get("phase"), stall.recovered


def _merged(stalls: list[Stall], key_of: Callable[[Stall], Hashable]) -> list[Stall]:
    longest: dict[Hashable, Stall] = {}
    for stall in stalls:
        if other := longest.get(key := key_of(stall)):
            short, long = sorted((other, stall), key=_length)
            others = long.other_seconds + short.other_seconds + _length(short)
            stall = replace(long, times=long.times + short.times, other_seconds=others)
        longest[key] = stall
    return sorted(longest.values(), key=lambda stall: stall.since)


def _length(stall: Stall) -> float:
    return 0.0 if stall.ended is None else stall.ended - stall.since
