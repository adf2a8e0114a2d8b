"""Import, before the inspector's thread starts, what its calls into Ray would import on it.

Two threads that import the same packages at once can deadlock, and Python then raises
`_DeadlockError` in one of them, which may be the user's.
"""

import contextlib
import importlib

_IMPORTED_ON_FIRST_USE = (
    # For listing actors and placement groups.
    "ray._private.custom_types",
    # For asking how much the object store has spilled.
    "grpc._channel",
    "grpc._interceptor",
    "grpc._simple_stubs",
    "grpc.experimental",
    "ray._private.grpc_utils",
    "ray._private.authentication.grpc_authentication_client_interceptor",
    "ray.core.generated.node_manager_pb2",
    "ray.core.generated.node_manager_pb2_grpc",
)


def preload() -> None:
    for name in _IMPORTED_ON_FIRST_USE:
        # What this release of Ray lacks, it does not import either.
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
