"""Inspect a worker from another process on its node. Runs as a Ray task that needs no CPU."""

import contextlib
import json
import shutil
import subprocess
import time

import psutil

from otel_tune.model.evidence import ChildStack, Inspection, ProbeSample
from otel_tune.probe.procfs import Scheduling, scheduling, thread_ids
from otel_tune.probe.stack_dumps import dump_stack

MAX_CHILDREN = 8
_WINDOW = 0.4
# A thread that wants the GIL wakes every 5 ms to ask for it. Any other wait is far quieter.
_GIL_WAKES_IN_WINDOW = 8
_LONGEST_ASKING = 0.0002


def inspect_worker(seen: ProbeSample, silent: bool, may_signal: bool) -> str:
    try:
        return json.dumps(_inspect(seen, silent, may_signal))
    except psutil.NoSuchProcess:
        return json.dumps(Inspection("gone"))


def _inspect(seen: ProbeSample, silent: bool, may_signal: bool) -> Inspection:
    pid = seen.worker.pid
    status = psutil.Process(pid).status()
    if status in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
        return Inspection("frozen")
    if status == psutil.STATUS_ZOMBIE:
        return Inspection("gone")
    users_thread, probe_thread = seen.thread_ids
    children = {} if silent else dict(seen.waiting_children)
    threads = thread_ids(pid) if silent else []
    watched = [*((pid, thread) for thread in threads), *((child, child) for child in children)]
    before = {thread: scheduling(process, thread) for process, thread in watched}
    time.sleep(_WINDOW)
    change = {
        thread: Scheduling(after.ran - earlier.ran, 0.0, after.turns - earlier.turns)
        for process, thread in watched
        if (after := scheduling(process, thread)) and (earlier := before[thread])
    }

    may_dump = may_signal and seen.dump_fd is not None
    if silent:
        if not change:  # Without /proc, assume that a busy, silent process holds the GIL.
            cores = psutil.Process(pid).cpu_percent(_WINDOW) / 100
            return Inspection("gil_held" if cores > 0.5 else "alive", cores=cores)
        if probe_thread not in change or change[probe_thread].turns < _GIL_WAKES_IN_WINDOW:
            return Inspection(
                "alive", cores=round(sum(t.ran for t in change.values()) / _WINDOW, 2)
            )
        # Threads that want the lock run only to ask for it, so a busy one is its holder or helper.
        busy = [
            thread
            for thread, did in change.items()
            if did.ran > max(_WINDOW / 10, _LONGEST_ASKING * did.turns)
        ]
        holder = busy[0] if len(busy) == 1 else None
        stack = dump_stack(pid, holder) if may_dump else ()
        return Inspection(
            "gil_held", stack, native=_native_frames(pid, holder) if may_signal else ()
        )

    asleep = [child for child in children if child in change and not change[child].turns]
    stacks = []
    for child in asleep[:MAX_CHILDREN]:
        with contextlib.suppress(psutil.Error):
            stack = dump_stack(child, child) if may_dump else ()
            stacks.append(ChildStack(child, psutil.Process(child).name(), stack, children[child]))
    # An idle pool worker waits with no timeout too, but not in the user's code.
    stacks.sort(key=lambda child: not any(frame.is_users for frame in child.stack))
    native = _native_frames(pid, users_thread) if may_signal else ()
    return Inspection("alive", children=tuple(stacks), native=native)


def _native_frames(pid: int, thread: int | None) -> tuple[str, ...]:
    """The frames of C code below the innermost Python one, if py-spy is here and may attach."""
    program = shutil.which("py-spy")
    if program is None:
        return ()
    try:
        command = [program, "dump", "--native", "--json", "--pid", str(pid)]
        done = subprocess.run(command, capture_output=True, timeout=10, check=True)
        threads = json.loads(done.stdout)
        wanted = (t for t in threads if (t["os_thread_id"] == thread if thread else t["owns_gil"]))
        frames = next(wanted)["frames"]
        native = []
        for frame in frames[:12]:
            if frame["filename"].endswith(".py"):
                break
            native.append(f"{frame['name']} ({frame['short_filename'] or frame['filename']})")
        return tuple(native)
    except (OSError, subprocess.SubprocessError, ValueError, LookupError, StopIteration):
        return ()
