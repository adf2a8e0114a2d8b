"""`otel-tune stack`."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import click

from otel_tune.util.text import plural, printable, some

_PACKAGE = Path(__file__).resolve().parents[2]
# compose.yaml mounts the dashboards by their place beside it.
_FOLDERS = ("collector", "dashboards/grafana")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Overwrite files that differ from the bundled ones.")
def stack(folder: Path, force: bool) -> None:
    """Write the Collector, Jaeger, Tempo, Prometheus and Grafana files into DIR."""
    try:
        files = {folder / name: content for name, content in _bundled()}
        new = {path: content for path, content in files.items() if not _holds(path, content)}
        if not force and (changed := [str(path) for path in new if path.exists()]):
            problem = f"would overwrite {some(changed)}; pass --force, or choose another folder"
            raise click.ClickException(printable(problem))
        for path, content in new.items():
            _write(path, content, folder)
    except OSError as error:
        raise click.ClickException(printable(f"{error.filename}: {error.strerror}")) from error
    compose = shlex.quote(printable(str(folder / "collector" / "compose.yaml")))
    click.echo(
        f"Wrote {plural(len(new), 'file')}. Start the stack with:\n"
        f"  docker compose -f {compose} --profile all up -d\n"
        "Grafana is then at http://localhost:3000, and Jaeger at http://localhost:16686."
    )


def _bundled() -> Iterator[tuple[Path, bytes]]:
    # A wheel holds a copy; an editable install lies in the checkout, under src/.
    for root in (_PACKAGE / "bundled", _PACKAGE.parents[1]):
        if all((root / name).is_dir() for name in _FOLDERS):
            break
    else:
        raise click.ClickException("this install lacks the stack's files; reinstall otel-tune")
    for name in _FOLDERS:
        for path in sorted((root / name).rglob("*")):
            # Servers run from a checkout keep their data in collector/data.
            if path.suffix in (".yaml", ".json") and root / name / "data" not in path.parents:
                yield path.relative_to(root), path.read_bytes()


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _write(path: Path, content: bytes, folder: Path) -> None:
    """The containers run as other users, so what they mount is readable whatever the umask."""
    made = [parent for parent in path.parents if folder in parent.parents and not parent.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    for parent in made:
        parent.chmod(0o755)
    path.write_bytes(content)
    path.chmod(0o644)
