"""Remember when a signal was last above each level, in a few numbers however long the call."""

from otel_tune.model.evidence import Peak

# n noisy samples leave about log(n) peaks, so only a steady decline exceeds this.
MAX_PEAKS = 12


class Peaks:
    def __init__(self) -> None:
        self._peaks: list[tuple[float, float]] = []
        """Time and value. Times rise and values fall."""

    def add(self, at: float, value: float) -> None:
        if (value := float(f"{value:.2g}")) <= 0:
            return
        peaks = self._peaks = [*(peak for peak in self._peaks if peak[1] > value), (at, value)]
        if len(peaks) > MAX_PEAKS:
            # Merge the closest pair as the higher value at the later time: never a false stall.
            index = min(range(1, len(peaks)), key=lambda i: peaks[i - 1][1] / peaks[i][1])
            peaks[index - 1 : index + 1] = [(peaks[index][0], peaks[index - 1][1])]

    def as_of(self, now: float) -> tuple[Peak, ...]:
        return tuple(Peak(round(now - at, 3), value) for at, value in self._peaks)
