"""What every job shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from ketmix.core.checks import Progress
from ketmix.core.results import Summary
from ketmix.jobs import names
from ketmix.reporting.summaries import summarize

Finder = Callable[..., Any]
"""Calls one of the functions of `names` with the arguments that follow, perhaps from a cache."""


class Frozen(dict[str, Any]):
    """A mapping that can be an argument of a cached `Finder`."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


def directly(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(ABC):
    """Options, in which `loaded` puts what a name stands for in place of that name."""

    seed: int = 0
    device: str = "cpu"

    @classmethod
    def from_options(cls, given: Mapping[str, Any]) -> Self:
        """The task with those of `given` that are its options."""
        return cls(
            **{field.name: given[field.name] for field in fields(cls) if field.name in given}
        )

    @abstractmethod
    def loaded(self, find: Finder = directly) -> Self: ...

    @abstractmethod
    def run(self, progress: Progress = None) -> Any: ...

    def summary(self, result: Any) -> Summary:
        return summarize(result)

    def options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def several(texts: Any) -> tuple[str, ...]:
    """An option that the command line repeats, and a sweep gives once."""
    return (texts,) if isinstance(texts, str) else tuple(texts or ())


def pauli_sums(find: Finder, observables: Any, energy: str | None, n: int) -> tuple[str, ...]:
    """The observables on `n` qubits, and then the energy as one more."""
    found = find(names.find_observables, several(observables), n)
    return (*found, find(names.find_energy, energy, n)) if energy else tuple(found)
