"""One trial's stretches of time, in a form that can be coarsened without losing any."""

import math
from array import array
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from otel_tune.timeline.phases import Phase

PHASES = tuple(Phase)
_START, _END, _STEPS, _SECONDS = range(4)
_WIDTH = _SECONDS + len(PHASES)
_LAST_START, _LAST_END, _LAST_STEPS = _START - _WIDTH, _END - _WIDTH, _STEPS - _WIDTH
_LAST_SECONDS = {phase: _SECONDS + index - _WIDTH for index, phase in enumerate(PHASES)}
_EMPTY = array("d", [0.0] * _WIDTH)


class Block(NamedTuple):
    start: float
    end: float
    steps: int
    """How many steps ended in it."""
    seconds: Sequence[float]
    """In the order of `PHASES`. Only a merged block has time in several."""


class Lane:
    """Neighbours that are both shorter than the grain are merged into one block.

    Blocks are rows of one flat array: the driver keeps them for the whole run, and objects would
    take several times the memory and lengthen its garbage collections.
    """

    __slots__ = ("_last_length", "_rows")

    def __init__(self) -> None:
        self._rows = array("d")
        self._last_length = math.inf

    def __len__(self) -> int:
        return len(self._rows) // _WIDTH

    def __iter__(self) -> Iterator[Block]:
        for at in range(0, len(self._rows), _WIDTH):
            start, end, steps, *seconds = self._rows[at : at + _WIDTH]
            yield Block(start, end, int(steps), seconds)

    def lengths(self) -> Iterator[float]:
        starts, ends = self._rows[_START::_WIDTH], self._rows[_END::_WIDTH]
        return (end - start for start, end in zip(starts, ends, strict=True))

    def add(self, phase: Phase, start: float, end: float, steps: int, grain: float) -> bool:
        """True if that took a new block."""
        rows = self._rows
        is_new = end - start >= grain or self._last_length >= grain
        if is_new:
            rows += _EMPTY
            rows[_LAST_START] = start
        rows[_LAST_END] = end
        self._last_length = end - rows[_LAST_START]
        if steps:
            rows[_LAST_STEPS] += steps
        rows[_LAST_SECONDS[phase]] += end - start
        return is_new

    def add_block(self, block: Block) -> None:
        self._rows += array("d", [block.start, block.end, block.steps, *block.seconds])
        self._last_length = block.end - block.start

    def coarsen(self, grain: float) -> None:
        before, rows = self._rows, array("d")
        starts, ends = before[_START::_WIDTH], before[_END::_WIDTH]
        firsts, last_length = [], math.inf
        for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            if end - start >= grain or last_length >= grain:
                firsts.append(index)
            last_length = end - starts[firsts[-1]]
        for first, after in pairwise([*firsts, len(starts)]):
            block = before[first * _WIDTH : after * _WIDTH]
            if after > first + 1:
                sums = [sum(block[column::_WIDTH]) for column in range(_STEPS, _WIDTH)]
                block = array("d", [starts[first], ends[after - 1], *sums])
            rows += block
        self._rows, self._last_length = rows, last_length
