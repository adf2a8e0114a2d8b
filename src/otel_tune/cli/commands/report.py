"""`otel-tune report`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_tune.cli.common import open_run, read_through, reading, show
from otel_tune.util.guard import warn_once
from otel_tune.util.text import printable

if TYPE_CHECKING:
    from otel_tune.report.recording import Recording


def _html_file(_: click.Context, __: click.Parameter, file: str | None) -> str | None:
    # Else `report --html cifar` would write the newest run's report to a file called cifar.
    if file and not file.lower().endswith((".html", ".htm")):
        raise click.BadParameter("FILE must end in .html. If that is RUN, put it before --html.")
    return file


@click.command()
@click.argument("run", required=False)
@click.option(
    "--html",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    callback=_html_file,
    help="Write the interactive report, by default beside the recording, and print its path.",
)
@click.option("--open", "browse", is_flag=True, help="Write that report and open it in a browser.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a bug report.")
@click.option("--json", "as_json", is_flag=True, help="Print everything, for scripts.")
@click.option(
    "--fail-on",
    type=click.Choice(["note", "warning", "critical"], case_sensitive=False),
    help="Exit with 1 if a finding is this severe, or more.",
)
def report(
    run: str | None,
    html: str | None,
    browse: bool,
    markdown: bool,
    as_json: bool,
    fail_on: str | None,
) -> None:
    """Say where a run's time went, and why it is stuck or slow.

    RUN is a run id, an experiment's name, a unique prefix of either, or the path or URI of a
    recording or of an experiment's results. The default is the newest run, ended or not.
    """
    from otel_tune.diagnosis.diagnose import diagnose
    from otel_tune.model.events import Severity
    from otel_tune.report.as_html import report_html
    from otel_tune.report.as_json import report_json
    from otel_tune.report.as_markdown import report_markdown
    from otel_tune.report.history import RunHistory
    from otel_tune.report.summary_file import read_summary
    from otel_tune.report.terminal import report_text
    from otel_tune.util.settings import read_settings

    if as_json and markdown:
        raise click.UsageError("--json and --markdown can't be combined.")
    with reading():
        recording = open_run(run)
        history = recording.attach(RunHistory) if browse or html is not None else None
        timeline = (None if history else read_summary(recording)) or read_through(recording)
    findings = diagnose(timeline)
    if history:
        settings = read_settings(os.environ, warn_once)
        page = report_html(history, findings, settings).encode()
        path = _save(page, html, recording, shared=settings.shared)
        click.echo(printable(str(path)), err=as_json or markdown)
        if browse:
            _browse(path)
    if as_json:
        click.echo(report_json(timeline, findings))
    elif markdown:
        show(report_markdown(timeline, findings))
    elif not history:
        show(report_text(timeline, findings))
    if fail_on and any(finding.severity.rank >= Severity(fail_on).rank for finding in findings):
        raise SystemExit(1)


def _save(page: bytes, file: str | None, recording: "Recording", *, shared: bool) -> Path:
    from otel_tune.journal.store import REPORT_NAME, is_own_folder, write_whole

    journal, timeline = recording.journal.absolute(), recording.timeline
    start = timeline.start
    beside = not file and is_own_folder(journal, start) and os.access(journal.parent, os.W_OK)
    elsewhere = file or f"otel-tune-{Path(start.run_id).name}.html"
    path = journal.with_name(REPORT_NAME) if beside else Path(elsewhere).absolute()
    # Keep the report that the live run wrote: it has steps that a journal at its cap has lost.
    lacks_steps = timeline.compacted or timeline.abridged_at is not None
    if beside and lacks_steps and _is_as_new(path, journal):
        return path
    try:
        if beside:
            write_whole(path, page, shared=shared)
        else:
            path.write_bytes(page)
    except OSError as error:
        raise click.UsageError(printable(f"can't write {path}: {error.strerror}")) from error
    return path


def _is_as_new(report: Path, journal: Path) -> bool:
    return report.exists() and report.stat().st_mtime >= journal.stat().st_mtime


def _browse(path: Path) -> None:
    import webbrowser

    if not webbrowser.open(path.as_uri()):
        warn_once("there is no browser here. Copy that file to a machine that has one.")
