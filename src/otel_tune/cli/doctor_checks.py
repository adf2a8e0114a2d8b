"""The checks behind `otel-tune doctor`."""

import json
import os
import site
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from otel_tune.model.events import Name
from otel_tune.model.version import __version__
from otel_tune.runtime.notices.news import Occasion
from otel_tune.runtime.notices.notice import Notice
from otel_tune.runtime.notices.notifier import address_name
from otel_tune.runtime.notices.receivers import UnusableAddressError, open_receiver
from otel_tune.telemetry.export.destinations import (
    Destination,
    Providers,
    choose_destinations,
    without_silent_guesses,
)
from otel_tune.telemetry.export.endpoint import HTTP, BadSetting, Endpoint, read_endpoint
from otel_tune.telemetry.export.transport import Outcome, Reply, Transport, open_transport
from otel_tune.util.capability import declared_in
from otel_tune.util.redaction import clean_text
from otel_tune.util.settings import read_settings

# Importing Ray from a cold network disk can take minutes.
IMPORT_TIMEOUT = 300.0
EXPORT_TIMEOUT = 10.0
# The timeout does not cover a resolver or credential provider that hangs.
EXPORT_DEADLINE = 20.0

# Only a new interpreter shows whether the start-up files run.
_REHEARSAL = """
import json, sys
import ray, ray.tune
fired = "otel_tune.hooks.install" in sys.modules
from otel_tune.cli.doctor_checks import check_libraries
print("\\n" + json.dumps([fired, list(check_libraries())]))
"""


class Grade(Name):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


class Check(NamedTuple):
    grade: Grade
    found: str
    fix: str = ""


def check_everything(*, notify: bool = False) -> Iterator[Check]:
    python = ".".join(map(str, sys.version_info[:3]))
    yield Check(Grade.OK, f"otel-tune {__version__} on Python {python} ({sys.executable})")
    yield from _rehearse()
    complaints: list[str] = []
    settings = read_settings(os.environ, complaints.append)
    destinations = choose_destinations(Providers(), os.environ, complaints.append)
    for complaint in dict.fromkeys(complaints):
        yield Check(Grade.PROBLEM, complaint, "Correct that variable, or unset it.")
    yield _check_folder(settings.dir)
    yield from _check_export(destinations)
    yield from _check_notices(settings.notify, send=notify)


