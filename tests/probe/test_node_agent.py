"""The agent, on real processes that stand in for a worker and its children."""

import contextlib
import json
import signal
import subprocess
import sys

import psutil
import pytest

from otel_tune.probe import node_agent
from otel_tune.probe.node_agent import OtelTuneNodeAgent
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

WORKER = """
import os, signal, subprocess, threading, time
from otel_tune.probe.mailbox import Mailbox
from otel_tune.probe.stack_dumps import allow_dumps

def read_batch():
    threading.Event().wait()

def train():
    while True:
        time.sleep(0.01)

allow_dumps()
mailbox = Mailbox()
if not os.fork():
    read_batch()
subprocess.Popen(["sh", "-c", "sleep 600 & wait"], start_new_session=True)
signal.signal(signal.SIGUSR1, lambda *_: subprocess.Popen(["sleep", "600"]))
threading.Thread(target=train, name="trainer").start()
while True:
    mailbox.serve()
    time.sleep(0.02)
"""


@pytest.fixture
def family(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    with subprocess.Popen([sys.executable, tmp_path / "worker.py"]) as started:
        head = psutil.Process(started.pid)
        wait_until(lambda: len(head.children(True)) == 3 and head.num_threads() == 2, "its start")
        processes = [head, *head.children(True)]
        yield processes
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()


def living(processes):
    return [process for process in processes if node_agent._lives(process)]


def survey(agent, head, known_for=0.0):
    return json.loads(agent.survey([(head.pid, "trial", known_for)], True))


def test_it_takes_the_stacks_of_a_worker_and_its_waiting_child_and_harms_neither(family):
    own, child, *programs = survey(OtelTuneNodeAgent(), family[0])
    assert {name: stack[-1][0] for name, stack in own[3]}["trainer"] == "train"
    assert "read_batch" in json.dumps(child)
    assert child[4] == "waits on a lock with no timeout"
    assert [program[3] for program in programs] == [[], []]
    assert living(family) == family


def test_a_stopped_child_is_told(family):
    family[-1].send_signal(signal.SIGSTOP)
    wait_until(lambda: family[-1].status() == psutil.STATUS_STOPPED, "the stop")
    assert [row[2] for row in survey(OtelTuneNodeAgent(), family[0]) if row[5]] == [family[-1].pid]


@pytest.mark.parametrize("has_died", [True, False])
def test_the_trials_process_and_all_its_descendants_are_ended(family, has_died, monkeypatch):
    monkeypatch.setattr(node_agent, "EXIT_WITHIN", 2.0 if has_died else 0.3)
    survey(agent := OtelTuneNodeAgent(), family[0])
    if has_died:
        family[0].kill()
    agent.reap(family[0].pid)
    wait_until(lambda: not living(family), "their end")


def test_a_child_that_came_after_the_survey_is_ended_too(family):
    survey(agent := OtelTuneNodeAgent(), family[0])
    family[0].send_signal(signal.SIGUSR1)
    wait_until(lambda: len(family[0].children(True)) == 4, "the new child")
    family[1:] = family[0].children(True)
    agent.recount()
    family[0].kill()
    agent.reap(family[0].pid)
    wait_until(lambda: not living(family), "their end")


def test_another_worker_that_lives_on_keeps_its_children(family, monkeypatch):
    monkeypatch.setattr(node_agent, "WORKERS_EXIT_WITHIN", 0.3)
    monkeypatch.setattr(node_agent, "EXIT_WITHIN", 0.0)
    survey(agent := OtelTuneNodeAgent(), family[0])
    assert agent.reap(None) == []
    assert living(family) == family


def test_a_process_younger_than_the_worker_with_its_pid_is_left_alone(family, monkeypatch):
    monkeypatch.setattr(node_agent, "EXIT_WITHIN", 0.0)
    agent = OtelTuneNodeAgent()
    assert survey(agent, family[0], known_for=3600.0) == []
    agent.reap(family[0].pid)
    assert living(family) == family
