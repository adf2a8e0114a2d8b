"""Measure checkpoints' time and size where Tune copies them: for a function, inside `tune.report`.

The patches are made in the worker, on classes that are pickled by name, so no pickle holds them.
"""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

Note = Callable[[bool, float, float, int | None], None]
"""Takes: is it a save, when it began, when it ended, its bytes."""
During = Callable[[bool], contextlib.AbstractContextManager[None]]
"""Is entered for the length of a transfer. Takes: is it a save."""


def checkpoint_bytes(checkpoint: Any) -> int | None:
    """The bytes of a checkpoint on a local disk. Asking a remote store would slow the trial."""
    checkpoint = getattr(checkpoint, "checkpoint", checkpoint)
    if isinstance(checkpoint, str):
        return _folder_bytes(checkpoint)
    if getattr(getattr(checkpoint, "filesystem", None), "type_name", None) != "local":
        return None
    return _folder_bytes(checkpoint.path)


def _folder_bytes(folder: str) -> int | None:
    try:
        return sum(
            os.path.getsize(os.path.join(parent, name))
            for parent, _, names in os.walk(folder)
            for name in names
        )
    except (OSError, TypeError):
        return None


def time_saves(note: Note, during: During) -> None:
    from ray.train._internal.storage import StorageContext

    persist = StorageContext.persist_current_checkpoint

    @functools.wraps(persist)
    def timed(storage: Any, checkpoint: Any, *args: Any, **kwargs: Any) -> Any:
        began = time.monotonic()
        with during(True):
            size = checkpoint_bytes(checkpoint)
            persisted = persist(storage, checkpoint, *args, **kwargs)
        note(True, began, time.monotonic(), size)
        return persisted

    StorageContext.persist_current_checkpoint = timed


def time_reads(note: Note, during: During) -> None:
    """A function restores itself, inside `with checkpoint.as_directory()` or after a download."""
    from ray.train import Checkpoint

    as_directory, to_directory = Checkpoint.as_directory, Checkpoint.to_directory

    @functools.wraps(as_directory)
    @contextlib.contextmanager
    def timed_block(checkpoint: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        began = time.monotonic()
        with during(False), as_directory(checkpoint, *args, **kwargs) as folder:
            size = _folder_bytes(folder)
            yield folder
        note(False, began, time.monotonic(), size)

    @functools.wraps(to_directory)
    def timed_download(checkpoint: Any, *args: Any, **kwargs: Any) -> Any:
        began = time.monotonic()
        with during(False):
            folder = to_directory(checkpoint, *args, **kwargs)
        note(False, began, time.monotonic(), checkpoint_bytes(checkpoint))
        return folder

    Checkpoint.as_directory, Checkpoint.to_directory = timed_block, timed_download


def note_requests(note: Callable[[], None]) -> None:
    """`get_checkpoint` is imported by name, so watch the attribute that it returns."""
    from ray.train._internal.session import _TrainSession

    def read(session: Any) -> Any:
        note()
        return vars(session)["loaded_checkpoint"]

    def write(session: Any, checkpoint: Any) -> None:
        vars(session)["loaded_checkpoint"] = checkpoint

    _TrainSession.loaded_checkpoint = property(read, write)
