"""Charge every moment of the driver's loop to one culprit.

Each result goes through about ten timed calls. Tune's work between them evicts our data from the
CPU's caches, so summing on the spot costs several times as much as summing in bulk. The driver's
thread therefore only logs times, and the recorder's thread sums them.
"""

import threading
from collections import deque
from typing import Any, NamedTuple

from otel_tune.hooks.sampling import PAUSE, Estimator, Sampler, Switch, forgive, suspect
from otel_tune.hooks.time_account import TimeAccount
from otel_tune.model.events import DriverCall, Heartbeat, OpenCall, Work
from otel_tune.probe.stacks import current_frames, positions, to_stack
from otel_tune.util.run_clock import RunClock

# Quicker calls are only summed.
SLOW_CALL = 0.01
FIRST_CALLS = 3
# A smaller sum waits for a later heartbeat, so that an idle loop writes next to nothing.
WORTH_WRITING = 0.02
WRITE_ALL_EVERY = 15.0
OPEN_CALL_AFTER = 1.0
SPINNING_CALL = 0.1
# Turns, in a loop so fast that it is sampled.
CHECK_EVERY = 25
# These two bound memory even if the recorder's thread has died.
MAX_LOGGED = 100_000
MAX_CALLS_WAITING = 50_000


class CallNote(NamedTuple):
    """A log entry that annotates the innermost open call."""

    notable: bool = True
    """It is shown however quick it is."""
    decision: str | None = None
    error_type: str | None = None


_NO_NOTE = CallNote(notable=False)


