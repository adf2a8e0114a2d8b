"""What this process holds, and the limits that really apply to it."""

import contextlib
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence

import psutil

from otel_tune.model.evidence import Headroom, ProcessStats
from otel_tune.probe.hidden_thread import HiddenThread
from otel_tune.probe.procfs import children, read

MAX_THREAD_GROUPS = 20
_DISK_TIMEOUT = 0.1

_disk_askers: list[HiddenThread] = []
"""The latest one, if any."""


def read_process_stats(folders: Sequence[str] = ()) -> ProcessStats:
    process = psutil.Process()
    return ProcessStats(
        threads=_thread_groups(),
        open_files=process.num_fds() if hasattr(process, "num_fds") else 0,
        memory=own_memory(process),
        # Every worker of a local Ray descends from the driver.
        processes=len(own_children(recursive=False)),
        headroom=(_memory_headroom(), *_disk_headroom_unless_hung(folders)),
        cores=_cores(),
    )


def own_children(*, recursive: bool) -> list[int]:
    pid = os.getpid()
    threads = {pid, *(thread.native_id or pid for thread in threading.enumerate())}
    found = children(pid, threads, recursive=recursive)
    if found is None:
        with contextlib.suppress(psutil.Error, OSError):
            return [child.pid for child in psutil.Process(pid).children(recursive)]
    return found or []


def own_memory(process: psutil.Process) -> int:
    # Objects read from Ray's store are mapped in, and would pass for growth.
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def _thread_groups() -> dict[str, int]:
    groups: dict[str, int] = {}
    for thread in threading.enumerate():
        name = type(thread).__name__
        if thread.name.startswith("otel-tune") or name in ("_MainThread", "_DummyThread"):
            continue
        if target := getattr(getattr(thread, "_target", None), "__name__", None):
            name += f"({target})"
        elif name == "Thread":
            name += f"({re.sub(r'[0-9]+', 'N', thread.name)[:60]})"
        groups[name] = groups.get(name, 0) + 1
    return dict(sorted(groups.items(), key=lambda group: -group[1])[:MAX_THREAD_GROUPS])


def _cgroup_folders(controller: str) -> Iterator[str]:
    """This process's cgroup and its ancestors, of either version."""
    for line in read("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = f"/sys/fs/cgroup/{controller}" if controllers else "/sys/fs/cgroup"
            parts = [part for part in path.split("/") if part]
            for depth in range(len(parts), -1, -1):
                yield "/".join([mount, *parts[:depth]])


def _number(*paths: str) -> int | None:
    return next((int(text) for path in paths if (text := read(path).strip()).isdigit()), None)


def _memory_headroom() -> Headroom:
    machine = psutil.virtual_memory()
    tightest = Headroom("memory", "the machine", machine.available, machine.total)
    for folder in _cgroup_folders("memory"):
        limit = _number(f"{folder}/memory.max", f"{folder}/memory.limit_in_bytes")
        if limit is None or limit >= machine.total:
            continue
        used = _number(f"{folder}/memory.current", f"{folder}/memory.usage_in_bytes") or 0
        stat = dict(line.split()[:2] for line in read(f"{folder}/memory.stat").splitlines())
        # The kernel gives the file cache up before it kills anything.
        cache = sum(
            int(stat.get(f"total_{name}", stat.get(name, 0)))
            for name in ("inactive_file", "active_file")
        )
        free = max(0, limit - used + cache)
        if free < tightest.free:
            tightest = Headroom("memory", "the cgroup", free, limit)
    return tightest


def _disk_headroom_unless_hung(folders: Sequence[str]) -> list[Headroom]:
    """A network disk that hangs must not take with it the thread that would report the hang."""
    if not folders:
        return list(_disk_headroom(()))
    found: list[Headroom] = []
    if all(asker.join(0) for asker in _disk_askers):
        asker = HiddenThread("otel-tune-disks", lambda: found.extend(_disk_headroom(folders)))
        _disk_askers[:] = [asker]
        asker.start()
        asker.join(_DISK_TIMEOUT)
    return found.copy()


def _disk_headroom(folders: Iterable[str]) -> Iterator[Headroom]:
    devices = set()
    for folder in ("/dev/shm", *folders):
        with contextlib.suppress(OSError):
            if (device := os.stat(folder).st_dev) not in devices:
                devices.add(device)
                usage = shutil.disk_usage(folder)
                resource = "shared_memory" if folder == "/dev/shm" else "disk"
                yield Headroom(resource, folder, usage.free, usage.total)


def _cores() -> float:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = float(len(affinity(0)) if affinity else os.cpu_count() or 1)
    for folder in _cgroup_folders("cpu"):
        quota = read(f"{folder}/cpu.max").split() or [
            read(f"{folder}/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
        ]
        if all(word.isdigit() for word in quota):
            cores = min(cores, int(quota[0]) / int(quota[1]))
    return cores
