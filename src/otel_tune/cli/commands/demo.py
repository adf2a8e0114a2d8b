"""`otel-tune demo`."""

import click

from otel_tune.cli.common import runs_folder


@click.command()
def demo() -> None:
    """Run a short Tune experiment with planted problems, on a local Ray.

    It exports as the OTEL_* variables say, like any other run.
    """
    from otel_tune.demo.launch import run_demo

    click.echo(
        "Running 6 trials on a local Ray, for about a minute. Planted: data that is parsed again\n"
        "in every epoch, a slow callback, a trial that polls a stale lock, and one that fails.",
        err=True,
    )
    raise SystemExit(run_demo(runs_folder()))
