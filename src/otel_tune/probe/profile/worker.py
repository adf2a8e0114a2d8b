"""Profile the tasks, actor calls and Train loops of a worker that serves trials."""

import time
from collections.abc import Callable

from otel_tune.model.nested import Role
from otel_tune.model.profile import Scope, Sponsor, Stage
from otel_tune.probe.kv_store import profile_poster
from otel_tune.probe.nested.ids import short_id
from otel_tune.probe.nested.roles import training
from otel_tune.probe.nested.task_log import TaskLog
from otel_tune.probe.profile.ledger import Focus
from otel_tune.probe.profile.profiler import Job, Profiler

# An actor is killed with no notice, and what it has not posted is lost.
MAX_BETWEEN_POSTS = 30.0


class WorkerProfiler:
    def __init__(self, log: TaskLog, role: Callable[[], Role | None], key_prefix: bytes) -> None:
        """`role` gives None while no run wants a profile."""
        self._log = log
        self._role = role
        self._born = time.monotonic()
        self._has_returned = False
        self._profiler = Profiler(
            Job(
                self._focus,
                profile_poster(key_prefix),
                self._post_every,
                others=Scope.WORKERS,
                follows_forks=True,
            )
        )
        self._profiler.ledger.sections.install()
        self._profiler.start()

    def task_begins(self) -> None:
        if self._profiler.is_asleep:
            self._profiler.rouse()

    def stop(self) -> None:
        self._profiler.stop()

    def _post_every(self) -> float:
        if self._has_returned:  # Ray Train is about to end this rank.
            return 0.0
        return min(MAX_BETWEEN_POSTS, max(2.0, (time.monotonic() - self._born) / 8))

    def _focus(self) -> Focus | None:
        role, actor = self._role(), Sponsor(actor_id=self._log.actor_id)
        if role in (None, Role.SERVICE, Role.CONTROLLER):
            return None
        if role is Role.RANK:  # Its calls only ask how the training goes.
            rank = training()
            self._has_returned = rank is not None and not rank.thread.is_alive()
            if rank is None or self._has_returned:
                return None
            return Focus(rank.thread, Scope.RANKS, Stage.ANY, actor, self._born)
        for task in list(self._log.running.values())[:1]:
            # Within a placement group all tasks are one trial's, and can share a tally.
            pooled = Sponsor(task_id="" if task.group else short_id(task.id), group_id=task.group)
            sponsor = actor if actor.actor_id else pooled
            return Focus(task.thread, Scope.WORKERS, Stage.ANY, sponsor, task.began)
        return None
