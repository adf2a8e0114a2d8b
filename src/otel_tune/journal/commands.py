"""Commands to a live driver, as files in its run's folder. No port is opened for them.

A driver obeys only a file that belongs to the folder's owner, and that nobody else can write.
"""

import contextlib
import os
import secrets
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from otel_tune.journal.reader import RecordingError
from otel_tune.journal.store import write_whole
from otel_tune.model.events import Name

# A driver looks twice a second. The rest is for a shared disk's caches.
TAKEN_WITHIN = 15.0
# Starting a process on the trial's node, a busy driver and ending the tree each have a deadline.
ANSWERED_WITHIN = 180.0
# A driver that was suspended must not obey what somebody has long given up on.
EXPIRES_AFTER = 120.0
MAX_BYTES = 4096
_COMMAND, _ANSWER = ".command", ".answer"
_POLL = 0.1


class Verb(Name):
    STACKS = "stacks"
    KILL = "kill"


class Command(msgspec.Struct, frozen=True):
    verb: Verb
    trial_id: str
    sent_unix: float


class Answer(msgspec.Struct, frozen=True):
    is_done: bool
    text: str


def send(folder: Path, verb: Verb, trial_id: str) -> Answer:
    """From the command line. Raises `RecordingError` if no driver answers."""
    command = folder / (secrets.token_hex(8) + _COMMAND)
    answer = command.with_suffix(_ANSWER)
    if folder.stat().st_uid != os.geteuid():
        raise RecordingError("only the user who started a run may do that")
    try:
        write_whole(
            command, msgspec.json.encode(Command(verb, trial_id, time.time())), shared=False
        )
        if not _comes_true(lambda: not command.exists(), TAKEN_WITHIN) and _remove(command):
            raise RecordingError(
                f"the driver has not taken the request in {TAKEN_WITHIN:.0f} s, so nothing was "
                "done. It may be stopped or from an earlier release, or this may be a copy of its "
                "recording."
            )
        if not _comes_true(answer.exists, ANSWERED_WITHIN):
            raise RecordingError("the driver took the request, and has not answered")
        return msgspec.json.decode(answer.read_bytes(), type=Answer)
    finally:
        _remove(command)
        _remove(answer)


def take(folder: Path) -> Iterator[tuple[Path, Command]]:
    """In the driver: each command that is due, with the place for its answer."""
    for path in folder.glob("*" + _COMMAND):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            command = _read_if_owners(path, folder)
            # Whoever removes the file has it: the driver to obey it, or the sender to withdraw it.
            if command and _remove(path) and time.time() - command.sent_unix < EXPIRES_AFTER:
                yield path.with_suffix(_ANSWER), command


def reply(place: Path, answer: Answer) -> None:
    # Under a name that nobody can foresee, so not through a link that somebody has put there.
    partial = place.with_name(secrets.token_hex(8))
    with contextlib.suppress(OSError):
        write_whole(partial, msgspec.json.encode(answer), shared=False)
        partial.replace(place)


def _read_if_owners(path: Path, folder: Path) -> Command | None:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        found = os.fstat(file.fileno())
        is_private = stat.S_ISREG(found.st_mode) and not found.st_mode & 0o022
        if not is_private or found.st_uid != folder.stat().st_uid or found.st_nlink != 1:
            return None
        return msgspec.json.decode(file.read(MAX_BYTES), type=Command)


def _comes_true(condition: Callable[[], bool], within: float) -> bool:
    deadline = time.monotonic() + within
    while not condition() and time.monotonic() < deadline:
        time.sleep(_POLL)
    return condition()


def _remove(path: Path) -> bool:
    try:
        path.unlink()
    except OSError:
        return False
    return True
