"""The notices for one address, grouped and limited in rate, on a thread of their own."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from otel_tune.model.events import Severity
from otel_tune.runtime.notices.news import Occasion
from otel_tune.runtime.notices.notice import Json, Notice
from otel_tune.runtime.notices.receivers import Problem, Send
from otel_tune.util.guard import guard, warn_once

# Trials that hang for one cause are found within moments of each other.
GATHER_FOR = 3.0
BURST = 4
ONE_MORE_EVERY = 60.0
MAX_WAITING = 200


class Item(NamedTuple):
    occasion: Occasion
    finding: Json
    remark: str = ""


class Outbox:
    def __init__(self, name: str, send: Send) -> None:
        self.thread = threading.Thread(target=self._run, name="otel-tune-notices", daemon=True)
        self._name = name
        self._send = send
        self._lock = threading.Lock()
        self._waiting: dict[str, Item] = {}
        """By the finding's key, since only the latest news of each is worth sending."""
        self._experiment: Json = {}
        self._last: Notice | None = None
        self._has_news, self._closed = threading.Event(), threading.Event()

    def put(self, experiment: Json, news: dict[str, Item]) -> None:
        with self._lock:
            self._experiment = experiment
            self._waiting = dict(list((self._waiting | news).items())[-MAX_WAITING:])
            self._has_news.set()

    def close(self, last: Notice | None) -> None:
        """`last` is sent at once, and in place of whatever waits."""
        self._last = last
        self._closed.set()
        self._has_news.set()

    def wait(self, timeout: float) -> None:
        self.thread.join(timeout)
        if self.thread.is_alive():
            self._complain(Problem("has not yet answered"))

    def _run(self) -> None:
        # The time at which the allowance would be whole again.
        rested_at = time.monotonic()
        while not self._closed.is_set() and self._has_news.wait():
            allowed_in = rested_at - (BURST - 1) * ONE_MORE_EVERY - time.monotonic()
            if self._closed.wait(max(GATHER_FOR, allowed_in)):
                break
            rested_at = max(rested_at, time.monotonic()) + ONE_MORE_EVERY
            with guard("sending a notice"):
                self._send_a_group()
        with guard("sending a notice"):
            if self._last and (problem := self._send(self._last)):
                self._complain(problem)

    def _send_a_group(self) -> None:
        with self._lock:
            occasions = {item.occasion for item in self._waiting.values()}
            first = Occasion.RAISED if Occasion.RAISED in occasions else Occasion.OVER
            group = {key: item for key, item in self._waiting.items() if item.occasion is first}
            self._waiting = {k: item for k, item in self._waiting.items() if k not in group}
            if not self._waiting:
                self._has_news.clear()
        findings = _most_serious_first([item.finding for item in group.values()])
        remarks = list(dict.fromkeys(item.remark for item in group.values() if item.remark))[-1:]
        problem = self._send(Notice(first, self._experiment, findings, remarks))
        if problem:
            self._complain(problem)
        if problem and problem.may_retry:
            with self._lock:
                self._waiting = dict(list((group | self._waiting).items())[-MAX_WAITING:])
                self._has_news.set()

    def _complain(self, problem: Problem) -> None:
        line = f"{self._name} {problem.reason}, so notices may be late or lost. The run goes on."
        warn_once(line, key=self._name)


def _most_serious_first(findings: Sequence[Json]) -> list[Json]:
    return sorted(findings, key=lambda f: (-Severity(f["severity"]).rank, -f["lost_seconds"]))
