"""Read results, requests, errors and the probe's replies into plain facts, changing nothing."""

import json
import os
import traceback
from typing import Any

import msgspec
import ray

from otel_tune.model.events import Failure, Request
from otel_tune.model.evidence import REPLY, Timing
from otel_tune.util.guard import report_fault
from otel_tune.util.numbers import whole
from otel_tune.util.redaction import clean_end, clean_text, learn_environment

MAX_TRACEBACK_LENGTH = 8000


def request_of(factory: Any) -> Request:
    bundles = tuple(
        {name: float(quantity) for name, quantity in bundle.items() if quantity}
        for bundle in factory.bundles
    )
    return Request(tuple(filter(None, bundles)), factory.strategy, not factory.head_bundle_is_empty)


def iteration_of(result: dict[str, Any]) -> int:
    value = result.get("training_iteration")
    return value if type(value) is int else whole(value) or 0


def timing_of(reply: object) -> Timing | None:
    """Decode what the probe sent, whichever way it came."""
    if isinstance(reply, dict):
        report_fault("timing a trial in its worker", RuntimeError(reply["fault"]))
    if isinstance(reply, list) and reply[:1] == [REPLY]:
        reply = reply[1]
    return msgspec.convert(json.loads(reply), Timing) if isinstance(reply, str) else None


def failure_of(error: BaseException) -> Failure:
    cause = getattr(error, "cause", None)
    root_cause = cause if isinstance(cause, BaseException) else error
    # An error in a constructor kills the actor, and comes wrapped once more.
    if isinstance(inner := getattr(root_cause, "cause", None), BaseException):
        root_cause = inner
    exceptions = ray.exceptions
    died = isinstance(root_cause, exceptions.RayActorError | exceptions.OutOfMemoryError)
    died = died and not getattr(error, "actor_init_failed", False)
    if isinstance(error, exceptions.RayError):
        trace = _text(error)
    else:
        trace = "".join(traceback.format_exception(error))
    trace = trace.replace("\x1b[36m", "").replace("\x1b[39m", "").strip()
    kind, message = type(root_cause).__name__, _text(root_cause).strip()
    if root_cause is error and not died and '  File "' in message:
        # All that is left of the real exception is the last line of its traceback.
        name, colon, rest = message.splitlines()[-1].partition(": ")
        if colon and name.replace(".", "").isidentifier():
            kind, message = name, rest
    learn_environment(os.environ)  # The script may have set a token since the run began.
    return Failure(kind, clean_text(message, 1000), clean_end(trace, MAX_TRACEBACK_LENGTH), died)


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return type(error).__name__
