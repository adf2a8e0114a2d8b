from types import SimpleNamespace

import pytest

from otel_tune.hooks import driver_clock as clock_module
from otel_tune.hooks.driver_clock import FIRST_CALLS, CallNote, DriverClock
from otel_tune.model.events import ClockShifted, Work
from otel_tune.util import run_clock
from otel_tune.util.run_clock import Activity, RunClock


class Loop:
    """Writes a clock's log as the hooks do, on a time of its own."""

    def __init__(self, monkeypatch):
        self.now, self.stopped_for, self.wall_step, self.shifts = 1000.0, 0.0, 0.0, []
        clocks = SimpleNamespace(monotonic=lambda: self.now, time=lambda: self.now + self.wall_step)
        monkeypatch.setattr(run_clock, "time", clocks)
        monkeypatch.setattr(Activity, "read", lambda: Activity(self.now - self.stopped_for, 0))
        self.run_clock = RunClock(self.shifts.append)
        self.run_clock.watch_for_suspensions()
        self.clock = DriverClock(self.run_clock, {"a_00001": 1})

    def suspend(self, seconds):
        self.now += seconds
        self.stopped_for += seconds

    def enter(self, culprit, trial=None, is_span=True):
        account = self.clock.account(culprit, Work.CALLBACK, is_span)
        self.clock.log.extend((account, trial, self.now))

    def leave(self, after, *notes):
        self.now += after
        self.clock.log.extend((*notes, self.now))

    def result(self, inner_seconds, *notes):
        self.enter("fetch", is_span=False)
        self.enter("result", SimpleNamespace(trial_id="a_00001"))
        self.enter("upload")
        self.leave(inner_seconds, *notes)
        self.leave(0.002)
        self.leave(0.001)

    def busy(self, last=True):
        return {row.culprit: (row.calls, row.seconds) for row in self.clock.heartbeat(last).busy}


@pytest.fixture
def loop(monkeypatch):
    return Loop(monkeypatch)


def test_quick_calls_are_summed_exactly_and_only_the_first_are_shown(loop):
    for _ in range(1000):
        loop.result(0.004)
    assert loop.busy() == {"fetch": (1000, 1.0), "result": (1000, 2.0), "upload": (1000, 4.0)}
    assert [call.culprit for call in loop.clock.take_calls()] == ["upload", "result"] * FIRST_CALLS


@pytest.mark.parametrize(
    ("seconds", "notes"),
    [(0.5, ()), (0.0, [CallNote(error_type="OSError")]), (0.0, [CallNote()])],
)
def test_a_slow_failed_or_notable_call_is_shown_with_its_parent(loop, seconds, notes):
    for _ in range(FIRST_CALLS):
        loop.result(0.0)
    loop.clock.take_calls()
    loop.result(seconds, *notes)
    loop.result(0.0)
    inner, outer = loop.clock.take_calls()
    assert (inner.culprit, inner.depth, inner.seconds) == ("upload", 1, seconds)
    assert inner.error_type == (notes[0].error_type if notes else None)
    assert (outer.culprit, outer.depth, outer.trial, outer.error_type) == ("result", 0, 1, None)


def test_a_call_that_has_not_returned_is_charged_as_it_goes_and_only_once(loop):
    loop.enter("upload")
    loop.now += 3
    beat = loop.clock.heartbeat(False)
    assert beat.open_call.culprit == "upload"
    assert [(row.calls, row.seconds) for row in beat.busy] == [(0, 3.0)]
    assert loop.clock.is_inside_a_call()
    loop.leave(2)
    assert loop.busy() == {"upload": (1, 2.0)}
    assert not loop.clock.is_inside_a_call()


def test_quick_calls_of_a_spinning_loop_are_idle_time(loop):
    loop.clock.turn(spins=True)
    for seconds in (0.01, 0.01, 2.0):
        loop.enter("suggest")
        loop.leave(seconds)
    beat = loop.clock.heartbeat(True)
    assert beat.waited == 0.02
    assert [(row.culprit, row.seconds) for row in beat.busy] == [("suggest", 2.0)]


def test_the_log_is_bounded_when_nothing_reads_it(loop, monkeypatch):
    monkeypatch.setattr(clock_module, "MAX_LOGGED", 100)
    for _ in range(1000):
        loop.result(0.004)
        loop.clock.turn(spins=False)
        assert len(loop.clock.log) <= 100
    assert loop.busy()["upload"] == (1000, 4.0)


def test_a_suspension_is_charged_to_no_call(loop):
    loop.enter("upload")
    loop.suspend(600)
    loop.leave(0.5)
    loop.result(0.25)
    assert loop.busy()["upload"] == (2, pytest.approx(0.75 + run_clock.RAN_BEFORE_STOP, abs=0.8))
    (shift,) = loop.shifts
    assert (shift.seconds, shift.suspended) == (pytest.approx(600, abs=1), True)


@pytest.mark.parametrize("step", [3600, -3600])
def test_a_step_of_the_wall_clock_is_noted_once_and_moves_no_time(loop, step):
    loop.wall_step = step
    for second in (1, 2):
        loop.now += 1
        assert loop.run_clock.now() == second
    assert loop.shifts == [ClockShifted(1, step, False)]
