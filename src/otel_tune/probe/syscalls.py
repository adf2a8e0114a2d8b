"""The system call that one of this process's threads sleeps in: its timeout, and its sockets.

Linux on x86-64 and aarch64. Elsewhere, and where /proc is closed to us, the answer is None.
"""

import contextlib
import ctypes
import os
import re
import socket
import struct
import sys
import time
from collections.abc import Iterable
from typing import NamedTuple

from otel_tune.probe.procfs import read

MAX_DESCRIPTORS = 64
# The numbers on x86-64 and on aarch64, which lacks the older calls.
_NUMBERS = {
    "futex": (202, 98),
    "nanosleep": (35, 101),
    "clock_nanosleep": (230, 115),
    "poll": (7, None),
    "ppoll": (271, 73),
    "select": (23, None),
    "pselect6": (270, 72),
    "epoll_wait": (232, None),
    "epoll_pwait": (281, 22),
    "epoll_pwait2": (441, 441),
    "restart_syscall": (219, 128),
    "read": (0, 63),
    "recvfrom": (45, 207),
    "recvmsg": (47, 212),
    "write": (1, 64),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
}
_MACHINES = ("x86_64", "aarch64")
_FUTEX_COMMAND, _FUTEX_WAIT, _FUTEX_CLOCK_REALTIME = 0x7F, 0, 0x100
_TIMER_ABSTIME = 1
# Where `struct tcp_info` holds tcpi_bytes_acked and tcpi_bytes_received.
_TCP_BYTE_COUNTS = "120xQQ"


class Syscall(NamedTuple):
    has_timeout: bool | None
    """None if that can't be told."""
    timeout: float | None = None
    """Seconds from when the call was made, or from now if `is_absolute`."""
    is_absolute: bool = False
    is_sleep: bool = False
    sockets: tuple[int, ...] = ()


def current_syscall(thread: int) -> Syscall | None:
    """None also while the thread is running."""
    name, args = _sleeping_in(f"/proc/self/task/{thread}/syscall")
    try:
        return None if name is None else _interpret(name, args)
    except (OSError, OverflowError, struct.error):  # The call has returned, and its memory is gone.
        return None


def untimed_wait_of(child: int) -> str:
    """`lock`, `pipe` or `socket` if a descendant waits on one with no timeout, and else nothing.

    Ubuntu lets only an ancestor read this, so a task beside the worker could not.
    """
    name, args = _sleeping_in(f"/proc/{child}/syscall")
    with contextlib.suppress(OSError, OverflowError, struct.error):
        match name:
            case "futex" if not args[3]:
                return "lock"
            # Python gives a socket its timeout by polling first, so these have none.
            case "read" | "recvfrom" | "recvmsg" | "write" | "sendto" | "sendmsg":
                return _kind_of_file(child, args[0])
            case "poll" if ctypes.c_int(args[2]).value < 0 and args[1]:
                return _kind_of_file(child, struct.unpack("i", _memory(args[0], 4, child))[0])
            case "ppoll" if not args[2] and args[1]:
                return _kind_of_file(child, struct.unpack("i", _memory(args[0], 4, child))[0])
    return ""


def _kind_of_file(pid: int, descriptor: int) -> str:
    kind = os.readlink(f"/proc/{pid}/fd/{descriptor}").partition(":")[0]
    return kind if kind in ("pipe", "socket") else ""


def _sleeping_in(path: str) -> tuple[str | None, list[int]]:
    """The call's name, empty if it is none that we know, and its arguments."""
    words = read(path).split()
    if len(words) < 7 or sys.maxsize < 2**32 or (machine := os.uname().machine) not in _MACHINES:
        return None, []
    column, number = _MACHINES.index(machine), int(words[0])
    name = next((name for name, numbers in _NUMBERS.items() if numbers[column] == number), "")
    return name, [int(word, 16) for word in words[1:7]]


def tcp_bytes(descriptor: int) -> int:
    """How much the peer has sent or acknowledged. Zero for other kinds of socket."""
    return sum(_socket_option(descriptor, socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_BYTE_COUNTS))


