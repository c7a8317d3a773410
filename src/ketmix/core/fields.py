"""Take the fields of a saved record, refusing what no computation could have put there.

Every check takes time linear in the size of the record, so that a large result opens quickly.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.linalg import dagger, ginibre

type Shape = Sequence[int | None] | None
"""An array's lengths, with None for any above zero; or None for any shape."""

SLACK = 1e-8
"""How far rounding may take a stored number past what is possible. Real files stay below 1e-10."""
FACTORISATION_WORK = 2**27
"""The sum of d^3 over the matrices whose positivity is checked: about a tenth of a second."""


@dataclass(frozen=True)
class Fields:
    """A record's values by name, with its parts already rebuilt."""

    kind: str
    values: dict[str, Any]

    def require(self, possible: Any, fault: str) -> None:
        if not possible:
            raise ValueError(f"in the {self.kind}, {fault}")

    def _get(self, name: str) -> tuple[str, Any]:
        self.require(name in self.values, f"{name} is missing")
        return f"in the {self.kind}, {name}", self.values[name]

    def optional[Part](self, name: str, take: Callable[..., Part], *limits: Any) -> Part | None:
        """None if that is the value, and otherwise `take(name, *limits)`."""
        return None if self._get(name)[1] is None else take(name, *limits)

    def each[Part](self, name: str, take: Callable[..., Part], *limits: Any) -> tuple[Part, ...]:
        """A list, with each item taken by a method such as `Fields.array`."""
        items = {f"{name}[{index}]": item for index, item in enumerate(self.part(name, tuple))}
        return tuple(take(Fields(self.kind, items), key, *limits) for key in items)

    def part(self, name: str, kind: type) -> Any:
        """A value of the class `kind`."""
        checks.instance(*self._get(name), kind, f"a {kind.__name__}")
        return self.values[name]

    def text(self, name: str) -> str:
        return self.part(name, str)

    def texts(self, name: str) -> dict[str, str]:
        """A dict of text."""
        entries = Fields(f"{self.kind}'s {name}", self.part(name, dict))
        return {key: entries.text(key) for key in entries.values}

    def choice(self, name: str, allowed: Collection[str]) -> str:
        return checks.choice(*self._get(name), allowed)

    def integer(self, name: str, low: int = 0, high: int | None = None) -> int:
        return checks.integer(*self._get(name), low, high)

    def number(self, name: str, low: float = 0.0, high: float = math.inf) -> float:
        return checks.number(*self._get(name), low, high)

    def fraction(self, name: str) -> float:
        """A number from 0 to 1, such as a fidelity."""
        return self.number(name, -SLACK, 1 + SLACK)

    def array(self, name: str, shape: Shape = None) -> np.ndarray:
        """Finite numbers, real or complex, exactly as stored."""
        array = self.part(name, np.ndarray)
        self.require(array.dtype.kind in "iufc", f"{name} holds {array.dtype}, not numbers")
        wanted = [None] * array.ndim if shape is None else shape
        fits = len(wanted) == array.ndim and all(
            length in (None, actual) for length, actual in zip(wanted, array.shape, strict=True)
        )
        self.require(fits and array.size, f"{name} cannot have the shape {array.shape}")
        self.require(np.isfinite(array).all(), f"{name} has a NaN or an infinity")
        return array

    def reals(self, name: str, shape: Shape, low: float = 0, high: float = math.inf) -> np.ndarray:
        array = self.array(name, shape)
        self.require(array.dtype.kind != "c", f"{name} is complex")
        for value in array.min(), array.max():
            self.require(low <= value <= high, f"{name} has the impossible entry {value:g}")
        return array

    def fractions(self, name: str, shape: Shape) -> np.ndarray:
        return self.reals(name, shape, -SLACK, 1 + SLACK)

    def weights(self, name: str, count: int) -> np.ndarray:
        weights = self.reals(name, [count])
        self.require(close(weights.sum(), 1), f"{name} add up to {weights.sum():g}, not 1")
        return weights


def close(values: Any, expected: Any) -> bool:
    return bool(np.all(abs(values - expected) <= SLACK))


def is_isometry(matrix: np.ndarray) -> bool:
    """Whether V^dagger V = I, tried on one generic vector (Freivalds' check)."""
    probe = ginibre(np.random.default_rng(0), matrix.shape[1])
    return close((matrix @ probe).conj() @ matrix, probe.conj())


def spot_checks(stack: np.ndarray, d: int) -> np.ndarray:
    """All of a stack of d x d matrices, or as many evenly spaced ones as are quick to factorise."""
    most = max(FACTORISATION_WORK // max(d, 16) ** 3, 1)
    return stack[:: math.ceil(len(stack) / most)]


def are_positive(matrices: np.ndarray) -> bool:
    """Whether each of (count, d, d) matrices is Hermitian, with no negative eigenvalue."""
    try:
        np.linalg.cholesky(matrices + SLACK * np.eye(matrices.shape[-1]))
    except np.linalg.LinAlgError:
        return False
    return close(matrices, dagger(matrices))
