"""In a fast loop, time Ray's own loggers and the like in only some turns, and estimate the rest.

Their callers are always timed, so no time is lost: an estimate only moves it from caller to callee.
"""

from collections import defaultdict
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from otel_tune.hooks.time_account import TimeAccount

# Turns of the loop a second, each of which reads one result. Below it, timing costs little.
FAST = 50.0
# A few quick turns may be only a burst, from trials that report together.
FAST_HEARTBEATS = 2
# A run with fewer turns has exact totals.
FIRST_TURNS = 1000
# Their sum is prime, so that work which comes every so many results is not always seen, or missed.
TIMED_TURNS = 19
UNTIMED_TURNS = 600
# A method that has, or may have, taken this long is timed in every turn, to give it its blame.
PAUSE = 0.1
# That lasts this many times the sum of its pauses. So one garbage collection is soon forgiven, and
# a pause that recurs is seen in the end, however seldom it comes.
PROBATION = 100


class Switch(NamedTuple):
    """An entry in the clock's log."""

    turn: int
    untimed: tuple[TimeAccount, ...]
    """From this turn on."""


class Sampler:
    """Chooses the turns, on the driver's thread."""

    def __init__(self) -> None:
        self.next_switch = FIRST_TURNS
        self.lift_timers: Callable[[], tuple[TimeAccount, ...]] = tuple
        """Gives the accounts of those that it lifted."""
        self.replace_timers: Callable[[], None] = lambda: None
        self.is_timing = True
        self._fast_heartbeats = FAST_HEARTBEATS
        """How many in a row."""
        self._switched = self._checked = (0, monotonic())

    def switch(self, turn: int, spins: bool) -> Switch:
        untimed: tuple[TimeAccount, ...] = ()
        is_steady = self._fast_heartbeats >= FAST_HEARTBEATS
        if not self.is_timing:
            self.replace_timers()
        elif not spins and is_steady and _is_fast(self._switched, turn):
            untimed = self.lift_timers()
        self.is_timing, self._switched = not untimed, (turn, monotonic())
        self.next_switch = turn + (UNTIMED_TURNS if untimed else TIMED_TURNS)
        return Switch(turn, untimed)

    def has_slowed(self, turn: int) -> bool:
        """On another thread. A loop that has slowed down would take long to reach its switch."""
        checked, self._checked = self._checked, (turn, monotonic())
        self._fast_heartbeats = self._fast_heartbeats + 1 if _is_fast(checked, turn) else 0
        return not self._fast_heartbeats


def _is_fast(since: tuple[int, float], turn: int) -> bool:
    return turn - since[0] >= FAST * (monotonic() - since[1])


def suspect(account: TimeAccount, seconds: float, now: float) -> None:
    account.suspect_seconds += seconds
    account.timed_until = now + PROBATION * account.suspect_seconds


def forgive(accounts: list[TimeAccount], now: float) -> None:
    for account in accounts:
        if account.timed_until is not None and now >= account.timed_until:
            account.timed_until = None


class _Usage(NamedTuple):
    calls: float
    seconds: float


class Estimator:
    """Credits untimed calls with what they cost in the latest timed turns."""

    def __init__(self, accounts: dict[str, TimeAccount]) -> None:
        self._accounts = accounts
        self._turn = 0
        self._then: dict[TimeAccount, _Usage] = {}
        """The totals at that turn."""
        self._untimed: tuple[TimeAccount, ...] = ()
        self._rates: defaultdict[TimeAccount, _Usage] = defaultdict(lambda: _Usage(0, 0.0))
        """For each call of the account's caller, when both were last timed."""

    def switched(self, switch: Switch) -> None:
        self.catch_up(switch.turn)
        self._untimed = switch.untimed
        for account in switch.untimed:
            calls, seconds = self._gained(account)
            if chances := self._calls_of(account.caller, switch.turn):
                self._rates[account] = _Usage(calls / chances, max(0.0, seconds) / chances)
        self._note_totals(switch.turn)

    def catch_up(self, turn: int) -> None:
        if not self._untimed or turn <= self._turn:
            return
        for caller in filter(None, {account.caller for account in self._untimed}):
            inside = {account: self._rates[account] for account in self.untimed_inside(caller)}
            chances = self._calls_of(caller, turn)
            wanted = chances * sum(usage.seconds for usage in inside.values())
            moved = min(wanted, self._gained(caller).seconds)
            caller.seconds -= moved
            caller.is_estimate = True
            for account, usage in inside.items():
                account.calls += round(chances * usage.calls)
                account.seconds += chances * usage.seconds * moved / (wanted or 1.0)
                account.is_estimate = True
        self._note_totals(turn)

    def untimed_inside(self, caller: TimeAccount) -> list[TimeAccount]:
        return [account for account in self._untimed if account.caller is caller]

    def leave_out(self, account: TimeAccount, slow_seconds: float) -> None:
        """A slow call that was timed must not stand for the thirty that follow it untimed."""
        calls, seconds = self._then.get(account, (0, 0.0))
        self._then[account] = _Usage(calls, seconds + slow_seconds)

    def _calls_of(self, caller: TimeAccount | None, turn: int) -> float:
        """Not every turn has a result. The loop itself has no caller, and counts in turns."""
        return self._gained(caller).calls if caller and caller.caller else turn - self._turn

    def _gained(self, account: TimeAccount) -> _Usage:
        calls, seconds = self._then.get(account, (0, 0.0))
        return _Usage(account.calls - calls, account.seconds - seconds)

    def _note_totals(self, turn: int) -> None:
        self._turn = turn
        self._then = {a: _Usage(a.calls, a.seconds) for a in list(self._accounts.values())}
