"""End a trial's actor from Tune's own thread, where no result can be read in between."""

from collections.abc import Callable, Mapping
from typing import Any

import ray

from otel_tune.ray_compat.controller import Controller, actor_id_of
from otel_tune.ray_compat.late_answers import fail_open_calls
from otel_tune.util.errands import Errands

# Tune's loop turns ten times a second, unless a callback or a snapshot holds it.
LOOP_TURNS_WITHIN = 20.0
# A teardown's death is no trial's failure, so its reason is never asked for.
MAX_REASONS = 100

OpenCalls = frozenset[str]


class Killer:
    def __init__(self, controller: Controller, actors: Mapping[Any, int]) -> None:
        self.errands = Errands()
        self._controller = controller
        self._actors = actors
        self._reasons: dict[str, str] = {}

    # On other threads. These raise `UnansweredError` if Tune's loop does not turn.

    def open_calls(self, actor: int) -> OpenCalls:
        """Names the calls that are open on an actor. Empty if one has an answer waiting."""
        return self.errands.ask(lambda: self._open_calls(self._tracked(actor)), LOOP_TURNS_WITHIN)

    def kill(
        self,
        actor: int,
        trial_id: str,
        still_open: OpenCalls | None,
        reason: str,
        record: Callable[[], None],
    ) -> bool:
        """Refuses if the actor has gone to another trial, or those calls are no longer open."""

        def on_tunes_thread() -> bool:
            tracked = self._tracked(actor)
            handle, served = self._controller.handle_of(tracked), self._controller.trial_of(tracked)
            is_theirs = served.trial_id == trial_id if served else self._is_stopping(tracked)
            if handle is None or not is_theirs:
                return False
            if still_open is not None and not still_open <= self._open_calls(tracked):
                return False
            ray.kill(handle)
            fail_open_calls(self._controller, tracked)
            self._reasons[actor_id_of(handle)] = reason
            if len(self._reasons) > MAX_REASONS:
                del self._reasons[next(iter(self._reasons))]
            record()
            return True

        return self.errands.ask(on_tunes_thread, LOOP_TURNS_WITHIN)

    # On Tune's thread

    def explain(self, error: BaseException) -> None:
        """Put our reason at the head of the error that Tune is about to show and save."""
        actor_id = getattr(error, "actor_id", "")
        if isinstance(error, ray.exceptions.RayActorError) and actor_id in self._reasons:
            error.error_msg = f"{self._reasons.pop(actor_id)}\n\n{error.error_msg}"

    def _tracked(self, actor: int) -> Any:
        return next((tracked for tracked, number in self._actors.items() if number == actor), None)

    def _is_stopping(self, tracked: Any) -> bool:
        return tracked is not None and self._controller.is_stopping(tracked)

    def _open_calls(self, tracked: Any) -> OpenCalls:
        futures = self._controller.awaited_futures(tracked)
        if not futures or ray.wait(futures, timeout=0, fetch_local=False)[0]:
            return frozenset()
        return frozenset(future.hex() for future in futures)
