"""Keep our own faults away from the user's run, and speak to the user in one voice."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

from otel_tune.util.redaction import clean_output, clean_text
from otel_tune.util.text import printable

_log = logging.getLogger("otel_tune")
_said: set[str] = set()


def say(text: str) -> None:
    """Write to stderr in one piece. A closed or broken stream is not our reason to fail."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(clean_output(text) + "\n")
        sys.stderr.flush()


def warn_once(message: str, key: str | None = None) -> None:
    key = key or message
    if key not in _said:
        _said.add(key)
        say(f"otel-tune: {printable(clean_output(message))}")


def report_fault(activity: str, error: Exception) -> None:
    if os.environ.get("OTEL_TUNE_STRICT") == "1":
        raise error
    _log.debug("fault while %s", activity, exc_info=error)
    warn_once(
        f"internal error while {activity} ({type(error).__name__}: {clean_text(str(error))}). "
        "The run goes on; its recording may have gaps.",
        key="internal error",
    )


@contextlib.contextmanager
def guard(activity: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report_fault(activity, error)
