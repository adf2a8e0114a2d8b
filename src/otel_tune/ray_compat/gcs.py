"""Ray's own client of the GCS. Unlike the public calls it takes timeouts, and starts no cluster."""

import sys
from collections.abc import Sequence

TIMEOUT = 5.0


class Gcs:
    """Needs `capabilities.GCS`."""

    def __init__(self) -> None:
        self._client = sys.modules["ray.experimental.internal_kv"].internal_kv_get_gcs_client()

    def cluster_status(self) -> bytes:
        status: bytes = self._client.get_cluster_status(TIMEOUT)
        return status

    def get(self, keys: Sequence[bytes], namespace: bytes | None) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = self._client.internal_kv_multi_get(
            keys, namespace, timeout=TIMEOUT
        )
        return found

    def delete_all(self, prefix: bytes, namespace: bytes) -> None:
        self._client.internal_kv_del(prefix, True, namespace, timeout=TIMEOUT)
