"""Whether this trial, and not a neighbour on the same card, is using a GPU."""

import contextlib
import importlib
import os
import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple


class Card(NamedTuple):
    uuid: str
    model: str


class Visible(NamedTuple):
    """The cards that CUDA lets this process use."""

    indexes: tuple[int, ...]
    """NVML's, which follow the PCI bus."""
    is_exact: bool
    """If not, the trial's cards are only somewhere among these."""


def visible_cards(setting: str, order: str, cards: Sequence[Card]) -> Visible:
    """Read CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER as CUDA does."""
    everything = Visible(tuple(range(len(cards))), is_exact=False)
    # By default CUDA puts the fastest card first, and equal ones in the order of the bus.
    numbered_alike = order == "PCI_BUS_ID" or len({card.model for card in cards}) == 1
    indexes = []
    for name in map(str.strip, setting.split(",")):
        if name.startswith("MIG-"):  # A slice of a card, whose load is also its neighbours'.
            return everything
        if name.isdecimal() and int(name) < len(cards):
            if not numbered_alike:
                return everything
            matches = [int(name)]
        else:
            matches = [i for i, card in enumerate(cards) if card.uuid.startswith(name)]
            if not name.startswith("GPU-") or len(matches) != 1:
                break  # CUDA ignores an invalid entry, such as -1, and all after it.
        indexes += matches
    return Visible(tuple(indexes), is_exact=True)


class GpuMeter:
    def __init__(self) -> None:
        self._nvml: Any = None
        self._cards: list[Card] | None = None
        self._has_tried = False
        self.load_nvml()

    def load_nvml(self) -> None:
        """Not for a thread of ours, where an import could deadlock with one of the user's."""
        if not self._has_tried and os.environ.get("CUDA_VISIBLE_DEVICES"):
            self._has_tried = True
            with contextlib.suppress(Exception):
                self._nvml = importlib.import_module("ray._private.thirdparty.pynvml")

    def is_busy(self, pids: Collection[int], seconds: float) -> bool:
        setting = os.environ.get("CUDA_VISIBLE_DEVICES")
        if not setting or self._nvml is None:
            return False
        visible = visible_cards(setting, os.environ.get("CUDA_DEVICE_ORDER", ""), self._list())
        return any(self._uses(index, visible.is_exact, pids, seconds) for index in visible.indexes)

    def use_by(self, pids: Collection[int], seconds: float) -> dict[int, tuple[float, int]]:
        """For those that are on a card: the share of one that they kept busy, and their bytes."""
        setting, nvml = os.environ.get("CUDA_VISIBLE_DEVICES"), self._nvml
        if not setting or nvml is None:
            return {}
        visible = visible_cards(setting, os.environ.get("CUDA_DEVICE_ORDER", ""), self._list())
        found: dict[int, tuple[float, int]] = {}
        for index in visible.indexes:
            with contextlib.suppress(Exception):
                device = nvml.nvmlDeviceGetHandleByIndex(index)
                is_alone = visible.is_exact and self._is_alone_on(device)
                for process in nvml.nvmlDeviceGetComputeRunningProcesses(device):
                    if (pid := os.getpid() if is_alone else process.pid) in pids:
                        busy, memory = found.get(pid, (0.0, 0))
                        busy += self._busy_share(device, None if is_alone else pid, seconds)
                        found[pid] = (busy, memory + (process.usedGpuMemory or 0))
        return found

    def _busy_share(self, device: object, pid: int | None, seconds: float) -> float:
        """That of one process, or else of the whole card."""
        with contextlib.suppress(Exception):
            if pid is None:
                return float(self._nvml.nvmlDeviceGetUtilizationRates(device).gpu / 100)
            since = int((time.time() - seconds) * 1e6)
            samples = self._nvml.nvmlDeviceGetProcessUtilization(device, since)
            return max((s.smUtil / 100 for s in samples if s.pid == pid), default=0.0)
        return 0.0

    def _list(self) -> list[Card]:
        if self._cards is None:
            self._cards, nvml = [], self._nvml
            with contextlib.suppress(Exception):
                nvml.nvmlInit()
                devices = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
                self._cards = [
                    Card(os.fsdecode(nvml.nvmlDeviceGetUUID(d)), str(nvml.nvmlDeviceGetName(d)))
                    for d in devices
                ]
        return self._cards

    def _uses(self, index: int, is_ours: bool, pids: Collection[int], seconds: float) -> bool:
        nvml = self._nvml
        # NVMLError also means that there was no use to sample. Bindings that do not match the
        # driver raise other errors, some from ctypes.
        with contextlib.suppress(Exception):
            device = nvml.nvmlDeviceGetHandleByIndex(index)
            if is_ours and self._is_alone_on(device):
                # This also serves in containers, where NVML's pids are not ours.
                return bool(nvml.nvmlDeviceGetUtilizationRates(device).gpu)
            since = int((time.time() - seconds) * 1e6)
            samples = nvml.nvmlDeviceGetProcessUtilization(device, since)
            return any(sample.pid in pids and sample.smUtil for sample in samples)
        return False

    def _is_alone_on(self, device: object) -> bool:
        with contextlib.suppress(Exception):
            if len(self._nvml.nvmlDeviceGetComputeRunningProcesses(device)) == 1:
                with open("/proc/self/maps", "rb") as maps:
                    return any(b"/dev/nvidia-uvm" in line for line in maps)
        return False
