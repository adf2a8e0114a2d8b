"""Ray's own client of the GCS. Unlike the public calls it takes timeouts, and starts no cluster."""

import contextlib
import sys
from collections.abc import Iterator, Sequence

TIMEOUT = 5.0


class GcsUnreachableError(Exception):
    pass


@contextlib.contextmanager
def asking_the_gcs() -> Iterator[None]:
    """Ray raises many types for that, by release. These few mean a fault of ours instead."""
    try:
        yield
    except (AttributeError, LookupError, NameError, TypeError):
        raise
    except Exception as error:
        raise GcsUnreachableError from error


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

    def keys(self, prefix: bytes, namespace: bytes) -> list[bytes]:
        found: list[bytes] = self._client.internal_kv_keys(prefix, namespace, timeout=TIMEOUT)
        return found

    def put(self, key: bytes, value: bytes, namespace: bytes) -> None:
        self._client.internal_kv_put(key, value, True, namespace, timeout=TIMEOUT)

    def delete(self, key: bytes, namespace: bytes) -> None:
        self._client.internal_kv_del(key, False, namespace, timeout=TIMEOUT)

    def delete_all(self, prefix: bytes, namespace: bytes) -> None:
        self._client.internal_kv_del(prefix, True, namespace, timeout=TIMEOUT)
