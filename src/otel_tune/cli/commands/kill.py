"""`otel-tune kill`."""

import click


@click.command()
@click.argument("trial")
@click.argument("run", required=False)
def kill(trial: str, run: str | None) -> None:
    """End a live trial with all its processes, after taking their stacks.

    To Tune that is a failure, which max_failures retries. The run's driver does it, and only for
    the user who started it.
    """
    from otel_tune.cli.live_run import ask_the_driver
    from otel_tune.journal.commands import Verb

    ask_the_driver(Verb.KILL, trial, run)
