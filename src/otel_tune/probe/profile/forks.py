"""Carry the profiles of children that `multiprocessing` forks back to their parent."""

import contextlib
import json
import os
import socket
import sys
from collections.abc import Callable, Iterator

from otel_tune.model.profile import (
    PackedFrame,
    PackedProfile,
    PackedStack,
    Purpose,
    Scope,
    Spent,
    Stage,
)
from otel_tune.util.import_hook import after_import

MAX_DATAGRAM = 200_000
MAX_READS_AT_ONCE = 64


class ForkChannel:
    """A pair of sockets that never block. What finds no room is dropped."""

    def __init__(self, in_child: Callable[["ForkChannel"], None]) -> None:
        self._in_child = in_child
        self._ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._inodes = [os.fstat(end.fileno()).st_ino for end in self._ends]
        for end in self._ends:
            end.setblocking(False)
        self.is_open = True
        self.has_forked = False
        os.register_at_fork(after_in_parent=lambda: setattr(self, "has_forked", True))
        # Not after every fork: a child that is about to become another program needs no thread.
        after_import("multiprocessing.util", self._follow_children)

    def send(self, profile: PackedProfile) -> None:
        if self._is_still_ours(1):
            with contextlib.suppress(OSError):
                self._ends[1].send(json.dumps(profile).encode())

    def receive(self) -> Iterator[PackedProfile]:
        if not (self.has_forked and self._is_still_ours(0)):
            return
        with contextlib.suppress(BlockingIOError):
            for _ in range(MAX_READS_AT_ONCE):
                yield _decoded(self._ends[0].recv(MAX_DATAGRAM))

    def _follow_children(self) -> None:
        sys.modules["multiprocessing.util"].register_after_fork(self, ForkChannel._child_begins)

    def _child_begins(self) -> None:
        if self.is_open:
            self._in_child(self)

    def _is_still_ours(self, end: int) -> bool:
        """A daemon closes every descriptor, and the number may then be a file of the user's."""
        try:
            return os.fstat(self._ends[end].fileno()).st_ino == self._inodes[end]
        except OSError:
            return False


def _decoded(datagram: bytes) -> PackedProfile:
    files, frames, stacks, sections, _ = json.loads(datagram)
    return PackedProfile(
        tuple(files),
        tuple(PackedFrame(*frame) for frame in frames),
        tuple(
            PackedStack(Scope(scope), Stage(stage), Purpose(purpose), shared, own, Spent(*spent))
            for scope, stage, purpose, shared, own, spent in stacks
        ),
        sections,
        0.0,
    )
