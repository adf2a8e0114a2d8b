"""The inspector outlives its own faults, and what it remembers has a bound."""

import time

import pytest

from otel_tune.inspector.call_monitor import WatchedCall
from otel_tune.inspector.inspector import MAX_STACKS_REMEMBERED, Inspector, WatchList
from otel_tune.model import events as e
from otel_tune.model.evidence import Frame, ProbeSample, Worker
from otel_tune.util.settings import read_settings
from tests.support.waiting import wait_until

SEEN = ProbeSample(1, Worker("node-0", 7, "n0"), 1.0, 5.0)
STARTING = tuple(WatchedCall(trial, trial, 0.0, True, 30.0, False) for trial in range(2))


def inspector_of(emit, post):
    return Inspector("5eed", read_settings({}, print), emit, time.monotonic, post)


@pytest.mark.slow
def test_a_fault_costs_one_reading(monkeypatch):
    monkeypatch.delenv("OTEL_TUNE_STRICT")
    monkeypatch.setattr("otel_tune.util.guard._said", set())
    events, briefs_read = [], []

    class Broken:
        @property
        def calls(self):
            briefs_read.append(self)
            raise RuntimeError("a bug")

    inspector = inspector_of(events.append, lambda actor: SEEN if actor else "not a sample")
    inspector.watch_list = Broken()
    inspector.thread.start()
    try:
        wait_until(lambda: briefs_read, "the first fault")
        inspector.watch_list = WatchList(STARTING)
        wait_until(lambda: events or not inspector.thread.is_alive(), "the sound trial's post")
        assert [(type(event), event.trial) for event in events] == [(e.ProbeSampled, 1)]
    finally:
        inspector.stop()
        inspector.thread.join()


def test_places_are_forgotten_unless_they_keep_coming_up():
    inspector = inspector_of(print, lambda actor: None)
    for line in range(3 * MAX_STACKS_REMEMBERED):
        assert inspector._count_inspection((Frame("step", "train.py", line, True),)) == 1
        assert inspector._count_inspection(()) == line + 1
    assert len(inspector._inspection_counts) == MAX_STACKS_REMEMBERED
