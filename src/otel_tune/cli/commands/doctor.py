"""`otel-tune doctor`."""

import click

from otel_tune.cli.common import show
from otel_tune.util.text import printable


@click.command()
@click.option("--notify", is_flag=True, help="Send a test notice to OTEL_TUNE_NOTIFY.")
def doctor(notify: bool) -> None:
    """Check that OTEL_TUNE=1 will work here.

    It tries this Python, this Ray, the settings and the endpoint, without starting a cluster, and
    exits with 1 if it finds a problem.
    """
    from otel_tune.cli.doctor_checks import Grade, check_everything

    failed = False
    for grade, found, fix in check_everything(notify=notify):
        show(printable(f"{grade:<9}{found}"))
        if fix:
            show(printable(f"{'':<9}Fix: {fix}"))
        failed |= grade is Grade.PROBLEM
    if failed:
        raise SystemExit(1)
