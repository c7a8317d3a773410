"""Distributions over quantum states."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ketmix.core import checks
from ketmix.core.arrays import Array
from ketmix.core.checks import Seed
from ketmix.core.fields import Fields, are_positive, close, spot_checks
from ketmix.core.linalg import factorize, gram, packed_gram, projectors, trace, unpack
from ketmix.core.metrics import purities
from ketmix.core.reading import Reading
from ketmix.core.records import Recordable
from ketmix.core.states import StateLike, as_states

IMPURITY = 1e-12
"""A state whose purity is this near to one is pure but for rounding."""


@dataclass(frozen=True, eq=False)
class Term:
    """Part of a source's second moment: what it adds to the fidelity of a Kraus operator K.

    With P and Q the `gram` of `before[s]` and of `after[s]`, each s adds `weights[s]` times
    |tr(P K)|^2 if `after` is None, and times tr(Q K P K^dagger) otherwise. A term's weights
    share one sign.
    """

    weights: Array
    before: Array
    after: Array = None


class Source(ABC):
    """A distribution over states of one dimension.

    >>> source = km.sources.haar(1)
    >>> source.dim, source.mean.shape, len(source.sample(3, rng=0))
    (2, (2, 2), 3)
    """

    reading: Reading | None = None
    """How the file that the states came from was understood."""

    @property
    @abstractmethod
    def dim(self) -> int:
        """The dimension of each state."""

    @property
    def pure(self) -> bool:
        """Whether every state is pure."""
        return True

    @property
    @abstractmethod
    def terms(self) -> list[Term]:
        """The second moment, which is all that an average fidelity depends on."""

    @property
    @abstractmethod
    def root(self) -> np.ndarray:
        """Rows whose `gram` is the average state."""

    @abstractmethod
    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray: ...

    @property
    def mean(self) -> np.ndarray:
        """The average state, (d, d)."""
        checks.memory("the average state", 16 * self.dim**2)
        return gram(self.root)

    def sample(self, size: int, rng: Seed = None) -> Ensemble:
        """`size` independent draws."""
        size = checks.integer("size", size, 1)
        checks.memory(f"{size} states", 48 * size * self.dim ** (1 if self.pure else 2))
        return Ensemble.unchecked(self._draw(size, checks.generator(rng)))


@dataclass(eq=False, init=False, repr=False)
class Ensemble(Source, Recordable, kind="ensemble"):
    """Finitely many states with weights.

    `states` is (N, d) kets, (N, d, d) density matrices, or a list of Qiskit or QuTiP states.
    A Qiskit circuit stands for the ket that it prepares from |0...0>.
    Norms within 2% of one count as rounding and are corrected. `weights` are scaled to sum to one.

    >>> km.Ensemble([[1, 0], [0, 1]], weights=[3, 1]).mean.diagonal().real
    array([0.75, 0.25])
    """

    states: np.ndarray
    weights: np.ndarray

    def __init__(
        self, states: StateLike | Sequence[StateLike], weights: ArrayLike | None = None
    ) -> None:
        self._store(as_states("states", states), weights)

    @classmethod
    def unchecked(cls, states: np.ndarray, weights: ArrayLike | None = None) -> Self:
        """An ensemble of states that are valid by construction."""
        ensemble = cls.__new__(cls)
        ensemble._store(states, weights)
        return ensemble

    def _store(self, states: np.ndarray, weights: ArrayLike | None) -> None:
        self.states = states
        self.weights = checks.probabilities("weights", weights, len(states))
        self.states.flags.writeable = self.weights.flags.writeable = False

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Ensemble:
        """The states at a slice, mask or list of indices, with their weights rescaled."""
        chosen = np.atleast_1d(np.arange(len(self))[index])
        if not chosen.size:
            raise ValueError("the selection holds no states")
        return Ensemble.unchecked(self.states[chosen], self.weights[chosen])

    __iter__ = None

    def __repr__(self) -> str:
        kind = "kets" if self.states.ndim == 2 else "density matrices"
        return f"{len(self)} {kind} of dimension {self.dim}"

    @property
    def dim(self) -> int:
        return self.states.shape[1]

    @cached_property
    def pure(self) -> bool:
        return self.states.ndim == 2 or bool((purities(self.states) > 1 - IMPURITY).all())

    @cached_property
    def factors(self) -> np.ndarray:
        """(N, rank, d) rows whose `gram` is each state."""
        return self.states[:, None] if self.states.ndim == 2 else factorize(self.states)

    @property
    def matrices(self) -> np.ndarray:
        """The states as (N, d, d) density matrices."""
        return self.block(slice(None))

    def block(self, rows: slice | list[int] | np.ndarray) -> np.ndarray:
        """Some of the states, as density matrices."""
        states = self.states[rows]
        if self.states.ndim == 3:
            return states
        checks.memory("the density matrices", 16 * states.size * self.dim)
        return projectors(states)

    @property
    def terms(self) -> list[Term]:
        return [Term(self.weights, self.factors)]

    @property
    def root(self) -> np.ndarray:
        if self.states.ndim == 3:
            return factorize(np.tensordot(self.weights, self.states, 1))
        return np.sqrt(self.weights)[:, None] * self.states

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self.states[rng.choice(len(self), size, p=self.weights)]

    def to_record(self) -> dict[str, Any]:
        return {"states": self.states, "weights": self.weights, "reading": self.reading}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        states = fields.array("states")
        if states.ndim == 2:
            valid = close(np.vecdot(states, states), 1)
        else:
            d = fields.array("states", [None, *states.shape[-1:] * 2]).shape[-1]
            valid = close(trace(states), 1) and are_positive(spot_checks(states, d))
        fields.require(valid, "not every one of the states is normalised and positive")
        ensemble = cls.unchecked(states)
        # Scaling the weights again might change their last digits.
        ensemble.weights = fields.weights("weights", len(states))
        ensemble.weights.flags.writeable = False
        ensemble.reading = fields.optional("reading", fields.part, Reading)
        return ensemble


type SourceLike = Source | StateLike | Sequence[StateLike]
"""A `Source`, or (N, d) kets or (N, d, d) density matrices of equal weight."""


def as_source(name: str, source: Any) -> Source:
    """A source as it is, or states as an equally weighted `Ensemble`."""
    return source if isinstance(source, Source) else Ensemble.unchecked(as_states(name, source))


def as_ensemble(name: str, source: Any) -> Ensemble:
    ensemble = as_source(name, source)
    if not isinstance(ensemble, Ensemble):
        raise ValueError(f"{name} was {source!r}; it must be finite, so pass its .sample(size)")
    return ensemble


def moment_matrix(terms: list[Term]) -> np.ndarray:
    """The (d^2, d^2) matrix M for which K contributes vec(K)^dagger M vec(K), rows first."""
    d = terms[0].before.shape[-1]
    packed = np.zeros((d * d, d * d))
    transitions = np.zeros((d * d, d * d), dtype=complex)
    step = max(2**16 // d**2, 256)
    for term in terms:
        if term.after is not None:
            for weight, before, after in zip(term.weights, term.before, term.after, strict=True):
                transitions += weight * np.kron(gram(after), gram(before).T)
            continue
        for start in range(0, len(term.weights), step):
            piece = slice(start, start + step)
            rows = packed_gram(term.before[piece] * abs(term.weights[piece, None, None]) ** 0.25)
            packed += np.sign(term.weights.sum()) * (rows.T @ rows)
    half = unpack(packed).reshape(d * d, d * d)
    return unpack(half.conj().T).reshape(d * d, d * d).T + transitions
