"""Stacks on request. A process reads its own, which unlike a signal is safe while it runs."""

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Any

from otel_tune.model.evidence import ThreadStack
from otel_tune.probe.process_stats import own_children
from otel_tune.probe.stacks import current_frames, positions, to_stack
from otel_tune.probe.syscalls import untimed_wait_of
from otel_tune.probe.unnamed_files import find_unnamed, open_unnamed

MAX_THREADS = 16
_MARKER = "otel-tune-mailbox-"
_QUESTION = b"?"


class Mailbox:
    def __init__(self) -> None:
        with contextlib.suppress(OSError):
            self._descriptor = open_unnamed(_MARKER)
            self._file = os.fstat(self._descriptor)

    def serve(self) -> None:
        with contextlib.suppress(Exception):
            descriptor, ours = self._descriptor, self._file
            now = os.fstat(descriptor)
            # The user's code may have closed the descriptor, and been given its number again.
            if now.st_size == len(_QUESTION) and os.path.samestat(now, ours):
                waits = {pid: untimed_wait_of(pid) for pid in own_children(recursive=True)}
                os.pwrite(descriptor, json.dumps([_own_threads(), waits]).encode(), 0)


def _own_threads() -> list[ThreadStack]:
    """Those in the user's code. Failing any, those that Python lists."""
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    stacks = {ident: to_stack(positions(frame)) for ident, frame in current_frames().items()}
    users = [ident for ident, stack in stacks.items() if any(frame.is_users for frame in stack)]
    chosen = users or [ident for ident in stacks if ident in names]
    # Oldest first, as `names` is: a trial's own thread comes before the pools that it starts.
    order = {ident: index for index, ident in enumerate(names)}
    chosen.sort(key=lambda ident: order.get(ident, -1))
    return [ThreadStack(names.get(ident, ""), stacks[ident]) for ident in chosen[:MAX_THREADS]]


def ask(pid: int) -> Path | None:
    """Gives the place of the answer, or None if the process has no mailbox."""
    if path := find_unnamed(pid, _MARKER):
        with contextlib.suppress(OSError):
            Path(path).write_bytes(_QUESTION)
            return Path(path)
    return None


def answer_in(path: Path) -> Any:
    """Its threads, and by pid what each descendant waits on with no timeout. None until then."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
