"""Send a command about a trial to the driver of a live run."""

from otel_tune.cli.common import Unreadable, find_trial, open_run, read_through, reading, show
from otel_tune.journal.commands import Verb, send
from otel_tune.model.events import RunStatus
from otel_tune.util.text import printable


def ask_the_driver(verb: Verb, trial_id: str, run: str | None) -> None:
    with reading():
        recording = open_run(run)
        timeline = read_through(recording)
        name = printable(f"run {timeline.start.run_id} ({timeline.plan.name})")
        if timeline.status is not RunStatus.RUNNING:
            raise Unreadable(f"{name} is not running: its status is {timeline.status}")
        if timeline.plan.standalone:
            raise Unreadable(f"{name} has no Tuner, so its trials have no processes of their own")
        trial = find_trial(timeline, trial_id)
        if trial.ended_at is not None:
            raise Unreadable(printable(f"trial {trial.id} has ended: its status is {trial.status}"))
        answer = send(recording.journal.parent, verb, trial.id)
    if not answer.is_done:
        raise Unreadable(printable(answer.text))
    show("\n".join(map(printable, answer.text.splitlines())))
