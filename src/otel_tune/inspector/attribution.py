"""Decide which trial each Ray actor and task works for.

An actor is the trial's whose process made it. A task is the trial's whose process says that it
submitted it, or else the trial's in whose placement group it runs.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from otel_tune.model.profile import Sponsor
from otel_tune.probe.nested.ids import short_id
from otel_tune.ray_compat.actor_table import ActorRow

MAX_TASKS = 20_000


class Owner(NamedTuple):
    trial: int
    parent: str
    """The id of the process that made it. Empty for the trial's own."""
    root: str
    """The trial's own actor. With `reuse_actors` it goes on to other trials."""


class Attribution:
    def __init__(self, driver_worker_id: str) -> None:
        self.rows: dict[str, ActorRow] = {}
        self.actors: dict[str, Owner] = {}
        """Those that work for a trial now, the trials' own included."""
        self.left_at: dict[str, float] = {}
        """When each actor that is still alive saw its trial end."""
        self._driver = driver_worker_id
        self._roots: set[str] = set()
        self._shared: dict[str, Owner | None] = {}
        """The actors that belong to no trial, each with the trial that made it, if one did."""
        self._by_group: dict[str, Owner] = {}
        self._by_worker: dict[str, Owner] = {}
        self._tasks: dict[str, Owner] = {}
        self._last_trial: dict[str, int] = {}
        """By the id of an actor or a placement group."""

    def update(
        self, rows: Iterable[ActorRow], groups: Mapping[str, int | None], now: float
    ) -> None:
        """`groups` are those of Tune's actors, each with the trial that it serves, if any."""
        self.rows = {short_id(row.id): row for row in rows}
        before, self.actors, self._by_group = self.actors, {}, {}
        self._roots &= self.rows.keys()
        for id_, row in self.rows.items():
            if row.owner_worker_id == self._driver and row.group_id in groups:
                self._roots.add(id_)
                if (trial := groups[row.group_id]) is not None:
                    self.actors[id_] = Owner(trial, "", id_)
                    self._by_group[row.group_id] = Owner(trial, id_, id_)
        self.left_at = {id_: at for id_, at in self.left_at.items() if id_ in self.rows}
        for id_ in before.keys() & (self.rows.keys() - self._roots):
            if self._is_current(before[id_]):
                self.actors[id_] = before[id_]
            else:
                self.left_at[id_] = now
        self._adopt_new_actors()
        if len(self._last_trial) > MAX_TASKS:
            self._last_trial = dict(list(self._last_trial.items())[-MAX_TASKS // 2 :])
        self._last_trial |= {id_: o.trial for id_, o in (self.actors | self._by_group).items()}
        makers = {self.rows[id_].worker_id: owner for id_, owner in self.actors.items()}
        self._shared = {
            id_: self._shared.get(id_, makers.get(row.owner_worker_id))
            for id_, row in self.rows.items()
            if row.is_shared
        }

    def is_used_again(self, actor_id: str) -> None:
        """A reused trial actor may keep its helpers for the next trial."""
        self.left_at.pop(actor_id, None)

    def submitted(self, task_ids: Iterable[str], by: Owner) -> None:
        self._tasks |= dict.fromkeys(task_ids, by)
        if len(self._tasks) > MAX_TASKS:
            self._tasks = dict(list(self._tasks.items())[-MAX_TASKS // 2 :])

    def works_on(self, worker_id: str, task: Owner) -> None:
        """What a pooled worker makes belongs to the trial whose task it runs."""
        self._by_worker[worker_id] = task

    def of_task(self, task_id: str, group_id: str) -> Owner | None:
        owner = self._tasks.get(task_id) or self._by_group.get(group_id)
        return owner if owner and self._is_current(owner) else None

    def trial_of(self, sponsor: Sponsor) -> int | None:
        """For a profile, which may come after its trial has ended."""
        owner = self._tasks.get(sponsor.task_id)
        return owner.trial if owner else self._last_trial.get(sponsor.actor_id or sponsor.group_id)

    def strays(self) -> Iterable[ActorRow]:
        """The living actors that are neither Tune's nor made by a trial that is running."""
        ours = self._roots | self.actors.keys()
        ours |= {id_ for id_, maker in self._shared.items() if maker and self._is_current(maker)}
        return (row for id_, row in self.rows.items() if row.is_alive and id_ not in ours)

    def _is_current(self, owner: Owner) -> bool:
        root = self.actors.get(owner.root)
        return root is not None and root.trial == owner.trial

    def _adopt_new_actors(self) -> None:
        makers = {id_: owner for id_, owner in self._by_worker.items() if self._is_current(owner)}
        self._by_worker = {}
        waiting = {
            id_: row
            for id_, row in self.rows.items()
            if not (
                id_ in self.actors or id_ in self.left_at or id_ in self._roots or row.is_shared
            )
        }
        found = dict(self.actors)
        # One generation at a time, since the table is in no order.
        while found and waiting:
            makers |= {self.rows[id_].worker_id: o._replace(parent=id_) for id_, o in found.items()}
            found = {
                id_: owner
                for id_, row in waiting.items()
                if (owner := makers.get(row.owner_worker_id))
            }
            self.actors |= found
            waiting = {id_: row for id_, row in waiting.items() if id_ not in found}
        # Made by a task that ended before it was seen.
        not_pooled = {self._driver, *(row.worker_id for row in self.rows.values())}
        for id_, row in waiting.items():
            if row.owner_worker_id not in not_pooled and row.group_id in self._by_group:
                self.actors[id_] = self._by_group[row.group_id]