def _interpret(name: str, args: list[int]) -> Syscall:
    match name:
        case "futex" if args[1] & _FUTEX_COMMAND == _FUTEX_WAIT:
            return _timespec(args[3])
        case "futex":
            is_realtime = args[1] & _FUTEX_CLOCK_REALTIME
            return _timespec(args[3], time.CLOCK_REALTIME if is_realtime else time.CLOCK_MONOTONIC)
        case "nanosleep":
            return _timespec(args[0])._replace(is_sleep=True)
        case "clock_nanosleep":
            clock = args[0] if args[1] & _TIMER_ABSTIME else None
            return _timespec(args[2], clock)._replace(is_sleep=True)
        case "poll" | "ppoll":
            entries = _memory(args[0], 8 * min(args[1], MAX_DESCRIPTORS))
            call = _milliseconds(args[2]) if name == "poll" else _timespec(args[2])
            return _on(call, (descriptor for (descriptor,) in struct.iter_unpack("i4x", entries)))
        case "select" | "pselect6":
            count = min(args[0], 1024)
            bits = int.from_bytes(_memory(args[1], (count + 7) // 8), "little") if args[1] else 0
            call = _timespec(args[4], unit=1e-6 if name == "select" else 1e-9)
            readers = [descriptor for descriptor in range(count) if bits >> descriptor & 1]
            return _on(call._replace(is_sleep=not count), readers[:MAX_DESCRIPTORS])
        case "epoll_wait" | "epoll_pwait" | "epoll_pwait2":
            watched = re.findall(r"tfd:\s*(\d+)", read(f"/proc/self/fdinfo/{args[0]}"))
            call = _timespec(args[3]) if name == "epoll_pwait2" else _milliseconds(args[3])
            return _on(call, map(int, watched[:MAX_DESCRIPTORS]))
        case "read" | "recvfrom" | "recvmsg":
            return _transfer(args[0], socket.SO_RCVTIMEO)
        case "write" | "sendto" | "sendmsg":
            return _transfer(args[0], socket.SO_SNDTIMEO)
        case "restart_syscall":
            # Resumed after a stop signal: a timed wait, or `poll` with a timeout of -1.
            return Syscall(has_timeout=ctypes.c_int(args[2]).value != -1)
    return Syscall(has_timeout=False)


def _transfer(descriptor: int, timeout_option: int) -> Syscall:
    seconds, microseconds = _socket_option(descriptor, socket.SOL_SOCKET, timeout_option, "qq")
    timeout = seconds + microseconds / 1e6
    return _on(Syscall(timeout > 0, timeout or None), [descriptor])


def _milliseconds(argument: int) -> Syscall:
    value = ctypes.c_int(argument).value
    return Syscall(True, value / 1000) if value >= 0 else Syscall(False)


def _timespec(address: int, clock: int | None = None, unit: float = 1e-9) -> Syscall:
    """With a clock it is a moment on that clock, and without one a length of time."""
    if not address:
        return Syscall(False)
    seconds, fraction = struct.unpack("qq", _memory(address, 16))
    now = 0.0 if clock is None else time.clock_gettime(clock)
    return Syscall(True, max(0.0, seconds + fraction * unit - now), clock is not None)


def _on(call: Syscall, descriptors: Iterable[int]) -> Syscall:
    sockets = []
    for descriptor in descriptors:
        # Not `fstat`, which hangs with the network disk that the thread may be waiting for.
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{descriptor}").startswith("socket:"):
                sockets.append(descriptor)
    return call._replace(sockets=tuple(sockets))


def _memory(address: int, size: int, process: int | str = "self") -> bytes:
    """Through the kernel, so that an address that is no longer valid is an error and no crash."""
    descriptor = os.open(f"/proc/{process}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address)
    finally:
        os.close(descriptor)


def _socket_option(descriptor: int, level: int, option: int, layout: str) -> tuple[int, ...]:
    """Zeros if there is none. A `socket` object could change the descriptor's mode, or close it."""
    size = ctypes.c_uint(struct.calcsize(layout))
    value = ctypes.create_string_buffer(size.value)
    ctypes.pythonapi["getsockopt"](descriptor, level, option, value, ctypes.byref(size))
    return struct.unpack(layout, value.raw)
