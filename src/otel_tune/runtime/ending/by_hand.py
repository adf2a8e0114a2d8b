"""The driver's side of `otel-tune stacks` and `otel-tune kill`."""

import contextlib
import threading
from collections import deque
from pathlib import Path

from otel_tune.journal import commands
from otel_tune.journal.commands import Answer, Command, Verb
from otel_tune.report.actions import stack_lines
from otel_tune.runtime.ending.procedure import LiveRun, Procedure
from otel_tune.runtime.ending.targets import named_target
from otel_tune.util.errands import UnansweredError
from otel_tune.util.guard import guard
from otel_tune.util.redaction import clean_output
from otel_tune.util.text import printable

LOOK_EVERY = 0.5
MAX_AT_ONCE = 4
# The sender removes an answer, unless it was interrupted.
MAX_UNREAD_ANSWERS = 16


class CommandReader:
    """It has a thread of its own, because a disk can hang."""

    def __init__(self, folder: Path, run: LiveRun, procedure: Procedure) -> None:
        self.thread = threading.Thread(target=self._read, name="otel-tune-commands", daemon=True)
        self.jobs: list[threading.Thread] = []
        self._folder = folder
        self._run = run
        self._procedure = procedure
        self._stopped = threading.Event()
        self._answers: deque[Path] = deque()

    def stop(self) -> None:
        self._stopped.set()

    def _read(self) -> None:
        while not self._stopped.wait(LOOK_EVERY):
            with guard("reading commands"), contextlib.suppress(OSError):
                for place, command in commands.take(self._folder):
                    self._start(place, command)

    def _start(self, place: Path, command: Command) -> None:
        self._answers.append(place)
        if len(self._answers) > MAX_UNREAD_ANSWERS:
            self._answers.popleft().unlink(missing_ok=True)
        self.jobs = [job for job in self.jobs if job.is_alive()]
        if len(self.jobs) >= MAX_AT_ONCE:
            commands.reply(place, _refusal(f"the driver is at work on {MAX_AT_ONCE} such requests"))
            return
        job = threading.Thread(
            target=self._serve, args=(place, command), name="otel-tune-command", daemon=True
        )
        job.start()
        self.jobs.append(job)

    def _serve(self, place: Path, command: Command) -> None:
        answer = Answer(False, "the driver met an internal error, and its output says which")
        try:
            with guard("obeying a command"):
                try:
                    answer = self._obey(command)
                except UnansweredError:
                    answer = _refusal("the driver's loop is held up, or the run is ending")
        finally:
            commands.reply(place, answer)

    def _obey(self, command: Command) -> Answer:
        name = f"trial {printable(command.trial_id)}"
        target = self._run.look(lambda run: named_target(run, command.trial_id))
        if target is None:
            return _refusal(f"{name} has no process now")
        if command.verb is Verb.STACKS:
            lines = list(stack_lines(self._procedure.take_stacks(target)))
            text = clean_output("\n".join(map(printable, lines)))
            return Answer(True, text) if lines else _refusal(f"the process of {name} is gone")
        done = self._procedure.end_on_request(target)
        return Answer(True, done) if done else _refusal(f"{name} has just left its process")


def _refusal(reason: str) -> Answer:
    return Answer(False, f"{reason}, so nothing was done")
