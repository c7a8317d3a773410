"""Quantum channels."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.ensemble import Ensemble, SourceLike, as_ensemble
from ketmix.core.fields import Fields, is_isometry
from ketmix.core.linalg import (
    complete,
    dagger,
    eigh_descending,
    factorize,
    gram,
    nearest_isometry,
    support,
)
from ketmix.core.records import Recordable
from ketmix.core.states import (
    ROUNDING,
    FactoredState,
    MatrixLike,
    as_factors,
    is_state_object,
    plain,
    plain_state,
    positive_matrices,
)

EXACT = 1e-11
"""Operators this near to trace preserving are kept bit for bit; others are corrected."""
DENSE_DIM, DENSE_ENTRIES = 256, 2**24
"""Outputs are plain matrices up to this dimension, and beyond it up to this many entries in all."""
CHUNK = 2**20
"""The amplitudes of a batch that are worked on at a time."""


class Channel(Recordable, kind="channel"):
    """A completely positive, trace-preserving map rho -> sum_i K_i rho K_i^dagger.

    `kraus` has shape (count, d_out, d_in). `second @ first` is the composition. A Qiskit circuit
    stands for its unitary.

    >>> decay = km.Channel([[[1, 0], [0, 0.8]], [[0, 0.6], [0, 0]]])
    >>> decay([0, 1]).diagonal().real
    array([0.36, 0.64])
    """

    def __init__(self, kraus: MatrixLike | Sequence[MatrixLike]) -> None:
        if isinstance(kraus, list | tuple):
            kraus = [plain(operator) for operator in kraus]
        operators = checks.finite_array("kraus", plain(kraus))
        if operators.ndim == 2:
            operators = operators[None]
        if operators.ndim != 3 or operators.size == 0:
            raise ValueError(f"kraus has shape {operators.shape}; it must be (count, d_out, d_in)")
        stack = operators.reshape(-1, operators.shape[2])
        error = np.linalg.norm(dagger(stack) @ stack - np.eye(stack.shape[1]))
        if error > ROUNDING:
            raise ValueError(
                f"kraus is not trace preserving: sum K^dagger K is {error:.3g} from the identity"
            )
        self._kraus = (
            nearest_isometry(stack).reshape(operators.shape) if error > EXACT else operators
        )

    @staticmethod
    def from_choi(choi: MatrixLike, input_dim: int) -> Channel:
        """The channel with Choi matrix sum_ij |i><j| (x) channel(|i><j|)."""
        matrix = checks.finite_array("choi", plain(choi))
        d = checks.integer("input_dim", input_dim, 1)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) % d:
            raise ValueError(f"choi has shape {matrix.shape}; it must be square, a multiple of {d}")
        rows = factorize(positive_matrices("choi", matrix[None])[0])
        return Channel(rows.reshape(len(rows), d, -1).mT)

    @staticmethod
    def from_stinespring(isometry: MatrixLike, output_dim: int) -> Channel:
        """The channel that applies `isometry` and discards the second Kronecker factor."""
        matrix = checks.finite_array("isometry", plain(isometry))
        d = checks.integer("output_dim", output_dim, 1)
        if matrix.ndim != 2 or len(matrix) % d:
            raise ValueError(f"isometry has shape {matrix.shape}; its rows must divide by {d}")
        return Channel(matrix.reshape(d, -1, matrix.shape[1]).swapaxes(0, 1))

    @property
    def kraus(self) -> np.ndarray:
        """The operators K_i, (count, d_out, d_in)."""
        return self._kraus

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of `kraus`."""
        count, output_dim, input_dim = self._kraus.shape
        return count, output_dim, input_dim

    def __repr__(self) -> str:
        count, output_dim, input_dim = self.shape
        return f"Channel({count} Kraus operators, dimension {input_dim} to {output_dim})"

    def amplitudes(self, vectors: np.ndarray) -> list[np.ndarray]:
        """K_i v for each row v, in blocks of shape (rows, operators, height).

        A block may be less than d_out high; its remaining entries are zero.
        """
        count, output_dim, input_dim = self.shape
        return [(vectors @ self.kraus.reshape(-1, input_dim).T).reshape(-1, count, output_dim)]

    def __call__(self, state: SourceLike) -> Any:
        """The density matrix that a ket or density matrix becomes.

        Beyond 12 qubits it is a `FactoredState`. Several states go to `each`, but a square array
        is always one density matrix, and a single row one ket.
        """
        _, output_dim, input_dim = self.shape
        state = state if isinstance(state, FactoredState) else plain_state(state)
        if _is_batch(state):
            return self.each(state)
        factors = as_factors("state", state, input_dim)
        if _stay_factored(1, output_dim):
            return self._factored(factors)
        return self._dense(factors[None])[0]

    def each(self, states: SourceLike) -> Any:
        """What each of N states becomes, as (N, d_out, d_out). The rows of a 2-D array are kets.

        Outputs of over 8 qubits and over 256 MiB in all come as a list of `FactoredState`.

        >>> km.Channel([[0, 1], [1, 0]]).each(np.eye(2))[:, 0, 0].real
        array([0., 1.])
        """
        count, output_dim, input_dim = self.shape
        batch = _batch_factors(states, input_dim)
        if _stay_factored(len(batch), output_dim):
            size = 16 * count * output_dim * sum(map(len, batch))
            checks.memory(f"the factors of {len(batch)} outputs", size)
            return [self._factored(factors) for factors in batch]
        checks.memory(f"{len(batch)} density matrices", 32 * len(batch) * output_dim**2)
        if isinstance(batch, list):
            return np.concatenate([self._dense(factors[None]) for factors in batch])
        step = CHUNK // (batch.shape[1] * count * output_dim) or 1
        starts = range(0, len(batch), step)
        return np.concatenate([self._dense(batch[start : start + step]) for start in starts])

    def _dense(self, batch: np.ndarray) -> np.ndarray:
        """The output matrices for the (N, rank, d_in) factors of N states."""
        _, output_dim, input_dim = self.shape
        result = np.zeros((len(batch), output_dim, output_dim), dtype=complex)
        for block in self.amplitudes(batch.reshape(-1, input_dim)):
            height = block.shape[-1]
            result[:, :height, :height] += gram(block.reshape(len(batch), -1, height))
        return result

    def _factored(self, factors: np.ndarray) -> FactoredState:
        count, output_dim, _ = self.shape
        checks.memory("the output's factors", 32 * len(factors) * count * output_dim)
        rows = [block.reshape(-1, block.shape[-1]) for block in self.amplitudes(factors)]
        rows = [np.pad(part, ((0, 0), (0, output_dim - part.shape[1]))) for part in rows]
        return FactoredState(rows[0] if len(rows) == 1 else np.concatenate(rows))

    def __matmul__(self, first: Channel) -> Channel:
        if first.shape[1] != self.shape[2]:
            raise ValueError(f"cannot apply {self!r} after {first!r}: the dimensions differ")
        size = self.shape[1] * first.shape[2]
        checks.memory("the composed channel", 48 * self.shape[0] * first.shape[0] * size)
        products = self.kraus[:, None] @ first.kraus[None]
        return Channel(products.reshape(-1, *products.shape[2:]))

    def choi(self) -> np.ndarray:
        """sum_ij |i><j| (x) channel(|i><j|): the input is the first factor."""
        checks.memory("the Choi matrix", 16 * math.prod(self.shape[1:]) ** 2)
        return gram(self.kraus.mT.reshape(self.shape[0], -1))

    def stinespring(self, environment: int | None = None) -> np.ndarray:
        """The isometry sum_i K_i (x) |i>, padded to an `environment` of that dimension."""
        count, output_dim, input_dim = self.shape
        size = count if environment is None else checks.integer("environment", environment, count)
        isometry = np.zeros((output_dim, size, input_dim), dtype=complex)
        isometry[:, :count] = self.kraus.swapaxes(0, 1)
        return isometry.reshape(-1, input_dim)

    def unitary(self, ancilla_dim: int) -> np.ndarray:
        """U for the channel as: append |0> of `ancilla_dim`, apply U, keep the first factor."""
        _, output_dim, input_dim = self.shape
        size = input_dim * checks.integer("ancilla_dim", ancilla_dim, 1)
        if size % output_dim:
            raise ValueError(f"ancilla_dim was {ancilla_dim}; {size} must divide by {output_dim}")
        checks.memory(f"a {size} x {size} unitary", 64 * size**2)
        columns = complete(self.stinespring(size // output_dim), size)
        return columns.reshape(size, ancilla_dim, input_dim).mT.reshape(size, size)

    def minimal(self, tolerance: float = 0.0) -> Channel:
        """The channel with as few Kraus operators as its rank, largest first.

        Operators whose squared norm is below `tolerance` are dropped as well.
        """
        return Channel(minimal_kraus(self.kraus, tolerance))

    def to_record(self) -> dict[str, Any]:
        return {"kraus": self.kraus}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        kraus = fields.array("kraus", [None] * 3)
        fields.require(
            is_isometry(kraus.reshape(-1, kraus.shape[2])), "kraus is not trace preserving"
        )
        return cls(kraus)


def _stay_factored(states: int, dim: int) -> bool:
    return dim > DENSE_DIM and states * dim**2 > DENSE_ENTRIES


def _is_batch(state: Any) -> bool:
    """Whether this can only be several states. Square arrays of kets are refused."""
    if isinstance(state, FactoredState | Ensemble):
        return isinstance(state, Ensemble)
    if isinstance(state, list | tuple) and any(map(is_state_object, state)):
        return True
    array = checks.finite_array("state", state)
    if array.ndim != 2 or 1 in array.shape:
        return array.ndim == 3
    if array.shape[0] != array.shape[1]:
        return True
    if array.size and np.allclose(np.linalg.norm(array, axis=1), 1, atol=ROUNDING):
        raise ValueError(
            "state is square, so it is read as a density matrix, but it is not normalised as one. "
            "Divide it by its trace or, if its rows are kets, call channel.each(kets)"
        )
    return False


def _batch_factors(states: Any, dim: int) -> np.ndarray | list[np.ndarray]:
    """Each state's (rank, dim) factors."""
    states = [states] if isinstance(states, FactoredState) else states
    if isinstance(states, list | tuple) and any(isinstance(x, FactoredState) for x in states):
        return [as_factors(f"states[{i}]", state, dim) for i, state in enumerate(states)]
    ensemble = as_ensemble("states", states)
    if ensemble.dim != dim:
        raise ValueError(f"the states have dimension {ensemble.dim}; the channel takes {dim}")
    return ensemble.factors


def minimal_kraus(kraus: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    flat = kraus.reshape(len(kraus), -1)
    if len(flat) > flat.shape[1]:
        flat = np.asarray(np.linalg.qr(flat, mode="r"))
    values, vectors = eigh_descending(flat @ dagger(flat))
    kept = vectors[:, support(values) & (values > tolerance)]
    return (dagger(kept) @ flat).reshape(-1, *kraus.shape[1:])
