import contextlib
import os
import pty
import re
import subprocess
import sys
import threading

import pytest
from rich.console import Console

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.journal.format import encode_block
from otel_tune.model import events as e
from otel_tune.report import live
from otel_tune.report.recording import Recording
from tests.support.stories import CULPRIT, hang, healthy, running_here, sweep
from tests.support.story import Story
from tests.support.waiting import wait_until


def test_a_pipe_gets_one_plain_screen_with_the_stalled_trial_first(cli, runs):
    hang(start=running_here()).write(runs, until=200)
    screen = cli("watch", env={"COLUMNS": "120"})
    assert "\x1b" not in screen
    assert "critical trial_stalled: Trial t00000 has been blocked" in screen
    assert "2 of 2 CPU reserved" in screen
    assert "1 trial: not enough CPU is free" in screen
    rows = [re.split(r"  +", line.strip()) for line in screen.splitlines()[-3:]]
    assert rows[0][:5] == ["t00000", "training", "3 min", "2.0 s", "10"]
    assert rows[0][5].startswith("STALLED in next_batch (train.py:22)")
    assert rows[2][:2] == ["t00002", "queued"]


def test_one_screen_of_a_large_run_is_one_screen(cli, runs):
    sweep(300, 5).write(runs, until=6, live=False)
    assert len(cli("watch", env={"LINES": "30"}).splitlines()) < 45


def test_it_names_the_call_that_the_driver_is_in(cli, runs):
    story = healthy(start=running_here())
    story.driver_busy(CULPRIT, e.Work.CALLBACK, 2, 20)
    story.write(runs, until=10)
    assert f"100% busy, in {CULPRIT} for 8.0 s" in cli("watch")


def too_large(story):
    story.trial(request=e.Request(({"GPU": 1.0},)))


def driver_bound(story):
    story.trial()
    story.driver_busy(CULPRIT, e.Work.CALLBACK, 0, 100)


def one_running(story):
    story.trial().begin().send()


@pytest.mark.parametrize(
    ("tell", "options", "until", "reason"),
    [
        (too_large, {}, 5, "no node fits them"),
        (too_large, {"autoscaling": True}, 5, "no node fits them yet"),
        (too_large, {}, 60, "their request can't be met by this cluster"),
        (driver_bound, {}, 5, "the driver is too busy to start them"),
        (one_running, {"max_concurrent": 1}, 5, "at most 1 trial may run at once"),
        (one_running, {}, 5, "Tune has not yet asked Ray for their resources"),
        (Story.trial, {}, 5, "Ray has not yet placed them"),
    ],
)
def test_it_says_why_trials_are_pending(tell, options, until, reason):
    tell(story := Story(total_trials=5, **options))
    timeline = story.play(until)
    assert live.why_pending(timeline, diagnose(timeline)) == reason


def test_trials_that_do_not_fit_on_the_screen_are_counted():
    timeline, console = sweep(30, 5).play(6), Console(width=80)
    lines = console.render_lines(live.trials(timeline, [], limit=10))
    assert len(lines) == 10
    assert lines[-1][0].text == f"and {len(timeline.live) - 7} more trials"


def test_a_small_terminal_still_shows_trials_and_that_the_journal_has_gone_quiet():
    timeline, console = hang().play(200), Console(width=60, height=17)
    with console.capture() as shown:
        console.print(live.screen(console, timeline, diagnose(timeline), quiet=45))
    lines = shown.get().splitlines()
    assert lines[0] == "Nothing new has been recorded for 45 s."
    assert len(lines) <= 17
    assert lines[-3].startswith("t00000")


def test_following_reads_only_what_is_new(runs):
    journal = healthy(start=running_here()).write(runs, until=10)
    recording = Recording(journal)
    recording.catch_up()
    old = journal.read_bytes()
    first_block = old[: old.index(b"\n", old.index(b'["#",')) + 1]  # It shows any compaction.
    journal.write_bytes(first_block.ljust(len(old), b"?") + encode_block([e.Heartbeat(11.0)]))
    assert recording.catch_up().now == 11


@pytest.mark.slow
def test_in_a_terminal_it_follows_the_run_to_its_end(runs):
    journal = healthy(start=running_here()).write(runs, until=10)
    ours, theirs = pty.openpty()
    hurried = "from otel_tune.cli.commands import watch as w; w.REFRESH_EVERY = 0.05; w.watch()"
    command = [sys.executable, "-c", hurried]
    environ = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    shown = bytearray()
    reader = threading.Thread(target=copy_all, args=(ours, shown))
    with subprocess.Popen(command, stdout=theirs, env=environ) as watching:
        os.close(theirs)
        reader.start()
        try:
            wait_until(lambda: b"has been running for 10 s" in shown, "the first screen")
        finally:
            with journal.open("ab") as file:
                file.write(encode_block([e.RunEnded(11.0, e.RunStatus.FINISHED)]))
    reader.join()
    assert watching.returncode == 0
    assert b"cifar finished in 11 s" in shown
    assert not re.search(rb"\x1b\[[\d;]*3\dm", shown), "NO_COLOR is honoured"


def copy_all(terminal, shown):
    # Linux raises an error once the other end is closed.
    with open(terminal, "rb", buffering=0) as source, contextlib.suppress(OSError):
        while chunk := source.read(4096):
            shown += chunk
