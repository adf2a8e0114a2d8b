"""What `otel_tune.load` returns. These types are public: add fields, never rename them."""

import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os import environ
from typing import Any

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.journal.reader import RecordingError as RecordingError
from otel_tune.journal.store import find_journal
from otel_tune.report.as_html import report_html
from otel_tune.report.as_json import report_data
from otel_tune.report.history import RunHistory
from otel_tune.report.recording import Recording
from otel_tune.util.guard import warn_once
from otel_tune.util.settings import read_settings


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: str
    severity: str
    """`note`, `warning` or `critical`."""
    summary: str
    advice: str
    trials: tuple[str, ...]
    lost_seconds: float
    """How much sooner the experiment would have ended without this."""
    lost_resource_seconds: Mapping[str, float]
    evidence: Mapping[str, Any] = field(repr=False)
    replayed: bool = False
    """`lost_seconds` is from the simulator, and not a rough figure."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    id: str
    status: str
    iterations: int
    config: Mapping[str, str | bool | int | float | None]
    seconds: Mapping[str, float]
    """By phase. They cover the trial's life without gap or overlap."""
    sections: Mapping[str, float] = field(default_factory=dict)
    """Seconds by `otel_tune.section`, summed over the trial's processes."""
    objective: float | None = None
    """Its latest value."""
    diverged: bool = False


@dataclass(frozen=True, kw_only=True)
class Report:
    """A run as it stood when it was loaded. A notebook displays it as the HTML report."""

    name: str
    run_id: str
    status: str
    seconds: float
    verdict: str
    findings: tuple[Finding, ...] = field(repr=False)
    trials: tuple[Trial, ...] = field(repr=False)
    _render: Callable[[], str] = field(repr=False, compare=False)

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and the notebook's apart.
        return (
            '<iframe title="otel-tune report" style="width:100%;height:760px;border:0" '
            'sandbox="allow-scripts allow-downloads allow-popups allow-popups-to-escape-sandbox" '
            f'srcdoc="{html.escape(self._render())}"></iframe>'
        )


def load_report(run: str | None) -> Report:
    settings = read_settings(environ, warn_once)
    recording = Recording(find_journal(settings.dir, run))
    history = recording.attach(RunHistory)
    timeline = recording.catch_up()
    findings = diagnose(timeline)
    # Made from the JSON report, so that the two can't differ.
    data = report_data(timeline, findings)
    return Report(
        **_pick(data["experiment"], "name", "run_id", "status", "seconds", "verdict"),
        findings=tuple(map(finding_from, data["findings"])),
        trials=tuple(
            Trial(**_pick(row, *(each.name for each in fields(Trial)))) for row in data["trials"]
        ),
        _render=partial(report_html, history, findings, settings),
    )


def finding_from(row: dict[str, Any]) -> Finding:
    """From one of the JSON report's findings."""
    return replace(Finding(**row), trials=tuple(row["trials"]))


def _pick(row: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: row[key] for key in keys}
