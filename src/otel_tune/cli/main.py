"""The command group."""

import importlib
import pkgutil

import click

from otel_tune.cli import commands
from otel_tune.model.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="otel-tune")
def main() -> None:
    """See where a Ray Tune run's time goes. Record one with: OTEL_TUNE=1 python train.py"""


for name in (module.name for module in pkgutil.iter_modules(commands.__path__)):
    main.add_command(getattr(importlib.import_module(f"{commands.__name__}.{name}"), name))
