"""`otel-tune profile`."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_tune.cli.common import Unreadable, find_trial, open_run, read_through, reading, show
from otel_tune.model.profile import Scope, Stage
from otel_tune.util.text import printable

if TYPE_CHECKING:
    from otel_tune.report.profile.subject import Subject

# Each is a module of `report.profile`.
FORMATS = ("speedscope", "pprof", "folded")
STAGE_NAMES = ("steps", "all", *(stage.value for stage in Stage if stage is not Stage.ANY))


@click.command()
@click.argument("run", required=False)
@click.option("--trial", metavar="ID", help="Only this trial.")
@click.option(
    "--scope",
    type=click.Choice([scope.value for scope in Scope]),
    default=Scope.TRIAL.value,
    help="Whose threads. The default is the one that runs each trial's code.",
)
@click.option(
    "--stage",
    "stage_names",
    type=click.Choice(STAGE_NAMES),
    multiple=True,
    help="Which part of a trial's life. Repeat it for several. The default is steps.",
)
@click.option("--format", "form", type=click.Choice(FORMATS), help="Export for another viewer.")
@click.option("-o", "--output", metavar="FILE", help="Where to export to. The default is stdout.")
def profile(
    run: str | None,
    trial: str | None,
    scope: str,
    stage_names: tuple[str, ...],
    form: str | None,
    output: str | None,
) -> None:
    """Say where the time inside a run's steps went, or export that.

    RUN is as for `report`. The default is the newest run.
    """
    from otel_tune.report.profile.as_text import caveats, profile_text, title

    whose = Scope(scope)
    stages = _stages(stage_names, whose)
    file = None if output in (None, "-") else output
    if output is not None and not form:
        raise click.UsageError("-o needs --format.")
    if form == "pprof" and file is None and sys.stdout.isatty():
        raise click.UsageError("pprof is binary, and this is a terminal. Add -o FILE.")
    if trial is not None and whose is Scope.DRIVER:
        raise click.UsageError("The driver works for all trials. Leave out --trial.")
    subject = _read(run, trial)
    if not form:
        show(profile_text(subject, whose, stages))
        return
    chosen, name = subject.profile(whose, stages), title(subject, whose, stages)
    if not chosen.places:
        raise Unreadable(f"there is no sample of {name}. Without --format it shows what there is.")
    _write(importlib.import_module(f"otel_tune.report.profile.{form}").export(chosen, name), file)
    for caveat in caveats(subject, whose, stages):
        click.echo(caveat, err=True)


def _stages(names: tuple[str, ...], scope: Scope) -> set[Stage]:
    from otel_tune.report.profile.subject import STEPS, WITHOUT_STAGES

    if scope in WITHOUT_STAGES and set(names) - {"all"}:
        raise click.UsageError(f"--scope {scope} takes no steps of Tune's. Leave out --stage.")
    groups = {"steps": STEPS, "all": tuple(Stage)}
    return {stage for name in names or ["steps"] for stage in groups.get(name) or [Stage(name)]}


def _read(run: str | None, trial_id: str | None) -> "Subject":
    from otel_tune.report.profile.subject import Subject

    with reading():
        recording = open_run(run)
        recording.timeline.pinned.update(filter(None, [trial_id]))
        timeline = read_through(recording)
    subject = Subject(timeline, None if trial_id is None else find_trial(timeline, trial_id))
    if subject.tally.places or subject.tally.sections:
        return subject
    if timeline.profiles.run.places:
        complaint = f"trial {trial_id} has no profile: it has not run long enough to be sampled."
    else:
        complaint = (
            f"run {timeline.start.run_id} has no profile: it had OTEL_TUNE_PROFILE=0, was recorded "
            "by an earlier otel-tune, or has not run long enough to be sampled."
        )
    raise Unreadable(printable(complaint))


def _write(data: bytes, file: str | None) -> None:
    if file is None:
        click.echo(data, nl=False)
        return
    try:
        Path(file).write_bytes(data)
    except OSError as error:
        raise click.UsageError(printable(f"can't write {file}: {error.strerror}")) from error
