"""A pooled worker posts out of turn when it falls idle with work to tell of, and only then."""

import time

import pytest

from otel_tune.probe.nested.farewell import LOOK_EVERY, Farewell
from otel_tune.probe.nested.task_log import TaskLog


def log_of(*, worked=30.0, idle_for=0.3, running=False, actor_id=""):
    log = TaskLog(None, lambda: None)
    log.finished_seconds, log.last_ended = worked, time.monotonic() - idle_for
    log.running, log.actor_id = {b"next": None} if running else {}, actor_id
    return log


def test_an_idle_worker_posts_once_and_then_rests():
    farewell = Farewell(log_of())
    assert farewell.is_due()
    farewell.posted()
    assert not farewell.is_due()
    assert farewell.pause_within(1.0) == 1.0


@pytest.mark.parametrize(
    "log",
    [{"running": True}, {"idle_for": -60}, {"worked": 0.5}, {"actor_id": "a1"}],
    ids=["busy", "between two tasks", "little to tell", "an actor"],
)
def test_others_keep_to_their_schedule(log):
    assert not Farewell(log_of(**log)).is_due()


@pytest.mark.parametrize("tick", [0.1, 0.375, 0.625, 1.0])
def test_a_running_task_is_looked_at_often_and_in_step_with_the_ticks(tick):
    pause = Farewell(log_of(worked=0.0, running=True)).pause_within(tick)
    assert pause <= LOOK_EVERY
    assert tick / pause == pytest.approx(round(tick / pause))


def test_an_actor_is_not_woken_more_often():
    assert Farewell(log_of(running=True, actor_id="a1")).pause_within(1.0) == 1.0
