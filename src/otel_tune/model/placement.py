"""Arithmetic on resources and requests."""

from collections.abc import Iterable, Sequence

from otel_tune.model.events import Request, Resources

# Ray counts resources in ten-thousandths.
EPSILON = 1e-5


def total(parts: Iterable[Resources]) -> Resources:
    summed: Resources = {}
    for part in parts:
        for name, quantity in part.items():
            summed[name] = summed.get(name, 0.0) + quantity
    return summed


def scaled(resources: Resources, factor: float) -> Resources:
    return {name: quantity * factor for name, quantity in resources.items()}


def copies(need: Resources, room: Resources) -> int:
    """How many times `need` fits into `room`. A need of nothing fits very many times."""
    fits = (room.get(name, 0.0) / quantity for name, quantity in need.items() if quantity > 0)
    return int(min(fits, default=1e6) + EPSILON)


def slots(request: Request, nodes: Sequence[Resources]) -> int:
    """How many times a request fits on these nodes: exact for one bundle, else an upper bound."""
    whole = total(request.bundles)
    if not whole:
        return 0
    if request.strategy == "STRICT_PACK":
        return sum(copies(whole, node) for node in nodes)
    bounds = [copies(whole, total(nodes))]
    for shape in {tuple(bundle.items()) for bundle in request.bundles if bundle}:
        bundle = dict(shape)
        per_node = [copies(bundle, node) for node in nodes]
        alike = request.bundles.count(bundle)
        if request.strategy == "STRICT_SPREAD" and sum(map(bool, per_node)) < alike:
            return 0
        bounds.append(sum(per_node) // alike)
    if request.strategy == "STRICT_SPREAD" and len(nodes) < len(request.bundles):
        return 0
    return min(bounds)
