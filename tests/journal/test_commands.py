"""Commands reach a driver as files, and only its owner's are obeyed."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from otel_tune.journal import commands
from otel_tune.journal.commands import Answer, Command, Verb
from otel_tune.journal.reader import RecordingError
from tests.support.waiting import wait_until


def plant(path, age=0.0):
    path.write_bytes(msgspec.json.encode(Command(Verb.KILL, "t0", time.time() - age)))
    path.chmod(0o600)
    return path


def test_a_command_is_taken_once_and_leaves_nothing(tmp_path):
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(commands.send, tmp_path, Verb.STACKS, "t0")
        ((place, command),) = wait_until(lambda: list(commands.take(tmp_path)), "the command")
        assert list(commands.take(tmp_path)) == []
        commands.reply(place, Answer(True, command.trial_id))
    assert answer.result() == Answer(True, "t0")
    assert list(tmp_path.iterdir()) == []


def test_a_command_that_nobody_takes_is_withdrawn(tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "TAKEN_WITHIN", 0.0)
    with pytest.raises(RecordingError, match="nothing was done"):
        commands.send(tmp_path, Verb.KILL, "t0")
    assert list(tmp_path.iterdir()) == []


def test_only_a_fresh_private_file_is_obeyed(tmp_path):
    plant(tmp_path / "old.command", age=3600)
    plant(tmp_path / "open.command").chmod(0o666)
    (tmp_path / "link.command").symlink_to(plant(tmp_path / "a"))
    (tmp_path / "hard.command").hardlink_to(plant(tmp_path / "b"))
    (tmp_path / "folder.command").mkdir()
    os.mkfifo(tmp_path / "pipe.command")
    plant(tmp_path / "damaged.command").write_text("{")
    plant(tmp_path / "good.command")
    assert [place.stem for place, _ in commands.take(tmp_path)] == ["good"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_command_is_refused_at_both_ends(tmp_path):
    os.chown(tmp_path, 12345, 12345)
    with pytest.raises(RecordingError, match="only the user who started"):
        commands.send(tmp_path, Verb.KILL, "t0")
    plant(tmp_path / "mine.command")
    assert list(commands.take(tmp_path)) == []
