"""Find the settings that set some trials apart from the others, beyond chance."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from otel_tune.model.events import Scalar
from otel_tune.timeline.trial import Trial

# That some setting fits so well by luck, over all that vary.
MAX_CHANCE = 0.1
MAX_NAMED = 3
MAX_PAIRED = 6


class SharedSetting(NamedTuple):
    text: str
    """Such as `optimizer=sgd`, or `lr >= 0.3`."""
    others: int
    """How many of the other trials have it too."""


class _Fit(NamedTuple):
    text: str
    others: frozenset[Trial]


def settings_shared(trials: Sequence[Trial], others: Sequence[Trial]) -> list[SharedSetting]:
    """Those that all of `trials` have, rarest among the others first."""
    everyone = (*trials, *others)
    varying = [
        k for k, v in trials[0].config.items() if any(t.config.get(k) != v for t in everyone)
    ]
    singles = []
    for key in varying:
        ways = (
            _Fit(text, frozenset(other for other in others if has(other.config.get(key))))
            for text, has in _descriptions(key, [trial.config.get(key) for trial in trials])
        )
        singles += sorted(ways, key=_rarity)[:1]
    singles.sort(key=_rarity)
    # A rate may be too high only for one optimizer.
    pairs = [
        _Fit(f"{one.text} with {other.text}", both)
        for one, other in combinations(singles[:MAX_PAIRED], 2)
        if len(both := one.others & other.others) < len(singles[0].others) / 2
    ]
    tries = len(varying) + math.comb(min(len(varying), MAX_PAIRED), 2)
    for fits, count in ((sorted(pairs, key=_rarity)[:1], tries), (singles, len(varying))):
        found = [
            SharedSetting(fit.text, len(fit.others))
            for fit in fits
            if _chance(len(trials), len(fit.others), len(others)) * count <= MAX_CHANCE
        ]
        if found:
            return found[:MAX_NAMED]
    return []


def _rarity(fit: _Fit) -> int:
    return len(fit.others)


def _descriptions(key: str, values: list[Scalar]) -> Iterator[tuple[str, Callable[[Scalar], bool]]]:
    if len(set(values)) == 1 and (len(values) > 1 or not isinstance(values[0], float)):
        yield f"{key}={values[0]}", lambda value: value == values[0]
    numbers = [number for value in values if (number := _number(value)) is not None]
    if len(numbers) == len(values):
        low, high = min(numbers), max(numbers)
        yield f"{key} >= {_outwards(low, math.floor)}", lambda v: (_number(v) or 0.0) >= low
        yield f"{key} <= {_outwards(high, math.ceil)}", lambda v: (_number(v) or 0.0) <= high


def _number(value: Scalar) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < 1e300 else None


def _outwards(bound: float, rounding: Callable[[float], int]) -> str:
    """To three figures, and still true of every trial."""
    if float(shown := f"{bound:.3g}") == bound or bound.is_integer():
        return f"{bound:.0f}" if bound.is_integer() and abs(bound) < 1e15 else shown
    unit = 10.0 ** (math.floor(math.log10(abs(bound))) - 2)
    return f"{rounding(bound / unit) * unit:.3g}"


def _chance(count: int, others_too: int, others: int) -> float:
    """That so many trials, drawn at random, all have a setting which only so many more do."""
    return math.prod((others_too + i) / (others + i) for i in range(1, count + 1))
