"""The CPU, memory and GPU that a worker and its descendants use."""

import contextlib
import json
import os
import time
from collections.abc import Iterator

import psutil

from otel_tune.model.nested import ChildProcess, Role, Usage
from otel_tune.probe.gpu import GpuMeter
from otel_tune.probe.process_stats import own_children, own_memory
from otel_tune.probe.procfs import scheduling

MAX_CHILDREN = 64
_SPAWNED = ("multiprocessing.spawn", "multiprocessing.forkserver", "popen_loky")
# Python starts one beside the first spawned child. It does no work for anybody.
_BOOKKEEPER = "resource_tracker"


def measure(gpu: GpuMeter, thread: int, seconds: float) -> tuple[Usage, tuple[ChildProcess, ...]]:
    """This process, with the wait for a core of that thread. GPU use is of the last `seconds`."""
    children = tuple(_children())
    on_gpu = gpu.use_by({os.getpid(), *(child.pid for child in children)}, seconds)

    def with_gpu(pid: int, usage: Usage) -> Usage:
        busy, memory = on_gpu.get(pid, (None, None))
        return usage._replace(gpu_busy=busy, gpu_memory=memory)

    own = with_gpu(os.getpid(), _usage(psutil.Process(), thread))
    return own, tuple(child._replace(usage=with_gpu(child.pid, child.usage)) for child in children)


def measure_from_outside(pid: int) -> str:
    """For an actor that has no watcher. Runs as a Ray task on its node."""
    process = psutil.Process(pid)
    usage = _usage(process, pid)
    cpu_seconds = usage.cpu_seconds + sum(process.cpu_times()[2:4])
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            cpu_seconds += sum(child.cpu_times()[:4])
    return json.dumps([os.uname().nodename, usage._replace(cpu_seconds=cpu_seconds)])


def _usage(process: psutil.Process, thread: int) -> Usage:
    waited = scheduled.waited if (scheduled := scheduling(process.pid, thread)) else 0.0
    return Usage(round(sum(process.cpu_times()[:2]), 2), round(waited, 2), own_memory(process))


def _children() -> Iterator[ChildProcess]:
    for pid in own_children(recursive=True)[:MAX_CHILDREN]:
        with contextlib.suppress(psutil.Error, OSError):
            child = psutil.Process(pid)
            with child.oneshot():
                usage, name = _usage(child, pid), child.name()
                # Only to tell its role. A command line may hold a password, so it is not posted.
                command = " ".join(child.cmdline())
                # Read last: a dying process loses it with its memory, before it is a zombie.
                if not command or _BOOKKEEPER in command:
                    continue
                role = _role_of(command)
                age = round(max(0.0, time.time() - child.create_time()), 2)
                shown = name if role is Role.PROGRAM else ""
                yield ChildProcess(pid, child.ppid(), age, role, shown, usage)


def _role_of(command: str) -> Role:
    if any(mark in command for mark in _SPAWNED):
        return Role.SPAWNED
    # A fork keeps the title that Ray gave its parent.
    return Role.FORKED if command.startswith("ray::") else Role.PROGRAM
