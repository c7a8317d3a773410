"""Continuous distributions whose second moment is known in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ketmix.core import checks
from ketmix.core.ensemble import Source, SourceLike, Term, as_source
from ketmix.core.fields import Fields
from ketmix.core.linalg import ginibre, normalize
from ketmix.core.records import Recordable

MAX_QUBITS = 30
"""One ket of this many qubits takes 16 GiB."""


@dataclass(frozen=True, repr=False)
class _QubitSource(Source, Recordable):
    n: int

    @property
    def dim(self) -> int:
        return 2**self.n

    def _identity(self) -> np.ndarray:
        checks.memory(f"the source {self!r}", 200 * self.dim**2)
        return np.eye(self.dim, dtype=complex)


def _term(weight: float, before: np.ndarray, after: np.ndarray | None = None) -> Term:
    return Term(np.array([weight]), before[None], None if after is None else after[None])


class Haar(_QubitSource, kind="haar source"):
    def __repr__(self) -> str:
        return f"haar({self.n})"

    @property
    def terms(self) -> list[Term]:
        identity, weight = self._identity(), 1 / (self.dim * (self.dim + 1))
        return [_term(weight, identity), _term(weight, identity, identity)]

    @property
    def root(self) -> np.ndarray:
        return self._identity() / np.sqrt(self.dim)

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return normalize(ginibre(rng, size, self.dim))

    def to_record(self) -> dict[str, Any]:
        return {"qubits": self.n}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        return cls(fields.integer("qubits", 1, MAX_QUBITS))


@dataclass(frozen=True, repr=False)
class NearReference(_QubitSource, kind="near-reference source"):
    eps: float

    def __repr__(self) -> str:
        return f"near_reference({self.n}, {self.eps:g})"

    @property
    def terms(self) -> list[Term]:
        # Expand |<psi|K|psi>|^2. Only products with as many phi as phi^dagger survive, and the
        # Haar moments of phi on the q dimensions beside the reference give their weights.
        eps, q, identity = self.eps, self.dim - 1, self._identity()
        reference, rest = identity[:1], identity[1:]
        cross, fourth = eps * (1 - eps) / q, eps**2 / (q * (q + 1))
        return [
            _term(1.0, self.root),
            _term(fourth - eps**2 / q**2, rest),
            _term(fourth, rest, rest),
            _term(cross, reference, rest),
            _term(cross, rest, reference),
        ]

    @property
    def root(self) -> np.ndarray:
        identity, q = self._identity(), self.dim - 1
        return identity * np.sqrt([1 - self.eps] + [self.eps / q] * q)

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        rest = np.sqrt(self.eps) * normalize(ginibre(rng, size, self.dim - 1))
        return np.hstack([np.full((size, 1), np.sqrt(1 - self.eps)), rest])

    def to_record(self) -> dict[str, Any]:
        return {"qubits": self.n, "epsilon": self.eps}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        return cls(fields.integer("qubits", 1, MAX_QUBITS), fields.number("epsilon", 0, 1))


class Phase(_QubitSource, kind="phase source"):
    def __repr__(self) -> str:
        return f"phase({self.n})"

    def _kets(self, angles: np.ndarray) -> np.ndarray:
        checks.memory(f"the source {self!r}", 200 * len(angles) * self.dim)
        kets = np.zeros((len(angles), self.dim), dtype=complex)
        kets[:, :: self.dim // 4] = np.exp(1j * np.outer(angles, [0, 1, 1, 2])) / 2
        return kets

    @property
    def terms(self) -> list[Term]:
        # Five equally spaced phases are exact, by the compression paper's Observation 3.8.
        return [Term(np.full(5, 0.2), self._kets(0.4 * np.pi * np.arange(5))[:, None])]

    @property
    def root(self) -> np.ndarray:
        return self.terms[0].before[:, 0] / np.sqrt(5)

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self._kets(rng.uniform(0, 2 * np.pi, size))

    def to_record(self) -> dict[str, Any]:
        return {"qubits": self.n}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        return cls(fields.integer("qubits", 2, MAX_QUBITS))


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Source, Recordable, kind="mixture"):
    parts: tuple[Source, ...]
    weights: np.ndarray

    def _weighted(self) -> list[tuple[float, Source]]:
        return list(zip(self.weights, self.parts, strict=True))

    def __repr__(self) -> str:
        return " + ".join(f"{weight:.3g} x {part!r}" for weight, part in self._weighted())

    @property
    def dim(self) -> int:
        return self.parts[0].dim

    @property
    def pure(self) -> bool:
        return all(part.pure for part in self.parts)

    @property
    def terms(self) -> list[Term]:
        return [
            replace(term, weights=weight * term.weights)
            for weight, part in self._weighted()
            for term in part.terms
        ]

    @property
    def root(self) -> np.ndarray:
        return np.vstack([np.sqrt(weight) * part.root for weight, part in self._weighted()])

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        sizes = rng.multinomial(size, self.weights)
        samples = [part.sample(n, rng) for n, part in zip(sizes, self.parts, strict=True) if n]
        kets = all(sample.states.ndim == 2 for sample in samples)
        return rng.permutation(np.concatenate([s.states if kets else s.matrices for s in samples]))

    def to_record(self) -> dict[str, Any]:
        return {"parts": self.parts, "weights": self.weights}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        parts = fields.each("parts", Fields.part, Source)
        fields.require(len({part.dim for part in parts}) == 1, "the parts differ in dimension")
        return cls(parts, fields.weights("weights", len(parts)))


def haar(n: int) -> Source:
    """The uniform distribution over pure states of `n` qubits.

    With d = 2^n, the mean of |<psi|K|psi>|^2 is (|tr K|^2 + tr K^dagger K) / (d (d + 1)).

    >>> km.sources.haar(2).sample(5, rng=0).states.shape
    (5, 4)
    """
    return Haar(checks.integer("n", n, 1, MAX_QUBITS))


def near_reference(n: int, eps: float) -> Source:
    """sqrt(1 - eps) |0> + sqrt(eps) |phi>, with phi uniform among kets orthogonal to |0>.

    >>> km.sources.near_reference(2, 0.3).mean.diagonal().real
    array([0.7, 0.1, 0.1, 0.1])
    """
    return NearReference(checks.integer("n", n, 1, MAX_QUBITS), checks.number("eps", eps, 0, 1))


def phase(n: int) -> Source:
    """Two copies of (|0> + exp(i phi) |1>) / sqrt 2, phi uniform, then n - 2 qubits in |0>.

    >>> int(np.linalg.matrix_rank(km.sources.phase(2).mean))
    3
    """
    return Phase(checks.integer("n", n, 2, MAX_QUBITS))


def mixture(sources: Sequence[SourceLike], weights: ArrayLike | None = None) -> Source:
    """The source that draws from `sources[i]` with probability `weights[i]`.

    >>> km.sources.mixture([km.sources.haar(2), km.sources.phase(2)], [3, 1])
    0.75 x haar(2) + 0.25 x phase(2)
    """
    parts = tuple(as_source(f"sources[{i}]", source) for i, source in enumerate(sources))
    if len(dims := {part.dim for part in parts}) != 1:
        raise ValueError(f"sources have the dimensions {sorted(dims)}; they must share one")
    return Mixture(parts, checks.probabilities("weights", weights, len(parts)))
