"""A series of samples that spans the whole run in bounded memory."""

from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Series(Generic[T]):
    """Keeps evenly spaced samples, the first and the latest among them."""

    def __init__(self, limit: int = 48) -> None:
        self.samples: list[T] = []
        self.seen = 0
        self._capacity = limit
        self._stride = 1

    def add(self, sample: T) -> None:
        if self.seen and (self.seen - 1) % self._stride:
            self.samples.pop()
        elif len(self.samples) > self._capacity:
            self.samples = self.samples[::2]
            self._stride *= 2
        self.samples.append(sample)
        self.seen += 1

    def resume(self, samples: Iterable[T], seen: int) -> None:
        """Go on from what another series kept of so many samples."""
        self.samples, self.seen = list(samples), seen
        while seen - 2 >= self._capacity * self._stride:
            self._stride *= 2
