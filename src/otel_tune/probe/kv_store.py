"""Where probes post samples: one key per actor in the GCS, which every node can reach."""

import itertools
import json
import sys
from collections.abc import Callable
from typing import Any

NAMESPACE = b"otel_tune"
TIMEOUT = 5.0
MAX_UNREAD_PROFILES = 32
# After a worker's key.
FAREWELL_SUFFIX = b"/farewell"


def gcs_client() -> Any:
    """Ray's own client. Unlike the public calls it takes timeouts, and never starts a cluster."""
    return sys.modules["ray.experimental.internal_kv"].internal_kv_get_gcs_client()


def run_prefix(run_id: str) -> bytes:
    return f"{run_id}/".encode()


def actor_key(run_id: str, actor: int) -> bytes:
    return run_prefix(run_id) + b"%d" % actor


def trial_profiles_prefix(run_id: str) -> bytes:
    return run_prefix(run_id) + b"profiles/"


def worker_profiles_prefix(job_id: str) -> bytes:
    return f"{job_id}/profiles/".encode()


def profile_poster(prefix: bytes) -> Callable[[object], None]:
    """Each post has a key of its own, which the driver deletes. Unread, the keys are used again."""
    keys = itertools.cycle([prefix + b"/%d" % number for number in range(MAX_UNREAD_PROFILES)])

    def post(profile: object) -> None:
        value = json.dumps(profile).encode()
        gcs_client().internal_kv_put(next(keys), value, True, NAMESPACE, timeout=TIMEOUT)

    return post


def job_prefix(job_id: str) -> bytes:
    """Watchers' keys are the job's, since a pooled worker may serve several of its runs."""
    return f"{job_id}/nested/".encode()


def wanted_key(job_id: str) -> bytes:
    """Watchers post only while this exists."""
    return job_prefix(job_id) + b"wanted"


def worker_key(job_id: str, worker_id: str) -> bytes:
    return job_prefix(job_id) + worker_id.encode()