class DriverClock:
    """Logs when the driver's calls begin and end, and sums the log by culprit."""

    def __init__(self, clock: RunClock, numbers: dict[str, int]) -> None:
        self.thread = threading.get_ident()
        self.log: list[Any] = []
        """A call appends (account, trial, time) atomically as it begins, and the time as it ends.

        Times are `time.monotonic()`. A `CallNote` may go between, a bool as the loop begins or
        ceases to spin, and a `Switch`. It is flat, to give the garbage collector nothing to do.
        """
        self.waiting = TimeAccount("", Work.LOOP, is_span=False)
        self._clock = clock
        self._numbers = numbers
        self._accounts: dict[str, TimeAccount] = {}
        self._loop = self.account("TuneController.step", Work.LOOP, is_span=False)
        self._spins = False
        self.turns = self.next_check = 0
        self.sampler = Sampler()

        self._settling = threading.Lock()
        self._since = self._all_reported_at = clock.now()
        self._open: list[tuple[TimeAccount, object, float]] = [(self._loop, None, self._since)]
        self._notes: dict[int, CallNote] = {}
        """By index in `_open`."""
        self._spin_below = 0.0
        self._estimator = Estimator(self._accounts)
        self._shown: deque[DriverCall] = deque(maxlen=MAX_CALLS_WAITING)

    # On the driver's thread

    def account(self, culprit: str, work: Work, is_span: bool = True) -> TimeAccount:
        if culprit not in self._accounts:
            self._accounts[culprit] = TimeAccount(culprit, work, is_span)
        return self._accounts[culprit]

    def is_inside_a_call(self) -> bool:
        self._settle()
        return len(self._open) > 1

    def check(self, spins: bool) -> None:
        """When `turns` reaches `next_check`. With no actors Tune spins: quick calls are idle."""
        sampler = self.sampler
        if spins is not self._spins:
            self._spins = spins
            self.log.append(spins)
        if self.turns >= sampler.next_switch:
            self.log.append(sampler.switch(self.turns, spins))
        if not sampler.is_timing:
            self.next_check = min(sampler.next_switch, self.turns + CHECK_EVERY)
        if len(self.log) > MAX_LOGGED:
            self._settle()

    # On the recorder's thread

    def take_calls(self) -> list[DriverCall]:
        """The calls worth a span that have ended since this was last called, in order of ending."""
        self._settle()
        return [self._shown.popleft() for _ in range(len(self._shown))]

    def heartbeat(self, last: bool) -> Heartbeat:
        now = self._clock.now()
        turn = self._loop.calls = self.turns
        if self.sampler.has_slowed(turn):
            self._resume_timing()
        self._settle()
        with self._settling:
            self._estimator.catch_up(turn)
            accounts = list(self._accounts.values())
            forgive(accounts, now)
            totals = {account: account.seconds for account in (self.waiting, *accounts)}
            current, since = self._open[-1][0], self._since
        now = max(now, since)
        if now - since >= self._spin_below:
            totals[current] += now - since

        minimum = WORTH_WRITING
        if last or now - self._all_reported_at >= WRITE_ALL_EVERY:
            minimum, self._all_reported_at = 1e-6, now
        waited = self.waiting.report(totals[self.waiting]).seconds
        busy = tuple(
            account.report(totals[account])
            for account in accounts
            if totals[account] - account.reported_seconds >= minimum
        )
        open_call = None
        if current is not self.waiting and now - since >= OPEN_CALL_AFTER and not last:
            stack = to_stack(positions(current_frames().get(self.thread)))
            open_call = OpenCall(current.culprit, current.work, round(since, 6), stack)
        return Heartbeat(round(now, 6), waited, busy, open_call)

    def _settle(self) -> None:
        with self._settling:
            # The driver may be adding to the end meanwhile.
            entries = self.log[:]
            del self.log[: len(entries)]
            self._charge(entries)

    def _charge(self, entries: list[Any]) -> None:
        stack, notes, waiting = self._open, self._notes, self.waiting
        current, since, spin_below = stack[-1][0], self._since, self._spin_below
        unread, run_time = iter(entries), self._clock.converter()
        for entry in unread:
            if type(entry) is TimeAccount:
                trial, now = next(unread), run_time(next(unread))
                (waiting if now - since < spin_below else current).seconds += now - since
                if now - since >= PAUSE:
                    self._suspect_calls_inside(current, now - since, now)
                stack.append((entry, trial, now))
                entry.caller, current, since = current, entry, now
            elif type(entry) is float:
                now = run_time(entry)
                (waiting if now - since < spin_below else current).seconds += now - since
                if now - since >= PAUSE:
                    self._suspect_calls_inside(current, now - since, now)
                since = now
                _, trial, began = stack.pop()
                current.calls += 1
                if notes or now - began >= SLOW_CALL or current.calls <= FIRST_CALLS:
                    self._show_if_worth_it(current, trial, began, now)
                current = stack[-1][0]
            elif type(entry) is bool:
                spin_below = SPINNING_CALL if entry else 0.0
            elif type(entry) is Switch:
                self._estimator.switched(entry)
                # The driver chose before this thread had read the calls that came just before.
                if not all(account.may_be_sampled for account in entry.untimed):
                    self._resume_timing()
            else:
                notes[len(stack) - 1] = entry
        self._since, self._spin_below = since, spin_below

    def _suspect_calls_inside(self, caller: TimeAccount, seconds: float, now: float) -> None:
        """Its time was long, and any of the untimed calls inside it may be why."""
        for account in self._estimator.untimed_inside(caller):
            suspect(account, seconds, now)
            self._resume_timing()

    def _resume_timing(self) -> None:
        """From the driver's next turn, if timers are lifted."""
        if not self.sampler.is_timing:
            self.sampler.next_switch = self.next_check = 0

    def _show_if_worth_it(
        self, account: TimeAccount, trial: object, began: float, ended: float
    ) -> None:
        note = self._notes.pop(len(self._open), _NO_NOTE)
        if ended - began >= PAUSE and account.is_routine:
            self._estimator.leave_out(account, ended - began)
            if account.calls > FIRST_CALLS:  # Those open files.
                suspect(account, ended - began, ended)
        worth_it = note.notable or ended - began >= SLOW_CALL or account.calls <= FIRST_CALLS
        if not (account.is_span and worth_it):
            return
        around = [place for place, (outer, _, _) in enumerate(self._open) if outer.is_span]
        for place in around:  # A span needs its parents.
            self._notes[place] = self._notes.get(place, _NO_NOTE)._replace(notable=True)
        self._shown.append(
            DriverCall(
                round(ended, 6),
                round(ended - began, 6),
                account.culprit,
                account.work,
                len(around),
                self._numbers.get(getattr(trial, "trial_id", "")),
                note.decision,
                note.error_type,
            )
        )
