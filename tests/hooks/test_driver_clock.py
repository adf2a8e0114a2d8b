from types import SimpleNamespace

import pytest

from otel_tune.hooks import driver_clock as clock_module
from otel_tune.hooks import sampling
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

    def turn(self, spins):
        self.clock.turns += 1
        if self.clock.turns >= self.clock.next_check:
            self.clock.check(spins)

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
    loop.turn(spins=True)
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
        loop.turn(spins=False)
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


class FastLoop:
    """Turns in which one of Ray's loggers may go untimed."""

    def __init__(self, loop, monkeypatch):
        monkeypatch.setattr(sampling, "monotonic", lambda: loop.now)
        self.loop, self.is_lifted, self.timed = loop, False, 0
        self.logger = loop.clock.account("logger", Work.CALLBACK)
        self.logger.is_routine = True
        loop.clock.sampler = sampler = sampling.Sampler()
        sampler.lift_timers, sampler.replace_timers = self._lift, self._replace
        self.rows, self.beat_at = [], loop.now

    def _lift(self):
        self.is_lifted = self.logger.may_be_sampled
        return (self.logger,) * self.is_lifted

    def _replace(self):
        self.is_lifted = False

    def turns(self, count, logging):
        loop = self.loop
        for _ in range(count):
            loop.turn(spins=False)
            loop.enter("result")
            if self.is_lifted:
                loop.now += logging
            else:
                self.timed += 1
                loop.enter("logger")
                loop.leave(logging)
            loop.leave(0.002)
            self._beat_if_due()

    def idle(self, seconds):
        for _ in range(10 * seconds):
            self.loop.turn(spins=False)
            self.loop.clock.log.extend((self.loop.clock.waiting, None, self.loop.now))
            self.loop.leave(0.1)
            self._beat_if_due()

    def spin(self, turns):
        for _ in range(turns):
            self.loop.turn(spins=True)
            self.loop.now += 0.0003
            self._beat_if_due()

    def _beat_if_due(self):
        if self.loop.now - self.beat_at >= 1:
            self.beat_at = self.loop.now
            self.rows += self.loop.clock.heartbeat(False).busy

    def total(self, culprit):
        self.rows += self.loop.clock.heartbeat(True).busy
        own = [row for row in self.rows if row.culprit == culprit]
        return sum(r.calls for r in own), sum(r.seconds for r in own), own[-1].is_estimate


@pytest.fixture
def fast(loop, monkeypatch):
    return FastLoop(loop, monkeypatch)


def test_a_fast_loop_is_sampled_and_its_totals_are_marked_as_estimates(fast):
    fast.turns(20_000, 0.001)
    assert fast.timed < 2500
    assert fast.total("logger") == (pytest.approx(20_000, abs=2), pytest.approx(20, 0.01), True)
    assert fast.total("result") == (20_000, pytest.approx(40, 0.01), True)
    assert fast.total("logger")[1] + fast.total("result")[1] == pytest.approx(60, abs=0.001)


@pytest.mark.parametrize(("turns", "logging"), [(999, 0.001), (5000, 0.02)], ids=["short", "slow"])
def test_any_other_loop_has_exact_totals(fast, turns, logging):
    fast.turns(turns, logging)
    assert fast.total("logger") == (turns, pytest.approx(turns * logging), False)


def test_a_call_that_turns_slow_while_untimed_is_seen_at_once_and_soon_named(fast):
    fast.turns(1100, 0.001)
    fast.loop.clock.take_calls()
    fast.turns(10, 0.6)
    slow = [call.culprit for call in fast.loop.clock.take_calls()]
    assert slow.count("result") == 10
    assert slow.count("logger") >= 6
    fast.timed = 0
    fast.turns(2000, 0.001)
    assert fast.timed == 2000


def test_a_call_that_is_slow_only_now_and_then_gets_its_blame_after_the_first_time(fast):
    for _ in range(10):
        fast.turns(1999, 0.001)
        fast.turns(1, 5.0)
    assert fast.total("logger")[1] == pytest.approx(20 + 9 * 5, abs=0.1)
    assert fast.total("result")[1] == pytest.approx(40 + 5, abs=0.1)


@pytest.mark.parametrize("into_period", [300, sampling.UNTIMED_TURNS + 5], ids=["untimed", "timed"])
def test_sampling_resumes_after_a_single_pause(fast, into_period):
    fast.turns(sampling.FIRST_TURNS + into_period, 0.001)
    fast.turns(1, 0.15)
    fast.turns(6000, 0.001)
    fast.timed = 0
    fast.turns(10_000, 0.001)
    assert fast.timed < 500
    assert fast.total("logger")[1] == pytest.approx(17.5, 0.02)


def test_a_pause_that_comes_seldom_is_always_timed_in_the_end(fast):
    for _ in range(8):
        fast.loop.clock.take_calls()
        fast.turns(9999, 0.001)
        fast.turns(1, 0.11)
        last_timed, fast.timed = fast.timed, 0
    assert last_timed == 10_000
    assert [call.culprit for call in fast.loop.clock.take_calls()] == ["logger", "result"]


def test_a_slow_run_whose_trials_report_together_has_exact_totals(fast):
    for _ in range(100):
        fast.turns(64, 0.001)
        fast.idle(10)
    assert fast.total("logger") == (6400, pytest.approx(6.4), False)


def test_an_estimate_takes_no_more_than_its_caller_spent(fast):
    fast.turns(999, 0.015)
    fast.turns(400, 0.0)
    spent = 999 * 0.015 + 1399 * 0.002
    assert fast.total("logger")[1] + fast.total("result")[1] == pytest.approx(spent, abs=0.001)


@pytest.mark.parametrize("period", [20, 31, 62])
def test_work_that_comes_every_so_many_results_is_not_always_missed(fast, period):
    turns = sampling.FIRST_TURNS + period * (sampling.TIMED_TURNS + sampling.UNTIMED_TURNS)
    for turn in range(turns):
        fast.turns(1, 0.01 * (turn % period == period // 2))
    assert fast.total("logger")[1] == pytest.approx(0.01 * turns / period, 0.05)


def test_turns_with_no_result_are_credited_with_no_calls(fast):
    for _ in range(20):
        fast.turns(1400, 0.0005)
        fast.spin(700)
    assert fast.total("logger") == (pytest.approx(28_000, 0.02), pytest.approx(14, 0.02), True)


def test_a_slow_call_that_was_timed_is_counted_once(fast):
    fast.turns(sampling.FIRST_TURNS + sampling.UNTIMED_TURNS + 5, 0.0002)
    assert not fast.is_lifted
    fast.turns(1, 0.2)
    fast.turns(1000, 0.0002)
    assert fast.total("logger")[1] == pytest.approx(0.2 + 2605 * 0.0002, 0.02)
    assert not fast.is_lifted