def _rehearse() -> Iterator[Check]:
    try:
        done = subprocess.run(
            [sys.executable, "-c", _REHEARSAL],
            env=os.environ | {"OTEL_TUNE": "1", "OTEL_TUNE_STRICT": "1"},
            capture_output=True,
            errors="replace",
            timeout=IMPORT_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        yield Check(
            Grade.PROBLEM, "Importing Ray Tune hangs", "Find out why `import ray.tune` does."
        )
        return
    if done.returncode:
        reason = clean_text(done.stderr.strip().rpartition("\n")[2])
        fix = f'{sys.executable} -m pip install "ray[tune]"'
        yield Check(Grade.PROBLEM, f"Ray Tune can't be imported and traced ({reason})", fix)
        return
    fired, checks = json.loads(done.stdout.splitlines()[-1])
    yield Check(Grade.OK, "OTEL_TUNE=1 switches tracing on") if fired else _why_not_fired()
    yield from (Check(Grade(grade), found, fix) for grade, found, fix in checks)


def check_libraries() -> Iterator[Check]:
    """Runs in the new interpreter, since importing Ray may hang."""
    from otel_tune.ray_compat import capabilities
    from otel_tune.telemetry.sdk import compat

    if capabilities.is_too_old():
        oldest = ".".join(map(str, capabilities.OLDEST_RAY))
        yield Check(
            Grade.PROBLEM, f"Ray {version('ray')} is too old", f"Upgrade Ray to {oldest} or later."
        )
        return
    libraries = (("Ray", "ray", capabilities), ("OpenTelemetry SDK", "opentelemetry-sdk", compat))
    for title, package, module in libraries:
        every = list(declared_in(module))
        available = sum(capability.is_available for capability in every)
        yield Check(
            Grade.OK, f"{title} {version(package)}: {available} of {len(every)} features work"
        )
        for capability in every:
            if capability.missing:
                fix = f"Upgrade otel-tune, or use an earlier {title}."
                yield Check(Grade.PROBLEM, f"This {title} {capability.describe_loss()}", fix)


def _why_not_fired() -> Check:
    home = Path(__file__).parents[2]
    sites = {Path(path).resolve() for path in (*site.getsitepackages(), site.getusersitepackages())}
    by_hand = "or call otel_tune.instrument() in your script before Tuner.fit()."
    if home.resolve() in sites:
        return Check(
            Grade.PROBLEM,
            f"OTEL_TUNE=1 does nothing: otel_tune.pth is missing from {home}, or does not run",
            f"Reinstall otel-tune, {by_hand}",
        )
    return Check(
        Grade.PROBLEM,
        f"OTEL_TUNE=1 does nothing: Python runs no start-up file from {home}, as with any "
        "--target or PYTHONPATH install",
        f"Install it with `{sys.executable} -m pip install otel-tune`, {by_hand}",
    )


def _check_folder(folder: Path) -> Check:
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        return Check(
            Grade.PROBLEM,
            f"Recordings can't be written in {folder} ({error.strerror})",
            "Set OTEL_TUNE_DIR to a folder that you may write in.",
        )
    return Check(Grade.OK, f"Recordings go to {folder}")


def _check_export(chosen: dict[str, Destination]) -> Iterator[Check]:
    answering = without_silent_guesses(chosen)
    if not chosen:
        yield Check(Grade.NOTE, "Export is turned off. Reports and alerts need none")
    elif silent := [signal for signal in chosen if signal not in answering]:
        yield Check(
            Grade.NOTE,
            f"No endpoint is set for {', '.join(silent)}, and no collector answers on localhost. "
            "Reports and alerts need none",
            "To export, set OTEL_EXPORTER_OTLP_ENDPOINT.",
        )
    complaints: list[str] = []
    transports = {}
    for signal, destination in answering.items():
        try:
            if protocol := destination.protocol:
                endpoint = read_endpoint(signal, protocol, os.environ, complaints.append)
                endpoint = replace(endpoint, timeout=min(endpoint.timeout, EXPORT_TIMEOUT))
                transports[signal] = endpoint, open_transport(endpoint)
        except BadSetting as error:
            complaints.append(str(error))
    for complaint in dict.fromkeys(complaints):
        yield Check(Grade.PROBLEM, complaint, "Correct that variable, or unset it.")
    replies = _send_empty_requests([transport for _, transport in transports.values()])
    for (endpoint, _), reply in zip(transports.values(), replies, strict=True):
        yield _judge(endpoint, reply, is_guess=answering[endpoint.signal].is_guess)


def _send_empty_requests(transports: list[Transport]) -> list[Reply]:
    """Use the same transports as a run, so that headers and TLS are tested too."""
    replies = [Reply(Outcome.RETRY, f"gave no answer in {EXPORT_DEADLINE:g} s")] * len(transports)

    def send(index: int) -> None:
        with closing(transports[index]) as transport:
            replies[index] = transport.send(b"")

    threads = [threading.Thread(target=send, args=(n,), daemon=True) for n in range(len(replies))]
    deadline = time.monotonic() + EXPORT_DEADLINE
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    return replies


def _judge(endpoint: Endpoint, reply: Reply, *, is_guess: bool) -> Check:
    signal, protocol = endpoint.signal, endpoint.protocol
    if reply.outcome is Outcome.ACCEPTED:
        return Check(Grade.OK, f"{endpoint} takes {signal} over {protocol}")
    port = "4318, and 4317 is for grpc" if protocol == HTTP else f"4317, and 4318 is for {HTTP}"
    return Check(
        Grade.NOTE if is_guess else Grade.PROBLEM,
        f"{endpoint} does not take {signal} over {protocol}: it {reply.reason}",
        f"Check the address (the usual port is {port}) and OTEL_EXPORTER_OTLP_HEADERS. If it "
        f"is not meant to take {signal}, set OTEL_{signal.upper()}_EXPORTER=none.",
    )


def _check_notices(addresses: tuple[str, ...], *, send: bool) -> Iterator[Check]:
    if send and not addresses:
        yield Check(Grade.PROBLEM, "There is no address for notices", "Set OTEL_TUNE_NOTIFY.")
    for number, address in enumerate(addresses, 1):
        name = address_name(number, addresses)
        name = name[0].upper() + name[1:]
        try:
            receiver = open_receiver(address)
        except UnusableAddressError as error:
            yield Check(Grade.PROBLEM, f"{name} {error}")
            continue
        if not send:
            yield Check(Grade.NOTE, f"{name} has not been tried", "Add --notify to send it a test.")
        elif problem := receiver(Notice(Occasion.TEST, {"name": "test", "run_id": "0" * 12})):
            yield Check(Grade.PROBLEM, f"{name} {problem.reason}", "Check that address.")
        else:
            yield Check(Grade.OK, f"{name} took a test notice")
