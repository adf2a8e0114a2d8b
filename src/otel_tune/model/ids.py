"""Trace and span ids, derived so that a worker, the driver and a replay all agree.

Drawing them from `random`, as the SDK does, would shift a seeded search.
"""

import hashlib
from typing import NamedTuple


class Root(NamedTuple):
    """The root span of a trace."""

    trace_id: int
    span_id: int

    def descendant(self, sequence: int) -> int:
        # An odd step visits every 64-bit value once.
        return (self.span_id + sequence * 0x9E3779B97F4A7C15) % 2**64 or 1


def experiment_root(run_id: str) -> Root:
    return _root(run_id)


def trial_root(run_id: str, trial_id: str) -> Root:
    return _root(f"{run_id}/{trial_id}")


def _root(name: str) -> Root:
    digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=24).digest()
    return Root(int.from_bytes(digest[:16], "big"), int.from_bytes(digest[16:], "big"))
