"""Turn the actor table and the watchers' posts into each trial's tree of processes."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping

from otel_tune.inspector.attribution import Attribution, Owner
from otel_tune.inspector.process_monitor import ProcessMonitor
from otel_tune.inspector.worker_posts import Poster, WorkerPosts
from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.model.evidence import Signal, TaskRef, Worker
from otel_tune.model.nested import Role, TaskTotal, Usage
from otel_tune.probe.nested.ids import short_id
from otel_tune.ray_compat.actor_table import ActorRow, ActorTable, GroupRow
from otel_tune.ray_compat.gcs import asking_the_gcs

MAX_STRAY_CLASSES = 8

Key = tuple[int | None, str]
"""A trial, or None for what trials share, and a process's id."""


class TreeReader:
    def __init__(self, posts: WorkerPosts, table: ActorTable, stall_after: float) -> None:
        self.monitors: dict[Key, ProcessMonitor] = {}
        self.awaited: set[TaskRef] = set()
        """What the trials and workers that stand still wait for."""
        self.awaited_actors: set[str] = set()
        self.groups: dict[str, GroupRow | None] = {}
        """The placement groups of nested actors, other than Tune's."""
        self._posts = posts
        self._table = table
        self._stall_after = stall_after
        self._attribution = Attribution(table.driver_worker_id)
        self._now = 0.0
        self._active: set[Key] = set()
        self._changed: set[Key] = set()
        self._children: dict[Key, list[Key]] = {}
        self._cpu_before: dict[Key, float] = {}
        self._cpu_left: dict[str, float] = {}
        self._held: dict[int, e.Resources] = {}
        self._strays: dict[str, int] = {}

    def read(
        self, now: float, groups: Mapping[str, int | None], trials_await: set[TaskRef]
    ) -> list[e.Event]:
        """`groups` are those of Tune's actors, each with the trial that it serves, if any."""
        posts, attribution = self._posts, self._attribution
        with asking_the_gcs():
            posts.read(now)  # First, since only this has a timeout.
            rows = self._table.actors()
        attribution.update(rows, groups, now)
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
        for worker_id, poster in by_age:
            if not poster.post.actor_id and self._read_pooled(worker_id, poster):
                needed.add(worker_id)
        events = [*self._news(set(groups.values())), *self._resources(groups), *self._leftovers()]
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
            # What it used for earlier trials is theirs.
            before = self._cpu_before.setdefault(key, self._cpu_left.get(actor_id, 0.0))
            self._cpu_left[actor_id] = post.usage.cpu_seconds
            monitor.process = monitor.process._replace(
                role=role,
                worker=post.worker,
                ordinal=post.ordinal,
                usage=post.usage._replace(cpu_seconds=round(post.usage.cpu_seconds - before, 2)),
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
            if owner is None and TaskRef(task.id) not in self.awaited:
                return False
            key, monitor = self._monitor(owner, id_, Role.TASK, task.name, post.worker, poster)
            cpu = round(self._cpu_before.get(key, 0.0) + task.cpu_seconds, 2)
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
            if poster and role is not Role.TASK and id_ not in self._cpu_left:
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
        """Give the monitor the calls of this total that nobody has been given yet."""
        before = poster.counted.get(total.serial) or total._replace(
            calls=0, seconds=0.0, cpu_seconds=0.0
        )
        live = {each.serial for each in poster.post.totals}
        poster.counted = {k: v for k, v in poster.counted.items() if k in live}
        poster.counted[total.serial] = total
        if not (calls := total.calls - before.calls):
            return
        process, seconds = monitor.process, round(total.seconds - before.seconds, 4)
        ended = poster.posted_at - total.ended_ago
        if calls == 1:
            began = ended - seconds
        elif before.calls:  # Some time after the last that was counted.
            began = min(ended - seconds, poster.posted_at - total.began_ago + _length(before))
        else:
            began = poster.posted_at - total.began_ago
        key = (process.trial, process.id)
        if process.trial is not None:
            times = (round(max(0.0, began), 4), round(max(0.0, ended), 4))
            longest = min(total.longest, seconds)
            monitor.add_tasks(
                e.TasksRan(
                    0.0, process.trial, process.id, total.name, *times, calls, seconds, longest
                )
            )
        if process.role is Role.TASK:
            cpu = self._cpu_before.get(key, 0.0) + total.cpu_seconds - before.cpu_seconds
            self._cpu_before[key] = cpu
            usage = Usage(round(cpu, 2), memory=poster.post.usage.memory)
            monitor.process = process._replace(
                usage=usage, began=min(process.began, max(0.0, began))
            )

    def _news(self, running: set[int | None]) -> Iterator[e.Event]:
        crowd = len(self.monitors)
        for key, monitor in list(self.monitors.items()):
            monitor.is_active = key in self._active
            has_posted = key in self._changed or monitor.post is None
            yield from monitor.news(self._now, crowd, has_posted=has_posted)
            # A pooled worker may come back to the trial, and its sums then go on.
            may_return = monitor.process.role is Role.TASK and key[0] in running - {None}
            if not monitor.is_active and not may_return:
                if monitor.process.role is Role.TASK:
                    yield from monitor.flush(self._now)
                del self.monitors[key]
                self._children.pop(key, None)
                self._cpu_before.pop(key, None)
        alive = self._attribution.rows
        self._cpu_left = {id_: cpu for id_, cpu in self._cpu_left.items() if id_ in alive}

    def _resources(self, tunes_groups: Mapping[str, int | None]) -> Iterator[e.Event]:
        """What each trial's actors hold besides its own placement group."""
        attribution, known, self.groups = self._attribution, self.groups, {}
        parts: dict[int, dict[str, e.Resources]] = {trial: {} for trial in self._held}
        for actor_id, owner in attribution.actors.items():
            row = attribution.rows[actor_id]
            if not row.group_id and row.is_alive and any(row.resources.values()):
                parts.setdefault(owner.trial, {})[actor_id] = row.resources
            elif row.group_id and row.group_id not in tunes_groups:
                if row.group_id not in self.groups:
                    self.groups[row.group_id] = known.get(row.group_id) or self._table.group(
                        row.group_id
                    )
                group = self.groups[row.group_id]
                maker = attribution.actors.get(short_id(group.creator)) if group else None
                if group and maker and maker.trial == owner.trial:
                    parts.setdefault(owner.trial, {})[row.group_id] = group.resources
        before, self._held = self._held, {}
        for trial, each in parts.items():
            held = {name: n for name, n in placement.total(each.values()).items() if n}
            self._held |= {trial: held} if held else {}
            if held != before.get(trial, {}):
                yield e.TreeHolds(self._now, trial, held)

    def _leftovers(self) -> Iterator[e.Event]:
        counts = Counter(row.class_name for row in self._attribution.strays())
        if (strays := dict(counts.most_common(MAX_STRAY_CLASSES))) != self._strays:
            self._strays = strays
            yield e.StraysCounted(self._now, strays)


def _length(total: TaskTotal) -> float:
    """From the start of its first call to the end of its last."""
    return total.began_ago - total.ended_ago


def _last_call_at(poster: Poster) -> float:
    """When it last began a call that is still open, or finished one."""
    sample = poster.post.sample
    finished = sample.activity.quiet_for([(Signal.CALL_FINISHED.value, 1.0)])
    return poster.posted_at - min([finished, *(task.sample.seconds for task in sample.tasks)])
