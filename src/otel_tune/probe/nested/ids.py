"""Ray's task and actor ids, cut short for posts. A task's id holds its actor's."""

from otel_tune.model.evidence import TaskRef

# Enough that no two of a run's tasks or actors are likely to share them.
ID_BYTES = 6
_UNIQUE_TASK_BYTES = 8
_NO_ACTOR = b"\xff" * ID_BYTES


def short_id(binary: bytes) -> str:
    return binary[:ID_BYTES].hex()


def task_ref(task_id: bytes) -> TaskRef:
    actor = task_id[_UNIQUE_TASK_BYTES:][:ID_BYTES]
    return TaskRef(short_id(task_id), "" if actor == _NO_ACTOR else actor.hex())
