"""Visit the nodes of one trial, for its stacks and then perhaps to end what it leaves behind."""

import contextlib
import functools
import json
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from otel_tune.diagnosis.killing import is_at_a_breakpoint
from otel_tune.inspector.call_monitor import with_source
from otel_tune.inspector.pending_task import ANSWER_WITHIN
from otel_tune.model.evidence import ProcessStacks, Stack, ThreadStack, Worker
from otel_tune.probe.node_agent import OtelTuneNodeAgent

_POLL = 0.1


class KnownWorker(NamedTuple):
    worker: Worker
    title: str
    known_for: float
    """It existed this many seconds ago, which a later process with its pid did not."""
    inspected: dict[int, Stack]
    """By pid, the stacks that an inspection took of it or its children, which have not moved."""


@functools.cache
def _agent_class() -> Any:
    return ray.remote(num_cpus=0)(OtelTuneNodeAgent)


class Visit:
    """Every call blocks. The trial's own process comes first in `workers`."""

    def __init__(self, workers: Sequence[KnownWorker], run_is_over: threading.Event) -> None:
        self._run_is_over = run_is_over
        self._workers = workers
        self._agents: dict[str, Any] = {}
        self._reached: set[str] = set()

    def obstacle(self, stacks: Sequence[ProcessStacks]) -> str:
        """What the survey found that speaks against a kill that nobody has ordered."""
        own = self._workers[0].worker
        if not self._reached.issuperset(known.worker.node_id for known in self._workers):
            return "one of its nodes does not answer"
        if any(is_at_a_breakpoint(t.stack) for process in stacks for t in process.threads):
            return "it is at a breakpoint"
        if stopped := [process.pid for process in stacks if process.is_stopped]:
            return f"its process {stopped[0]} is stopped"
        return "" if any(process.pid == own.pid for process in stacks) else "it has no process"

    def survey(self, *, may_signal: bool) -> list[ProcessStacks]:
        by_node: defaultdict[str, list[KnownWorker]] = defaultdict(list)
        for known in self._workers:
            by_node[known.worker.node_id].append(known)
        futures = {}
        for node, workers in by_node.items() if self._may_use_ray() else ():
            on_node = NodeAffinitySchedulingStrategy(node, soft=False)
            agent = _agent_class().options(scheduling_strategy=on_node).remote()
            rows = [(each.worker.pid, each.title, each.known_for) for each in workers]
            self._agents[node], futures[node] = agent, agent.survey.remote(rows, may_signal)
        answers = dict(self._answers(futures))
        self._reached = set(answers)
        return [p for node in by_node for p in _processes(by_node[node], answers.get(node))]

    def recount(self) -> None:
        """Just before a kill, since an orphan can no longer be told to be the trial's."""
        if self._may_use_ray():
            dict(self._answers({n: self._agents[n].recount.remote() for n in self._reached}))

    def reap(self) -> list[int]:
        """Once the trial's actor has been killed. Returns the pids that could not be ended."""
        own = self._workers[0].worker
        futures = {
            node: self._agents[node].reap.remote(own.pid if node == own.node_id else None)
            for node in self._reached
            if self._may_use_ray()
        }
        return [pid for _, pids in self._answers(futures) for pid in pids]

    def close(self) -> None:
        for agent in self._agents.values():
            if ray.is_initialized():
                ray.kill(agent)

    def _may_use_ray(self) -> bool:
        """The script may shut Ray down after its run, and a call would then start a cluster."""
        return not self._run_is_over.is_set() and ray.is_initialized()

    def _answers(self, futures: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """By node. One that has died or does not answer is left out."""
        deadline, left = time.monotonic() + ANSWER_WITHIN, list(futures.values())
        while left and self._may_use_ray() and time.monotonic() < deadline:
            _, left = ray.wait(left, num_returns=len(left), timeout=_POLL)
        for node, future in futures.items():
            with contextlib.suppress(ray.exceptions.RayError):
                if self._may_use_ray():
                    yield node, ray.get(future, timeout=0)


def _processes(workers: list[KnownWorker], answer: str | None) -> Iterator[ProcessStacks]:
    if answer is None:
        for known in workers:
            yield ProcessStacks(known.title, *known.worker[:2], remark="its node does not answer")
        return
    inspected = {pid: stack for known in workers for pid, stack in known.inspected.items()}
    for process in msgspec.convert(json.loads(answer), list[ProcessStacks]):
        threads = tuple(t._replace(stack=with_source(t.stack)) for t in process.threads)
        if not threads and (earlier := inspected.get(process.pid)):
            threads = (ThreadStack("as inspected earlier", earlier),)
        yield process._replace(threads=threads)
