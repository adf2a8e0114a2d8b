"""How long a trial's steps have taken as it went on, in a few blocks."""

from array import array
from collections.abc import Iterable
from operator import add

MAX_BLOCKS = 16


class Pace:
    __slots__ = ("blocks", "steps", "steps_per_block")

    def __init__(self, blocks: Iterable[float] = (), steps: int = 0) -> None:
        self.blocks = array("d", blocks)
        """The seconds of so many steps each. The last may be short of steps."""
        self.steps = steps
        self.steps_per_block = 1
        while steps > MAX_BLOCKS * self.steps_per_block:
            self.steps_per_block *= 2

    def add(self, seconds: float) -> None:
        if self.steps % self.steps_per_block:
            self.blocks[-1] += seconds
        else:
            if len(blocks := self.blocks) == MAX_BLOCKS:
                self.blocks = array("d", map(add, blocks[::2], blocks[1::2]))
                self.steps_per_block *= 2
            self.blocks.append(seconds)
        self.steps += 1

    def means(self) -> list[float]:
        """The mean step of each full block."""
        full = self.blocks[: self.steps // self.steps_per_block]
        return [seconds / self.steps_per_block for seconds in full]
