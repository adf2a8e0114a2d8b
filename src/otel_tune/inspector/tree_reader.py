"""Turn the actor table and the watchers' posts into each trial's tree of processes."""

import contextlib
from collections.abc import Iterator, Mapping

from otel_tune.inspector.attribution import Attribution, Owner
from otel_tune.inspector.process_monitor import ProcessMonitor
from otel_tune.inspector.tree_resources import TreeResources
from otel_tune.inspector.worker_posts import Poster, WorkerPosts
from otel_tune.model import events as e
from otel_tune.model.evidence import Signal, TaskRef, Worker
from otel_tune.model.nested import Role, TaskTotal, Usage
from otel_tune.probe.nested.ids import short_id
from otel_tune.ray_compat.actor_table import ActorRow, ActorTable
from otel_tune.ray_compat.gcs import asking_the_gcs

Key = tuple[int | None, str]
"""A trial, or None for what trials share, and a process's id."""


class TreeReader:
    def __init__(self, posts: WorkerPosts, table: ActorTable, stall_after: float) -> None:
        self.monitors: dict[Key, ProcessMonitor] = {}
        self.awaited: set[TaskRef] = set()
        """What the trials and workers that stand still wait for."""
        self.awaited_actors: set[str] = set()
        self._posts = posts
        self._table = table
        self._stall_after = stall_after
        self._attribution = Attribution(table.driver_worker_id)
        self.trial_of = self._attribution.trial_of
        self.resources = TreeResources(table, self._attribution)
        self._now = 0.0
        self._active: set[Key] = set()
        self._changed: set[Key] = set()
        self._runners: dict[str, Poster] = {}
        self._children: dict[Key, list[Key]] = {}
        self._credited: dict[str, Usage] = {}
        """By actor: how much of its use has been put down to one trial or another."""

    def read(
        self, now: float, groups: Mapping[str, int | None], trials_await: set[TaskRef]
    ) -> list[e.Event]:
        """`groups` are those of Tune's actors, each with the trial that it serves, if any."""
        posts, attribution = self._posts, self._attribution
        with asking_the_gcs():
            posts.read(now)  # First, since only this has a timeout.
            attribution.update(self._table.actors(), groups, now)
            self.resources.read_groups(groups)
        self._now, self._active, self._changed = now, set(), set()
        tasks = (task for monitor in self.monitors.values() for task in monitor.still_tasks)
        waits = filter(None, (task.sample.ray_wait for task in tasks))
        self.awaited = trials_await | {ref for wait in waits for ref in wait.tasks}
        self.awaited_actors = {ref.actor_id for ref in self.awaited}

        # A restarted actor has posted under two worker ids.
        by_age = sorted(posts.by_worker.items(), key=lambda item: item[1].posted_at)
        of_actors = {poster.post.actor_id: (id_, poster) for id_, poster in by_age}
        needed = set()
        for actor_id, row in attribution.rows.items():
            worker_id, poster = of_actors.get(actor_id, ("", None))
            needed.add(worker_id)
            self._read_actor(actor_id, row, poster)
        # And a task that has been retried is open in two posts.
        self._runners = {t.id: poster for _, poster in by_age for t in poster.post.sample.tasks}
        for worker_id, poster in by_age:
            if not poster.post.actor_id and self._read_pooled(worker_id, poster):
                needed.add(worker_id)
        events = [*self._news(set(groups.values())), *self.resources.news(now)]
        with contextlib.suppress(Exception):  # The next reading tries again.
            posts.forget_all_but(needed, now)
        return events

    def flush(self, now: float) -> Iterator[e.Event]:
        """What has been held back, for the end of the run."""
        for monitor in self.monitors.values():
            yield from monitor.flush(now)

    def _read_actor(self, actor_id: str, row: ActorRow, poster: Poster | None) -> None:
        attribution = self._attribution
        left_at = attribution.left_at.get(actor_id)
        if left_at is not None and poster and _last_call_at(poster) > left_at:
            attribution.is_used_again(actor_id)
        owner = attribution.actors.get(actor_id)
        if owner is None and actor_id not in self.awaited_actors:
            return
        is_root = owner is not None and not owner.parent
        if poster is None:
            if row.is_alive and not is_root:
                worker = Worker("", row.pid, row.node_id)
                self._monitor(owner, actor_id, Role.ACTOR, row.class_name, worker)
            return
        post = poster.post
        role, name = (Role.TRIAL, "") if is_root else (post.role, row.class_name)
        key, monitor = self._monitor(owner, actor_id, role, name, post.worker, poster)
        if poster.is_new or key in self._changed:
            used, before = post.usage, self._credited.get(actor_id, Usage())
            self._credited[actor_id] = used
            monitor.cpu_seconds += max(0.0, used.cpu_seconds - before.cpu_seconds)
            waited = max(0.0, used.waited_for_core - before.waited_for_core)
            waited += monitor.process.usage.waited_for_core
            monitor.process = monitor.process._replace(
                role=role,
                worker=post.worker,
                ordinal=post.ordinal,
                usage=used._replace(
                    cpu_seconds=round(monitor.cpu_seconds, 2), waited_for_core=round(waited, 2)
                ),
                rank_times=post.rank_times,
            )
            for total in () if is_root else post.totals:
                self._credit(monitor, poster, total)
        self._follow(key, monitor, poster, owner)

    def _read_pooled(self, worker_id: str, poster: Poster) -> bool:
        """Returns whether it runs a task that is of interest."""
        post, attribution = poster.post, self._attribution
        id_ = short_id(bytes.fromhex(worker_id))
        for total in post.totals:
            counted = poster.counted.get(total.serial)
            is_counted = counted is not None and counted.calls == total.calls
            if not is_counted and (owner := attribution.of_task(total.latest_id, total.group_id)):
                _, monitor = self._monitor(
                    owner, id_, Role.TASK, total.name, post.worker, poster, is_active=False
                )
                self._credit(monitor, poster, total)
        for task in post.sample.tasks[:1]:
            owner = attribution.of_task(task.id, task.group_id)
            # A worker that exits or is killed leaves a post in which its task is still open.
            is_in_doubt = owner is None or poster.silent_since(self._now) is not None
            is_over = self._runners[task.id] is not poster
            if is_over or (is_in_doubt and TaskRef(task.id) not in self.awaited):
                return False
            key, monitor = self._monitor(owner, id_, Role.TASK, task.name, post.worker, poster)
            cpu = round(monitor.cpu_seconds + task.cpu_seconds, 2)
            usage = post.usage._replace(cpu_seconds=cpu, waited_for_core=0.0)
            parent = owner.parent if owner else ""
            monitor.process = monitor.process._replace(name=task.name, parent=parent, usage=usage)
            self._follow(key, monitor, poster, owner)
            if owner:
                attribution.works_on(worker_id, owner._replace(parent=id_))
            return True
        return False

    def _monitor(
        self,
        owner: Owner | None,
        id_: str,
        role: Role,
        name: str,
        worker: Worker,
        poster: Poster | None = None,
        *,
        is_active: bool = True,
    ) -> tuple[Key, ProcessMonitor]:
        key = (owner.trial if owner else None, id_)
        if key not in self.monitors:
            began = self._now
            if poster and role is not Role.TASK and id_ not in self._credited:
                began = poster.posted_at - poster.post.sample.activity.watched_for
            parent = owner.parent if owner else ""
            process = e.Process(id_, key[0], parent, role, name, worker, round(max(0.0, began), 3))
            self.monitors[key] = ProcessMonitor(process, self._stall_after)
        monitor = self.monitors[key]
        if is_active:
            self._active.add(key)
            if not monitor.is_active or (poster and monitor.post is None):
                self._changed.add(key)
        return key, monitor

    def _follow(
        self,
        key: Key,
        monitor: ProcessMonitor,
        poster: Poster,
        owner: Owner | None,
    ) -> None:
        post = poster.post
        # The trial's own silence is the probe's business.
        silent_since = (
            None if monitor.process.role is Role.TRIAL else poster.silent_since(self._now)
        )
        if silent_since != monitor.silent_since:
            monitor.silent_since = silent_since
            self._changed.add(key)
        if poster.is_new or key in self._changed:
            self._changed.add(key)
            monitor.take(post)
            if owner:
                self._attribution.submitted(post.pending, owner._replace(parent=key[1]))
            self._children[key] = list(self._read_children(key, poster))
        self._active.update(self._children.get(key, ()))

    def _read_children(self, parent: Key, poster: Poster) -> Iterator[Key]:
        (trial, parent_id), post = parent, poster.post
        pids = {child.pid for child in post.children}
        for child in post.children:
            key = (trial, f"{parent_id}.{child.pid}")
            if key not in self.monitors:
                process = e.Process(
                    key[1],
                    trial,
                    f"{parent_id}.{child.parent}" if child.parent in pids else parent_id,
                    child.role,
                    child.name,
                    post.worker._replace(pid=child.pid),
                    round(
                        max(self.monitors[parent].process.began, poster.posted_at - child.age), 3
                    ),
                )
                self.monitors[key] = ProcessMonitor(process, self._stall_after)
            monitor = self.monitors[key]
            monitor.process = monitor.process._replace(
                role=child.role, name=child.name, usage=child.usage
            )
            yield key

    def _credit(self, monitor: ProcessMonitor, poster: Poster, total: TaskTotal) -> None:
        if calls := poster.take_uncounted(total):
            monitor.add_calls(total.name, calls, poster.post.usage.memory)

    def _news(self, running: set[int | None]) -> Iterator[e.Event]:
        crowd = len(self._active)
        heard = {short_id(bytes.fromhex(worker_id)) for worker_id in self._posts.by_worker}
        for key, monitor in list(self.monitors.items()):
            monitor.is_active = key in self._active
            has_posted = key in self._changed or monitor.post is None
            yield from monitor.news(self._now, crowd, has_posted=has_posted)
            # A pooled worker may come back to the trial, and its sums then go on.
            may_return = key[1] in heard and key[0] is not None and key[0] in running
            if not monitor.is_active and not may_return:
                if monitor.process.role is Role.TASK:
                    yield from monitor.flush(self._now)
                del self.monitors[key]
                self._children.pop(key, None)
        alive = self._attribution.rows
        self._credited = {id_: used for id_, used in self._credited.items() if id_ in alive}


def _last_call_at(poster: Poster) -> float:
    """When it last began a call that is still open, or finished one."""
    sample = poster.post.sample
    finished = sample.activity.quiet_for([(Signal.CALL_FINISHED.value, 1.0)])
    return poster.posted_at - min([finished, *(task.sample.seconds for task in sample.tasks)])
