"""How an object is written down so that it outlives its class.

A class that can be saved names its kind and version, gives its fields, and is rebuilt from them:

    class Fit(Recordable, kind="fit", version=2, upgrades=[_add_repeats]):
        def to_record(self) -> dict[str, Any]: ...
        @classmethod
        def from_record(cls, fields: Fields) -> Self: ...

The kind and the fields' names are the saved format. Classes and attributes may be renamed freely.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ketmix.core.fields import Fields

type Upgrade = Callable[[dict[str, Any]], dict[str, Any]]
"""One version's fields to the next's.

A part is still a `Record` here. A step may take one apart or make a new one, which then goes
through its own upgrades.
"""


class NewerError(ValueError):
    """A later release wrote this."""


@dataclass(frozen=True)
class Record:
    """An object as stored. Fields are plain values, arrays, records, and lists or dicts of them."""

    kind: str
    version: int
    fields: dict[str, Any]


class Recordable:
    """An object that can be saved. `upgrades` has a step from each earlier version, in order."""

    def __init_subclass__(
        cls, kind: str | None = None, version: int = 1, upgrades: Sequence[Upgrade] = ()
    ) -> None:
        super().__init_subclass__()
        if kind is None:
            return
        if len(upgrades) != version - 1:
            raise TypeError(f"{kind!r} is at version {version}, so it needs {version - 1} upgrades")
        if kind in KINDS and KINDS[kind].owner.__qualname__ != cls.__qualname__:
            raise TypeError(f"the kind {kind!r} belongs to {KINDS[kind].owner.__qualname__}")
        KINDS[kind] = _BY_CLASS[cls] = Kind(kind, version, tuple(upgrades), cls)

    def to_record(self) -> dict[str, Any]:
        """The current version's fields, with any part as the `Recordable` that it is."""
        raise NotImplementedError

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        """The object with the current version's fields. Impossible ones raise `ValueError`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Kind:
    name: str
    version: int
    upgrades: tuple[Upgrade, ...]
    owner: type[Recordable]


KINDS: dict[str, Kind] = {}
_BY_CLASS: dict[type, Kind] = {}


def recorded(value: Any) -> Any:
    """`value` with a `Record` in place of each object."""
    if kind := _BY_CLASS.get(type(value)):
        return Record(kind.name, kind.version, recorded(value.to_record()))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple | list):
        return [recorded(item) for item in value]
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {name: recorded(item) for name, item in value.items()}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        f"a {type(value).__name__} cannot be saved; results, sources, channels and counts can, "
        "and circuits export with .qasm()"
    )


def rebuilt(value: Any) -> Any:
    """The inverse of `recorded`, for records of any version so far. Lists become tuples."""
    if isinstance(value, tuple | list):
        return tuple(map(rebuilt, value))
    if isinstance(value, dict):
        return {name: rebuilt(item) for name, item in value.items()}
    if not isinstance(value, Record):
        return value
    kind = KINDS.get(value.kind)
    if kind is None or value.version > kind.version:
        raise NewerError(f"this holds version {value.version} of a {value.kind!r}")
    fields = value.fields
    for upgrade in kind.upgrades[value.version - 1 :]:
        fields = upgrade(dict(fields))
    return kind.owner.from_record(Fields(kind.name, rebuilt(fields)))
