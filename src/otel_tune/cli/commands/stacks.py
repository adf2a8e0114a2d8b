"""`otel-tune stacks`."""

import click


@click.command()
@click.argument("trial")
@click.argument("run", required=False)
def stacks(trial: str, run: str | None) -> None:
    """Print the stacks of a live trial, its workers and their children.

    The run's driver takes them, and answers only the user who started it.
    """
    from otel_tune.cli.live_run import ask_the_driver
    from otel_tune.journal.commands import Verb

    ask_the_driver(Verb.STACKS, trial, run)
