"""Plant a watcher in each worker that loads a function or an actor class from this process.

Ray keeps those in the GCS as pickles. We put a few instructions in front of each, which start the
watcher and leave nothing on the unpickler's stack. The user's bytes follow, untouched.
"""

import pickle
import struct
import sys
import uuid
from types import SimpleNamespace
from typing import Any

WATCHER = "_otel_tune_watcher"
"""The attribute of Ray's `global_worker` that holds a process's one watcher."""
FUNCTION_TABLE = b"fun"
# A function that is exported at every step must not take the watcher's code along each time.
_FETCH_AND_START = """
try:
    import pickle
    from ray._private.worker import WORKER_MODE, global_worker as worker
    if worker.mode == WORKER_MODE and not hasattr(worker, {watcher!r}):
        pickle.loads(worker.gcs_client.internal_kv_get({key!r}, {table!r}, timeout=2))()
except Exception:
    pass
"""
_OUR_MARK = b"otel"


def code_key(job_id: str) -> bytes:
    """Among the job's functions: those that refer to it outlive a run, and Ray deletes them all."""
    return f"RemoteFunction:{job_id}:otel-tune".encode()


def plant_in_exports(job_id: str) -> None:
    manager: Any = sys.modules["ray._private.function_manager"]
    manager.pickle = _PlantingPickler(manager.pickle, starter(job_id))


def starter(job_id: str) -> bytes:
    """Pickle instructions for `exec(source, {})`, with no effect on the stack or the memo."""
    source = _FETCH_AND_START.format(watcher=WATCHER, key=code_key(job_id), table=FUNCTION_TABLE)
    text = pickle.BINUNICODE + struct.pack("<I", len(source)) + source.encode("ascii")
    arguments = pickle.MARK + text + pickle.EMPTY_DICT + pickle.TUPLE
    return pickle.GLOBAL + b"builtins\nexec\n" + arguments + pickle.REDUCE + pickle.POP


class _PlantingPickler:
    """Stands in for cloudpickle in the module that writes the entries of the function table."""

    def __init__(self, cloudpickle: Any, starter: bytes) -> None:
        self._cloudpickle = cloudpickle
        self._starter = starter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cloudpickle, name)

    def dumps(self, entry: Any, *args: Any, **kwargs: Any) -> Any:
        for key in ("function", "class"):
            if type(entry) is dict and type(entry.get(key)) is bytes:
                entry = entry | {key: self._starter + entry[key]}
        return self._cloudpickle.dumps(entry, *args, **kwargs)


def take_own_id(function: Any, worker: Any) -> None:
    """Give a remote function an id that only watched processes use.

    The driver may have exported it already, with no watcher, and pooled workers have it cached.
    """
    if function._uuid.bytes.endswith(_OUR_MARK) or function._is_cross_language:
        return
    ours = uuid.UUID(bytes=function._uuid.bytes[: -len(_OUR_MARK)] + _OUR_MARK)
    if _was_exported(function, worker):
        descriptor = type(function._function_descriptor).from_function(function._function, ours)
        # The same bytes as the driver's, since this process may have changed its globals.
        twin = SimpleNamespace(**vars(function) | {"_function_descriptor": descriptor})
        worker.function_actor_manager.export(twin)
        function._function_descriptor = descriptor
    function._uuid = ours


def _was_exported(function: Any, worker: Any) -> bool:
    """Later releases of Ray say "cluster" where earlier ones say "session"."""
    scope = "cluster" if hasattr(worker, "current_cluster_and_job") else "session"
    exported_to = getattr(function, f"_last_export_{scope}_and_job")
    return bool(exported_to == getattr(worker, f"current_{scope}_and_job"))
