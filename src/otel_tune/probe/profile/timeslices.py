"""Ask Linux to run the calling thread as soon as it wakes, in return for shorter turns."""

import contextlib
import ctypes
import os
import struct
import sys

# sched_setattr, for which C libraries have long had no function.
_NUMBERS = {"x86_64": 314, "aarch64": 274}
# `struct sched_attr`: size, policy, flags, nice, priority, runtime, deadline and period.
_LAYOUT = "IIQiIQQQ"
SHORTEST_SLICE_NANOSECONDS = 100_000


def ask_for_short_timeslices() -> None:
    """It needs no privilege, and gives no more of the CPU. Before 6.12, Linux ignores it."""
    if sys.platform != "linux" or (number := _NUMBERS.get(os.uname().machine)) is None:
        return
    with contextlib.suppress(OSError):
        if ctypes.sizeof(ctypes.c_void_p) == 8 and os.sched_getscheduler(0) == os.SCHED_OTHER:
            nice, runtime = os.getpriority(os.PRIO_PROCESS, 0), SHORTEST_SLICE_NANOSECONDS
            wanted = struct.pack(
                _LAYOUT, struct.calcsize(_LAYOUT), os.SCHED_OTHER, 0, nice, 0, runtime, 0, 0
            )
            ctypes.CDLL(None).syscall(number, 0, wanted, 0)
