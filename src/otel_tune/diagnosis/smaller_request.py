"""Find an amount of a scarce resource that Ray accepts, and that lets more trials run at once."""

import bisect
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_tune.model import placement
from otel_tune.model.events import Request, Resources

# Ray counts to four places, and three are easier to copy.
MAX_SHARERS = 1000
# Each trial keeps a model and a CUDA context in the card's memory.
MAX_GPU_SHARERS = 4
TPU_CHIPS = (8, 4, 2, 1)


class SmallerRequest(NamedTuple):
    quantity: float
    """For each bundle that has the resource."""
    slots: int


def smaller_request(
    request: Request, resource: str, nodes: Sequence[Resources], wanted: int
) -> SmallerRequest | None:
    """The largest amount with which `wanted` trials fit, or as many as can. None if no more do."""

    def slots(quantity: float) -> int:
        bundles = (
            bundle | {resource: min(quantity, bundle[resource])} if resource in bundle else bundle
            for bundle in request.bundles
        )
        return min(wanted, placement.slots(request._replace(bundles=tuple(bundles)), nodes))

    asked = max(bundle.get(resource, 0.0) for bundle in request.bundles)
    amounts = [quantity for quantity in _allowed(resource, asked) if quantity < asked]
    if not amounts or (most := slots(amounts[-1])) <= slots(asked):
        return None
    best = amounts[bisect.bisect_left(amounts, most, key=slots)]
    return SmallerRequest(math.floor(best * MAX_SHARERS + placement.EPSILON) / MAX_SHARERS, most)


def _allowed(resource: str, asked: float) -> Iterator[float]:
    """Largest first. Above 1 Ray takes only whole devices, and a fraction comes from one device."""
    if resource == "TPU":
        yield from TPU_CHIPS
        return
    # To two figures, which keeps the list short for bytes.
    for power in reversed(range(len(str(int(asked))))):
        yield from (figures * 10**power for figures in range(99, 9 if power else 0, -1))
    if not resource.endswith("memory"):
        most = MAX_GPU_SHARERS if resource == "GPU" else MAX_SHARERS
        yield from (1 / sharers for sharers in range(2, most + 1))
