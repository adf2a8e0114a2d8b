"""Charge every moment of the driver's loop to one culprit."""

import sys
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from ray.tune.experiment import Trial

from otel_tune.events import Busy, DriverCall, Heartbeat, OpenCall, Work
from otel_tune.guard import guard
from otel_tune.hooks.sink import Sink
from otel_tune.probe.stacks import positions, to_stack

# Quick calls are only summed: a result passes more than a dozen of them.
SLOW_CALL = 0.01
FIRST_CALLS = 3
# A smaller sum waits, so that an idle loop writes next to nothing.
WORTH_WRITING = 0.02
WRITE_ALL_EVERY = 15.0
OPEN_CALL_AFTER = 1.0
SPINNING_CALL = 0.1


class Account:
    __slots__ = (
        "calls",
        "culprit",
        "is_notable",
        "is_span",
        "seconds",
        "told_calls",
        "told_seconds",
        "work",
    )

    def __init__(self, culprit: str, work: Work, is_span: bool) -> None:
        self.culprit = culprit
        self.work = work
        self.is_span = is_span
        self.is_notable: Callable[[object], bool] | None = None
        """Whether a call's value is reason enough to show it."""
        self.calls = self.told_calls = 0
        self.seconds = self.told_seconds = 0.0


class DriverClock:
    """Written by the driver's thread and read by the recorder's, with no lock between them."""

    def __init__(self, sink: Sink, numbers: dict[str, int]) -> None:
        self.thread = threading.get_ident()
        self.waiting = Account("", Work.LOOP, is_span=False)
        self.spin_below = 0.0
        """With no actor to wait for, Tune's loop spins. Calls this quick are then idle time."""
        self._sink = sink
        self._numbers = numbers
        self._accounts: dict[str, Account] = {}
        self._current = self.loop = self.account("TuneController.step", Work.LOOP, is_span=False)
        self._since = self._all_told_at = monotonic()
        self._depth = 0
        self._shown = 0

    def account(self, culprit: str, work: Work, is_span: bool = True) -> Account:
        if culprit not in self._accounts:
            self._accounts[culprit] = Account(culprit, work, is_span)
        return self._accounts[culprit]

    @property
    def is_inside_a_call(self) -> bool:
        return self._current is not self.loop

    def call(
        self,
        account: Account,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """Make a call, and charge its time. Kept in one piece, since all our time is spent here."""
        outer, depth, shown, began = self._current, self._depth, self._shown, monotonic()
        spent = began - self._since
        (self.waiting if spent < self.spin_below else outer).seconds += spent
        value = error = None
        try:
            self._current, self._depth, self._since = account, depth + account.is_span, began
            value = function(*args, **kwargs)
            return value
        except BaseException as raised:
            error = type(raised).__name__
            raise
        finally:
            now = monotonic()
            spent = now - self._since
            self._current, self._depth, self._since = outer, depth, now
            (self.waiting if spent < self.spin_below else account).seconds += spent
            account.calls += 1
            if account.is_span and (
                now - began >= SLOW_CALL
                or account.calls <= FIRST_CALLS
                or error
                or self._shown != shown  # A call inside it was shown.
                or (account.is_notable and account.is_notable(value))
            ):
                with guard("tracing the driver"):
                    self._show(account, began, (*args, kwargs.get("trial")), value, error)

    def number_among(self, arguments: tuple[Any, ...]) -> int | None:
        """Of the trial that a call is about."""
        trial = next((each for each in arguments if issubclass(type(each), Trial)), None)
        return self._numbers.get(trial.trial_id) if trial else None

    def _show(
        self,
        account: Account,
        began: float,
        arguments: tuple[Any, ...],
        value: object,
        error: str | None,
    ) -> None:
        self._shown += 1
        ended = self._since
        decided = account.work is Work.SCHEDULER and account.is_notable
        self._sink.emit(
            DriverCall(
                round(ended - self._sink.origin, 6),
                round(ended - began, 6),
                account.culprit,
                account.work,
                self._depth,
                self.number_among(arguments),
                value if decided and type(value) is str else None,
                error,
            )
        )

    def pulse(self, last: bool) -> Heartbeat:
        # A switch in the middle of this read moves a sliver to the next heartbeat, and no more.
        accounts = list(self._accounts.values())
        totals = {account: account.seconds for account in (self.waiting, *accounts)}
        current, since, now = self._current, self._since, monotonic()
        if now - since >= self.spin_below:
            totals[current] = totals.get(current, 0.0) + now - since

        least = WORTH_WRITING
        if last or now - self._all_told_at >= WRITE_ALL_EVERY:
            least, self._all_told_at = 1e-6, now
        waited = _tell(self.waiting, totals[self.waiting]).seconds
        busy = tuple(
            _tell(account, totals[account])
            for account in accounts
            if totals[account] - account.told_seconds >= least
        )
        open_call = None
        if current is not self.waiting and now - since >= OPEN_CALL_AFTER and not last:
            stack = to_stack(positions(sys._current_frames().get(self.thread)))
            opened = round(since - self._sink.origin, 6)
            open_call = OpenCall(current.culprit, current.work, opened, stack)
        return Heartbeat(round(now - self._sink.origin, 6), waited, busy, open_call)


def _tell(account: Account, seconds: float) -> Busy:
    calls, fresh = account.calls - account.told_calls, max(0.0, seconds - account.told_seconds)
    account.told_calls += calls
    account.told_seconds += fresh
    return Busy(account.culprit, account.work, calls, round(fresh, 6))
