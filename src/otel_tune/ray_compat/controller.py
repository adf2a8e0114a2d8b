"""Read a `TuneController` and its trials, changing nothing. `capabilities` lists what is read."""

from collections.abc import Iterable
from typing import Any

TRIAL_INFO = "__trial_info__"
"""The key under which Tune adds a trial's id to the config that it sends to the actor."""


class Controller:
    """Read-only accessors for `tunes`, which is Tune's own `TuneController`."""

    def __init__(self, tunes: Any) -> None:
        self.tunes = tunes

    @property
    def filesystem(self) -> Any:
        """The pyarrow file system that the results are on."""
        return self.tunes._storage.storage_filesystem

    @property
    def search_is_finished(self) -> bool:
        return bool(self.tunes._search_alg.is_finished())

    @property
    def raises_on_failure(self) -> bool:
        """Tune then lets a trial's error out of `fit`, and marks nothing."""
        return bool(self.tunes._fail_fast == "RAISE")

    @property
    def has_actors(self) -> bool:
        manager = self.tunes._actor_manager
        return bool(
            manager._live_actors_to_ray_actors_resources or manager._pending_actors_to_attrs
        )

    def actor_of(self, trial: Any) -> Any:
        return self.tunes._trial_to_actor.get(trial)

    def trial_of(self, actor: Any) -> Any:
        return self.tunes._actor_to_trial.get(actor)

    def is_stopping(self, actor: Any) -> bool:
        return actor in self.tunes._stopping_actors

    def placed(self, actors: Iterable[Any]) -> dict[Any, str]:
        """Those that have their resources, each with the id of its placement group."""
        living = self.tunes._actor_manager._live_actors_to_ray_actors_resources
        groups = {a: getattr(living[a][1], "placement_group", None) for a in actors if a in living}
        return {actor: group.id.hex() if group else "" for actor, group in groups.items()}

    def handle_of(self, actor: Any) -> Any:
        """Ray's own handle, or None unless the actor has been started and has not ended."""
        living = self.tunes._actor_manager._live_actors_to_ray_actors_resources
        return living[actor][0] if actor in living else None

    def awaited_futures(self, actor: Any) -> list[Any]:
        """Those of an actor's calls whose results Tune has yet to read."""
        manager = self.tunes._actor_manager
        unread = manager._actor_state_events.get_futures()
        unread = unread | manager._actor_task_events.get_futures()
        sent = manager._tracked_actors_to_state_futures, manager._tracked_actors_to_task_futures
        return [future for future in unread if any(future in of.get(actor, ()) for of in sent)]

    def stop_futures(self, actor: Any) -> Iterable[Any]:
        futures: Iterable[Any] = self.tunes._actor_manager._tracked_actors_to_state_futures.get(
            actor, ()
        )
        return futures


def last_result(trial: Any) -> dict[str, Any]:
    """Not `Trial.last_result`, which calls the actor if there is no result yet."""
    return trial.run_metadata.last_result or {}


def is_anothers(checkpoint_result: Any, trial: Any) -> bool:
    """Whether another trial wrote the checkpoint that this one is sent to restore."""
    metrics = getattr(checkpoint_result, "metrics", None) or {}
    return bool(metrics.get("trial_id", trial.trial_id) != trial.trial_id)


def is_repeat(result: dict[str, Any]) -> bool:
    """When a function returns, Tune sends its last result again."""
    return "__duplicate__" in result


def actor_id_of(handle: Any) -> str:
    """As the `RayActorError` of its death has it."""
    return str(handle._actor_id.hex())


def class_sent_to_workers(actor_class: Any) -> type:
    """The subclass that Ray has derived from the trainable."""
    derived: type = actor_class.__ray_metadata__.modified_class
    return derived
