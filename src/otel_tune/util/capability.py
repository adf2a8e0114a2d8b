"""A feature that rests on another library's private names, and whether those are there."""

import functools
import importlib
import inspect
from collections.abc import Iterator
from types import ModuleType


class Capability:
    """The private names that one feature needs, and what is lost without them."""

    def __init__(self, lost: str, *names: str, needs: "tuple[Capability, ...]" = ()) -> None:
        """Names are `module:attribute.path`. `lost` completes "lost from recordings: ..."."""
        self.lost = lost
        self.names = names
        self.needs = needs

    @functools.cached_property
    def missing(self) -> tuple[str, ...]:
        """The first use imports the modules, so make it on the user's thread."""
        return tuple(name for name in self.names if not _exists(name))

    @property
    def is_available(self) -> bool:
        return not self.missing and all(other.is_available for other in self.needs)

    def describe_loss(self) -> str:
        names = ", ".join(name.partition(":")[2] for name in self.missing)
        return f"has no {names}; lost from recordings: {self.lost}"


def declared_in(module: ModuleType) -> Iterator[Capability]:
    return (value for value in vars(module).values() if isinstance(value, Capability))


def resolve(name: str) -> tuple[object, str]:
    """The owner of a name's last part, and that part. Raises ImportError or AttributeError."""
    module, _, path = name.partition(":")
    *parents, last = path.split(".")
    return functools.reduce(getattr, parents, importlib.import_module(module)), last


def _exists(name: str) -> bool:
    try:
        owner, attribute = resolve(name)
    except Exception:  # Importing a module can raise anything.
        return False
    return hasattr(owner, attribute) or _instances_have(owner, attribute)


def _instances_have(owner: object, attribute: str) -> bool:
    """With no instance to look at, go by the names that the constructors use."""
    constructors = (vars(base).get("__init__") for base in getattr(owner, "__mro__", ()))
    functions = map(inspect.unwrap, filter(inspect.isfunction, constructors))
    return any(attribute in function.__code__.co_names for function in functions)
