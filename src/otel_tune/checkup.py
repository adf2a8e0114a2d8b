"""The checks behind `otel-tune doctor`."""

import json
import os
import re
import site
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from otel_tune.events import Name
from otel_tune.redaction import clean_text
from otel_tune.settings import read_settings
from otel_tune.telemetry.destinations import (
    HTTP,
    Destination,
    Providers,
    choose_destinations,
    without_silent_guesses,
)
from otel_tune.telemetry.otlp import hush, otlp_exporter_class
from otel_tune.version import __version__

# Importing Ray from a cold network disk can take minutes.
IMPORT_PATIENCE = 300.0
EXPORT_TIMEOUT = 3
# Older exporters go on retrying past their timeout.
EXPORT_PATIENCE = 6.0

# Exporters bury these under several layers of wrapping.
_ROOT_CAUSE = re.compile(r"Connection refused|Failed to resolve|certificate verify failed[\w :-]*")

# Only a new interpreter shows whether the start-up files run.
_REHEARSAL = """
import json, sys
import ray, ray.tune
fired = "otel_tune.api" in sys.modules and sys.modules["otel_tune.api"].is_on()
import otel_tune
otel_tune.instrument()
from otel_tune.hooks import install, patches
missing = [(patch.target, patch.lost) for patch in install.missing_patches()]
count = len([patches.BEGIN, patches.STEP, patches.END, *patches.PREPARING, *patches.PATCHES])
print("\\n" + json.dumps([fired, ray.__version__, patches.OLDEST_RAY, count, missing]))
"""


class Grade(Name):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


class Check(NamedTuple):
    grade: Grade
    found: str
    fix: str = ""


def check_everything() -> Iterator[Check]:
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


def _rehearse() -> Iterator[Check]:
    try:
        done = subprocess.run(
            [sys.executable, "-c", _REHEARSAL],
            env=os.environ | {"OTEL_TUNE": "1", "OTEL_TUNE_STRICT": "1"},
            capture_output=True,
            errors="replace",
            timeout=IMPORT_PATIENCE,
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
    fired, version, oldest, count, missing = json.loads(done.stdout.splitlines()[-1])
    yield Check(Grade.OK, "OTEL_TUNE=1 switches tracing on") if fired else _why_not_fired()
    if list(map(int, re.findall(r"\d+", version)[:2])) < oldest:
        least = ".".join(map(str, oldest))
        yield Check(Grade.PROBLEM, f"Ray {version} is too old", f"Upgrade Ray to {least} or later.")
        return
    yield Check(Grade.OK, f"Ray {version}: {count - len(missing)} of {count} hooks attach")
    for target, lost in missing:
        yield Check(
            Grade.PROBLEM,
            f"This Ray has no {target.partition(':')[2]}; lost from recordings: {lost}",
            "Upgrade otel-tune, or use an earlier Ray.",
        )


def _why_not_fired() -> Check:
    home = Path(__file__).parent.parent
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
    trials = [_TrialExport(signal, d) for signal, d in answering.items() if d.protocol]
    for trial in trials:
        trial.start()
    for trial in trials:
        yield trial.outcome()


class _TrialExport(threading.Thread):
    """Sends an empty batch with the real exporter, so that headers and TLS are tried too."""

    def __init__(self, signal: str, destination: Destination) -> None:
        super().__init__(daemon=True)
        self._signal = signal
        self._is_guess = destination.is_guess
        self._protocol = destination.protocol or HTTP
        self._deadline = time.monotonic() + EXPORT_PATIENCE
        self._complaint: str | None = f"no answer in {EXPORT_PATIENCE:.0f} s"

    def run(self) -> None:
        hush.this_thread()
        try:
            exporter = otlp_exporter_class(self._signal, self._protocol)(timeout=EXPORT_TIMEOUT)
            result = exporter.export(_empty_batch(self._signal))
            self._complaint = None if result.name == "SUCCESS" else hush.take()
        except Exception as error:
            self._complaint = f"{type(error).__name__}: {error}"

    def outcome(self) -> Check:
        self.join(max(0.0, self._deadline - time.monotonic()))
        signal, protocol = self._signal, self._protocol
        names = (f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
        endpoint = clean_text(next(filter(None, map(os.environ.get, names)), "localhost"))
        if self._complaint is None:
            return Check(Grade.OK, f"{endpoint} takes {signal} over {protocol}")
        root = _ROOT_CAUSE.search(self._complaint)
        reason = clean_text(root[0] if root else self._complaint)
        port = "4318, and 4317 is for grpc" if protocol == HTTP else f"4317, and 4318 is for {HTTP}"
        return Check(
            Grade.NOTE if self._is_guess else Grade.PROBLEM,
            f"{endpoint} does not take {signal} over {protocol} ({reason})",
            f"Check the address (the usual port is {port}) and OTEL_EXPORTER_OTLP_HEADERS. If it "
            f"is not meant to take {signal}, set OTEL_{signal.upper()}_EXPORTER=none.",
        )


def _empty_batch(signal: str) -> Any:
    from opentelemetry.sdk.metrics.export import MetricsData

    return MetricsData(resource_metrics=[]) if signal == "metrics" else []
