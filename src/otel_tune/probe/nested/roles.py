"""What an actor is to Ray Train or RLlib. Their modules are looked at, and never imported."""

import contextlib
import sys
import threading
from typing import Any, NamedTuple

from otel_tune.model.nested import Role

# In this order, since RLlib's learners are Train's workers too.
_BASE_CLASSES = {
    "Learner": Role.LEARNER,
    "EnvRunner": Role.ENV_RUNNER,
    "TrainController": Role.CONTROLLER,
    "RayTrainWorker": Role.RANK,
}
_SERVICES = ("ray.train.", "ray.util.queue")
_INDEXES = {Role.ENV_RUNNER: "worker_index", Role.LEARNER: "_learner_index"}


class Training(NamedTuple):
    """A rank's training function, which runs on a thread of its own."""

    rank: int
    thread: threading.Thread
    reports: int


def role_of(actor: object) -> Role:
    bases = type(actor).__mro__
    rays = {base.__name__ for base in bases if base.__module__.startswith("ray.")}
    for name, role in _BASE_CLASSES.items():
        if name in rays:
            return role
    return Role.SERVICE if type(actor).__module__.startswith(_SERVICES) else Role.ACTOR


def ordinal_of(actor: object, role: Role) -> int | None:
    index = getattr(actor, "__dict__", {}).get(_INDEXES.get(role))
    return index if type(index) is int else None


def training() -> Training | None:
    """None until it has begun."""
    for read in (_of_train_v2, _of_train_v1):
        with contextlib.suppress(KeyError, AttributeError):
            if (found := read()).thread.ident is not None:
                return found
    return None


def _of_train_v2() -> Training:
    context: Any = sys.modules["ray.train.v2._internal.execution.context"]._train_context
    thread = context.execution_context.training_thread_runner._thread
    reports = getattr(context, "report_call_index", 0)
    return Training(context.distributed_context.world_rank, thread, reports)


def _of_train_v1() -> Training:
    session: Any = sys.modules["ray.train._internal.session"]._session
    return Training(session.world_rank, session.training_thread, session.iteration)
