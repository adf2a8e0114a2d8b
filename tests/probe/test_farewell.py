"""A pooled worker sends its totals when it falls idle with work to tell of, and only then."""

import json
import threading
import time

import pytest

from otel_tune.inspector.worker_posts import Poster
from otel_tune.model.evidence import Activity, ProbeSample, Worker
from otel_tune.model.nested import (
    Farewell,
    OpenTask,
    Role,
    TaskTotal,
    Usage,
    WorkerPost,
    WorkerSample,
)
from otel_tune.probe.nested import farewell
from otel_tune.probe.nested.farewell import LOOK_EVERY, FarewellTimer
from otel_tune.probe.nested.task_log import RunningTask, TaskLog


def log_of(*, worked=30.0, idle_for=0.3, running=False, actor_id=""):
    log = TaskLog(None, lambda: None)
    log.finished_seconds, log.last_ended = worked, time.monotonic() - idle_for
    log.running, log.actor_id = {b"next": None} if running else {}, actor_id
    return log


def test_an_idle_worker_says_it_once_and_then_rests():
    timer = FarewellTimer(log_of())
    assert timer.is_due()
    timer.posted()
    assert not timer.is_due()
    assert timer.shorten(1.0) == 1.0


@pytest.mark.parametrize(
    "log",
    [{"running": True}, {"idle_for": -60}, {"worked": 0.5}, {"actor_id": "a1"}],
    ids=["busy", "between two tasks", "little to tell", "an actor"],
)
def test_others_do_not(log):
    assert not FarewellTimer(log_of(**log)).is_due()


def test_a_task_too_short_to_count_still_shows_that_the_worker_is_busy(monkeypatch):
    monkeypatch.setattr(farewell, "IDLE_AFTER", 60)
    log = log_of(idle_for=120)
    assert FarewellTimer(log).is_due()
    log._end(RunningTask(bytes(24), "ray::blink()", threading.current_thread()))
    assert not FarewellTimer(log).is_due()


@pytest.mark.parametrize(("actor_id", "pause"), [("", LOOK_EVERY), ("a1", 1.0)])
def test_only_a_pooled_worker_is_woken_more_often(actor_id, pause):
    assert FarewellTimer(log_of(running=True, actor_id=actor_id)).shorten(1.0) == pause


@pytest.fixture
def poster():
    """Its seventh post came at 100 s, with a task open."""
    worker = Worker("host", 1, "node")
    task = OpenTask("t1", "shard", ProbeSample(7, worker, 8.0, 15.0), cpu_seconds=8.0)
    sample = WorkerSample(Activity(60.0, {}), (task,))
    return Poster(b"", WorkerPost(7, worker, 15.0, "", Role.TASK, None, Usage(), sample), 100.0)


def farewell_after(serial):
    total = TaskTotal(0, "shard", "group", "t1", 1, 12.0, 12.0, 12.0, 12.5, 0.5)
    return json.dumps(Farewell(serial, 4.5, (total,))).encode()


def test_the_driver_counts_the_task_once_and_at_its_own_time(poster):
    poster.take_farewell(farewell_after(7), now=105.0)
    (total,) = poster.post.totals
    calls = poster.take_uncounted(total)
    assert (calls.number, calls.began, calls.ended, calls.cpu_seconds) == (1, 92.0, 104.0, 12.0)
    assert poster.take_uncounted(total) is None
    assert [(task.name, task.cpu_seconds) for task in poster.post.sample.tasks] == [("shard", 0.0)]


def test_a_later_post_outdates_it(poster):
    post = poster.post
    poster.take_farewell(farewell_after(6), now=105.0)
    assert poster.post == post
