"""Keep from Tune what an actor answers while it is being killed."""

from functools import partial
from typing import Any

from ray.exceptions import RayActorError

from otel_tune.ray_compat.controller import Controller, actor_id_of


def fail_open_calls(controller: Controller, actor: Any) -> None:
    """However the actor's open calls end, Tune is told that it died.

    Ray kills a worker's children just before the worker. A step that waited for one wakes, and may
    have time to return a result of work that was never done, or to raise an error of our making.
    """
    manager = controller.tunes._actor_manager
    events = manager._actor_task_events
    actor_id = actor_id_of(controller.handle_of(actor))
    for future in manager._tracked_actors_to_task_futures.get(actor, ()):
        if callbacks := events._tracked_futures.get(future):
            _, on_error = callbacks
            died = partial(_report_death, on_error, actor_id)
            events.track_future(future, on_result=died, on_error=died)


def _report_death(on_error: Any, actor_id: str, answer: object) -> None:
    death = answer if isinstance(answer, RayActorError) else RayActorError()
    death.actor_id = actor_id
    on_error(death)
