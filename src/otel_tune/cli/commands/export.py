"""`otel-tune export`."""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO
from urllib.parse import urlsplit

import click

from otel_tune.cli.common import reading, runs_folder
from otel_tune.telemetry.export.destinations import (
    CONFIG_FILE_VARIABLES,
    SIGNALS,
    Providers,
    choose_destinations,
    is_sdk_disabled,
)
from otel_tune.telemetry.export.endpoint import GRPC, HTTP, BadSetting, first_set, read_endpoint
from otel_tune.telemetry.export.transport import Outcome, Reply, Transport, open_transport
from otel_tune.util.text import duration, plural, printable, some

if TYPE_CHECKING:
    from otel_tune.cli.replay import Replayed
    from otel_tune.telemetry.export.send_queue import SendQueue


@click.command()
@click.argument("run", required=False)
@click.option("--endpoint", metavar="URL", help="The OTLP base URL, such as http://localhost:4318.")
@click.option("--protocol", type=click.Choice([HTTP, GRPC]), help=f"The default is {HTTP}.")
@click.option(
    "--signal",
    "signals",
    type=click.Choice(SIGNALS),
    multiple=True,
    help="Export only this; may be repeated. The default is all three, or traces for --output.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write OTLP JSON to this file, or - for stdout, and send nothing.",
)
def export(
    run: str | None,
    endpoint: str | None,
    protocol: str | None,
    signals: Sequence[str],
    output: str | None,
) -> None:
    """Send a recording to an OTLP endpoint, or write it as OTLP JSON.

    RUN is as for `report`. Spans have the ids and times that the live run gave them; a killed
    run's open spans are closed and marked. The OTEL_* variables apply, and options override them.

    Exits with 1 unless everything was delivered, and with 2 if there is no readable recording.
    """
    from otel_tune.cli.replay import FileTransport, GaveUp, replay
    from otel_tune.journal.store import find_journal
    from otel_tune.report.recording import Recording
    from otel_tune.telemetry.export.send_queue import SendQueue

    if output is not None and (endpoint or protocol):
        raise click.UsageError("--output sends nothing, so it takes no --endpoint or --protocol")
    if output is not None and len(set(signals)) > 1:
        raise click.UsageError("an OTLP file holds one signal; write a file for each")
    if is_sdk_disabled(os.environ):
        raise click.UsageError("OTEL_SDK_DISABLED=true turns all export off; unset it")
    environ = dict(os.environ)
    if endpoint is not None:
        _override(environ, "ENDPOINT", _checked_url(endpoint))
        environ |= dict.fromkeys(CONFIG_FILE_VARIABLES, "")
    if protocol:
        _override(environ, "PROTOCOL", protocol)

    troubles: dict[str, Reply] = {}

    def note(queue: SendQueue, reply: Reply) -> None:
        if reply.outcome is not Outcome.RETRY:
            troubles.setdefault(queue.signal, reply)

    with reading(), contextlib.ExitStack() as opened:
        journal = find_journal(runs_folder(), run)
        Recording(journal).catch_up()  # So that nothing is sent from one that proves damaged.
        if output is None:
            transports = _transports(signals, environ, opened)
        else:
            [signal] = set(signals) or {"traces"}
            transports = {signal: FileTransport(signal, _open(output, journal, opened))}
        queues = {name: SendQueue(name, transport, note) for name, transport in transports.items()}
        try:
            replayed = replay(journal, queues)
        except GaveUp as error:
            failure = _failure(error.queue, error.queue.last_reply)
            message = f"{failure} Delivered before that: {_delivered(queues)}."
            raise click.ClickException(printable(message)) from error
    if troubles:
        failures = "\n".join(_failure(queues[name], reply) for name, reply in troubles.items())
        message = f"{failures} Delivered: {_delivered(queues)}."
        if output is None and "traces" in queues and "traces" not in troubles:
            message += " If the endpoint takes only traces, pass --signal traces."
        raise click.ClickException(printable(message))
    for line in _summary(replayed, queues, "Sent" if output is None else "Wrote"):
        click.echo(printable(line), err=True)


def _checked_url(url: str) -> str:
    def refuse(problem: str) -> NoReturn:
        raise click.BadParameter(problem, param_hint="--endpoint")

    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        refuse("give a URL such as http://localhost:4318")
    if parts.path.rstrip("/").endswith(tuple(f"/v1/{signal}" for signal in SIGNALS)):
        refuse("give the base URL, without /v1/...")
    return url


