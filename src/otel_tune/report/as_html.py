"""The report as one HTML file that needs no network."""

import base64
import gzip
import hashlib
import html
import io
from collections.abc import Sequence
from string import Template

from otel_tune.diagnosis.finding import Finding
from otel_tune.report import page_assets
from otel_tune.report.history import RunHistory
from otel_tune.report.overview import verdict
from otel_tune.report.page_data import page_data
from otel_tune.util.settings import Settings
from otel_tune.util.text import printable


def report_html(
    history: RunHistory,
    findings: Sequence[Finding],
    settings: Settings,
    *,
    in_a_hurry: bool = False,
) -> str:
    """`in_a_hurry` leaves out what would take more than a second or two."""
    timeline = history.timeline
    library, script = page_assets.asset(page_assets.LIBRARY_SCRIPT), page_assets.script("main.js")
    data = io.BytesIO()
    with gzip.GzipFile(fileobj=data, mode="wb", compresslevel=3, mtime=0) as zipped:
        pieces = page_data(history, findings, settings, in_a_hurry=in_a_hurry)
        zipped.writelines(piece.encode() for piece in pieces)
    return Template(page_assets.asset("page.html")).substitute(
        title=html.escape(printable(timeline.plan.name)),
        verdict=html.escape(printable(verdict(timeline, findings))),
        style=f"<style>\n{page_assets.style()}</style>",
        # In base 64, nothing that a user wrote can end the element that holds it.
        data=_base64(data.getvalue()),
        scripts=f'<script>{library}</script><script type="module">{script}</script>',
        script_hashes=f"{_hash_source(library)} {_hash_source(script)}",
        licences=html.escape(f"uPlot\n\n{page_assets.asset(page_assets.LIBRARY_LICENCE)}"),
    )


def _hash_source(script: str) -> str:
    """For the content security policy, which lets no other script run."""
    return f"'sha256-{_base64(hashlib.sha256(script.encode()).digest())}'"


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
