"""A feature that rests on another library's private names, and whether those are there."""

import dis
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
        self._needed_by: list[Capability] = []
        for other in needs:
            other._needed_by.append(self)  # noqa: SLF001

    @functools.cached_property
    def missing(self) -> tuple[str, ...]:
        """The first use imports the modules, so make it on the user's thread."""
        return tuple(name for name in self.names if not _exists(name))

    @property
    def is_available(self) -> bool:
        return not self.missing and all(other.is_available for other in self.needs)

    def describe_loss(self) -> str:
        names = ", ".join(name.partition(":")[2] for name in self.missing)
        return f"has no {names}; lost from recordings: {'; '.join(dict.fromkeys(self.losses()))}"

    def losses(self) -> Iterator[str]:
        """Its own feature, then those that are built on it."""
        yield self.lost
        for other in self._needed_by:
            yield from other.losses()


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
    """With no instance to look at, go by the attributes that the class's methods set."""
    members = (member for base in getattr(owner, "__mro__", ()) for member in vars(base).values())
    methods = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    # Another library's wrapper may hide the constructor that sets it.
    constructor = getattr(owner, "__dict__", {}).get("__init__")
    if inspect.isfunction(constructor) and constructor.__module__ != owner.__module__:
        return True
    return any(
        (step.opname, step.argval) == ("STORE_ATTR", attribute)
        for method in methods
        if attribute in method.__code__.co_names
        for step in dis.get_instructions(method)
    )
