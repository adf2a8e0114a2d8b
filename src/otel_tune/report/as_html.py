"""The report as one HTML file that needs no network."""

import base64
import gzip
import hashlib
import html
import io
import re
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from otel_tune.diagnosis.finding import Finding
from otel_tune.report.history import RunHistory
from otel_tune.report.overview import verdict
from otel_tune.report.page_data import page_data
from otel_tune.util.settings import Settings
from otel_tune.util.text import printable

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)


def report_html(history: RunHistory, findings: Sequence[Finding], settings: Settings) -> str:
    timeline = history.timeline
    script = _bundle("main.js", set())
    data = io.BytesIO()
    with gzip.GzipFile(fileobj=data, mode="wb", compresslevel=3, mtime=0) as zipped:
        zipped.writelines(piece.encode() for piece in page_data(history, findings, settings))
    return Template(_asset("page.html")).substitute(
        title=html.escape(printable(timeline.plan.name)),
        verdict=html.escape(printable(verdict(timeline, findings))),
        style=f"<style>\n{_asset('page.css')}{_asset('profile.css')}</style>",
        # In base 64, nothing that a user wrote can end the element that holds it.
        data=_base64(data.getvalue()),
        script=f'<script type="module">{script}</script>',
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _bundle(name: str, included: set[str]) -> str:
    """A module after those it imports. They share one scope, so top-level names must differ."""
    if name in included:
        return ""
    included.add(name)
    source = _asset(name)
    imported = [_bundle(other, included) for other in _IMPORT.findall(source)]
    return "".join([*imported, _IMPORT.sub("", source)])


def _asset(name: str) -> str:
    return (files("otel_tune.report") / "page" / name).read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
