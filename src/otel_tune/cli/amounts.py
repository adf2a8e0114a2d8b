"""Read amounts of resources as people type them: `CPU=6`, `cpu: 6, gpu: 0.5`."""

import re
from collections.abc import Iterable

import click

from otel_tune.model.events import Resources
from otel_tune.util.text import printable, some

# Ray counts in ten-thousandths.
SMALLEST = 1e-4
# Memory is in bytes.
LARGEST = 1e15
_AMOUNT = re.compile(
    r"""["']?([^\s,;="']+?)["']?\s*[=:]\s*([-+]?[\d_.]+(?:e[-+]?\d+)?)(?:[\s,;]+|$)""", re.I
)


def read_amounts(option: str, texts: Iterable[str], known: Iterable[str]) -> Resources:
    """Names are matched to the `known` ones, whatever their case."""
    names = [name for name in known if not name.startswith("node:")]
    amounts: Resources = {}

    def refuse(why: str) -> click.BadParameter:
        return click.BadParameter(printable(why), param_hint=option)

    for text in texts:
        bare = text.strip().strip("{}").strip()
        if not bare or _AMOUNT.sub("", bare):
            raise refuse(f"{text!r} is not NAME=NUMBER, such as CPU=6 or CPU=8,GPU=0.5.")
        for typed, number in _AMOUNT.findall(bare):
            alike = (name for name in names if typed.lower() in (name.lower(), name.lower() + "s"))
            name = typed if typed in names else next(alike, None)
            if name is None:
                raise refuse(f"the run has no resource {typed!r}. It has {some(names, 8)}.")
            try:
                quantity = float(number)
            except ValueError:
                raise refuse(f"{number!r} is not a number.") from None
            if not (quantity == 0 or SMALLEST <= quantity <= LARGEST):
                raise refuse(f"{name} must be 0, or from {SMALLEST:g} to {LARGEST:g}.")
            if amounts.setdefault(name, quantity) != quantity:
                raise refuse(f"{name} is given twice.")
    return amounts
