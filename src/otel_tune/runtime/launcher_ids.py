"""The ids that Slurm, Ray Jobs or Kubernetes has given this job, read from its environment."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

from otel_tune.util.redaction import clean_text

_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def read_identity(environ: Mapping[str, str]) -> dict[str, str]:
    found = {
        name: environ.get(name)
        for name in ("SLURM_JOB_ID", "SLURM_ARRAY_TASK_ID", "RAY_CLUSTER_NAME")
    }
    with contextlib.suppress(ValueError, LookupError, TypeError):
        job = json.loads(environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])
        found["submission_id"] = str(job["metadata"]["job_submission_id"])
    if "KUBERNETES_SERVICE_HOST" in environ:
        found["pod"] = environ.get("POD_NAME") or environ.get("HOSTNAME")
        found["namespace"] = environ.get("POD_NAMESPACE")
        with contextlib.suppress(OSError):
            found["namespace"] = found["namespace"] or _NAMESPACE_FILE.read_text().strip()
    return {name: clean_text(value) for name, value in found.items() if value}
