"""`otel-tune prune`."""

import re
import time
from collections.abc import Mapping

import click

from otel_tune.cli.common import reading, runs_folder, show
from otel_tune.util.text import plural, printable, size


class _Quantity(click.ParamType):  # type: ignore[type-arg]
    """A number with its unit. A bare number is refused: a wrong guess would delete runs."""

    def __init__(self, name: str, units: Mapping[str, int]) -> None:
        self.name = name
        self._units = units

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)", value.strip().lower())
        units = {unit.lower(): factor for unit, factor in self._units.items()}
        if not found or found[2] not in units:
            self.fail(f"{value!r} is not a number and one of {', '.join(self._units)}.", param, ctx)
        return int(float(found[1]) * units[found[2]])


_AGE = _Quantity("age", {"min": 60, "h": 3600, "d": 86400, "w": 604800})
_SIZE = _Quantity("size", {"kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12})


@click.command()
@click.option("--older-than", type=_AGE, help="Delete runs that ended longer ago, such as 30d.")
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Keep only the newest N runs.")
@click.option("--max-size", type=_SIZE, help="Delete the oldest until the rest fit, such as 2GB.")
@click.option(
    "--include-silent",
    is_flag=True,
    help="Also delete runs from other machines that have no ending, and may only be suspended.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
def prune(
    older_than: int | None,
    keep: int | None,
    max_size: int | None,
    include_silent: bool,
    dry_run: bool,
) -> None:
    """Delete old recordings: those beyond any of the limits given.

    It leaves alone runs that may be alive, folders that you have renamed, files that otel-tune
    did not write, and the copies among an experiment's results.
    """
    from otel_tune.journal.inventory import inventory, remove, surplus

    if older_than is None and keep is None and max_size is None:
        raise click.UsageError("Give --older-than, --keep or --max-size.")
    before = None if older_than is None else time.time() - older_than
    with reading():
        entries = inventory(runs_folder())
    gone, spared, failed = [], 0, False
    for entry in surplus(entries, before_unix=before, keep=keep, max_bytes=max_size):
        if entry.may_be_suspended and not include_silent:
            spared += 1
            continue
        name = printable(f"{entry.start.run_id}  {entry.start.plan.name}")
        try:
            if not dry_run:
                remove(entry)
        except OSError as error:
            click.echo(f"can't delete {name}: {error.strerror}", err=True)
            failed = True
        else:
            show(name)
            gone.append(entry)
    freed = f"{plural(len(gone), 'run')} ({size(sum(entry.size for entry in gone))})"
    show(
        f"{'Would delete' if dry_run else 'Deleted'} {freed}, leaving {len(entries) - len(gone):,}."
    )
    if spared:
        show(
            f"Kept {plural(spared, 'run')} from another machine that may only be suspended. "
            "Add --include-silent to delete such runs too."
        )
    if failed:
        raise SystemExit(1)
