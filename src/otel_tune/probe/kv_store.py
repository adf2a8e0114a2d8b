"""Where probes post samples: one key per actor in the GCS, which every node can reach."""

import sys
from typing import Any

NAMESPACE = b"otel_tune"
TIMEOUT = 5.0


def gcs_client() -> Any:
    """Ray's own client. Unlike the public calls it takes timeouts, and never starts a cluster."""
    return sys.modules["ray.experimental.internal_kv"].internal_kv_get_gcs_client()


def run_prefix(run_id: str) -> bytes:
    return f"{run_id}/".encode()


def actor_key(run_id: str, actor: int) -> bytes:
    return run_prefix(run_id) + b"%d" % actor