def _override(environ: dict[str, str], setting: str, value: str) -> None:
    environ[f"OTEL_EXPORTER_OTLP_{setting}"] = value
    for signal in SIGNALS:
        environ.pop(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{setting}", None)


def _transports(
    signals: Sequence[str], environ: dict[str, str], opened: contextlib.ExitStack
) -> dict[str, Transport]:
    def refuse(problem: str) -> NoReturn:
        raise click.UsageError(printable(problem.partition("; using")[0]))

    if (config_file := first_set(environ, *CONFIG_FILE_VARIABLES)).value:
        refuse(f"{config_file.name} is set, and export does not read it; pass --endpoint")
    for signal in SIGNALS if signals else ():
        environ[f"OTEL_{signal.upper()}_EXPORTER"] = "otlp" if signal in signals else "none"
    chosen = choose_destinations(Providers(), environ, refuse)
    protocols = {signal: d.protocol for signal, d in chosen.items() if d.protocol}
    # Likely left over from recording with no collector, and not what is meant now.
    if not signals and "traces" not in protocols:
        refuse("OTEL_TRACES_EXPORTER turns traces off; unset it, or choose with --signal")
    transports = {}
    for signal, protocol in protocols.items():
        try:
            transports[signal] = open_transport(read_endpoint(signal, protocol, environ, refuse))
        except BadSetting as error:
            refuse(str(error))
        opened.callback(transports[signal].close)
    return transports


def _open(output: str, journal: Path, opened: contextlib.ExitStack) -> TextIO:
    if output == "-":
        return sys.stdout
    try:
        if Path(output).exists() and journal.samefile(output):
            raise click.BadParameter("that is the recording itself", param_hint="--output")
        file = Path(output).open("w", encoding="utf-8")  # noqa: SIM115
    except OSError as error:
        raise click.ClickException(printable(f"can't write {output}: {error.strerror}")) from error

    @opened.callback
    def close() -> None:
        # Each line is flushed, so this fails only after a write has, and that is reported.
        with contextlib.suppress(OSError):
            file.close()

    return file


def _items(queue: "SendQueue", count: int) -> str:
    from otel_tune.telemetry.export.wire import FORMATS

    return plural(count, FORMATS[queue.signal].item)


def _delivered(queues: "Mapping[str, SendQueue]") -> str:
    return some([_items(o, o.delivered) for o in queues.values() if o.delivered]) or "nothing"


def _failure(queue: "SendQueue", reply: Reply) -> str:
    text = f"can't export {queue.signal}: {queue.transport.name} {reply.reason}"
    if reply.retry_after:
        text += f", and asks for a wait of {duration(reply.retry_after)}"
    if queue.dropped:
        text += f"; {_items(queue, queue.dropped)} did not arrive"
    if queue.unconfirmed:
        text += f"; {_items(queue, queue.unconfirmed)} may or may not have arrived"
    return text + "."


def _summary(replayed: "Replayed", queues: "Mapping[str, SendQueue]", verb: str) -> list[str]:
    from otel_tune.model.events import RunStatus

    timeline = replayed.timeline
    lines = [f"{verb} {_delivered(queues)} of {timeline.plan.name} (run {timeline.start.run_id})."]
    if timeline.status is RunStatus.KILLED:
        lines.append("The run was killed: its open spans end at its last event, marked cut_short.")
    if timeline.status is RunStatus.RUNNING:
        lines.append("The run is still going, so its open spans and its metrics are left out.")
    if timeline.compacted:
        lines.append(
            f"Of its first {duration(timeline.compacted.at)} the recording has only totals: its "
            "spans differ from the live run's, and the histogram lacks those steps."
        )
    if timeline.abridged_at is not None:
        lines.append(
            f"After {duration(timeline.abridged_at)} the recording has only sums of steps: those "
            "spans differ from the live run's, and the histogram lacks those steps."
        )
    if "traces" in queues and (unsampled := replayed.spans - queues["traces"].delivered):
        lines.append(f"OTEL_TRACES_SAMPLER left out {plural(unsampled, 'span')}.")
    if lost := timeline.own_cost.dropped_events:
        lines.append(f"The recording lacks {plural(lost, 'event')} that could not be written.")
    return lines
