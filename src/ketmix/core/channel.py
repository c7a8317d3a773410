"""Quantum channels."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ketmix.core import checks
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
from ketmix.core.states import ROUNDING, MatrixLike, StateLike, as_factors, plain, positive_matrices

EXACT = 1e-11
"""Operators this near to trace preserving are kept bit for bit; others are corrected."""


class Channel(Recordable, kind="channel"):
    """A completely positive, trace-preserving map rho -> sum_i K_i rho K_i^dagger.

    `kraus` has shape (count, d_out, d_in). `second @ first` is the composition.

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
    def from_choi(choi: MatrixLike, input_dim: int) -> "Channel":
        """The channel with Choi matrix sum_ij |i><j| (x) channel(|i><j|)."""
        matrix = checks.finite_array("choi", plain(choi))
        d = checks.integer("input_dim", input_dim, 1)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) % d:
            raise ValueError(f"choi has shape {matrix.shape}; it must be square, a multiple of {d}")
        rows = factorize(positive_matrices("choi", matrix[None])[0])
        return Channel(rows.reshape(len(rows), d, -1).mT)

    @staticmethod
    def from_stinespring(isometry: MatrixLike, output_dim: int) -> "Channel":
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

    def __call__(self, state: StateLike) -> np.ndarray:
        """The density matrix that a ket or density matrix becomes."""
        _, output_dim, input_dim = self.shape
        result = np.zeros((output_dim, output_dim), dtype=complex)
        for block in self.amplitudes(as_factors("state", state, input_dim)):
            height = block.shape[-1]
            result[:height, :height] += gram(block.reshape(-1, height))
        return result

    def __matmul__(self, first: "Channel") -> "Channel":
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

    def minimal(self, tolerance: float = 0.0) -> "Channel":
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


def minimal_kraus(kraus: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    flat = kraus.reshape(len(kraus), -1)
    if len(flat) > flat.shape[1]:
        flat = np.asarray(np.linalg.qr(flat, mode="r"))
    values, vectors = eigh_descending(flat @ dagger(flat))
    kept = vectors[:, support(values) & (values > tolerance)]
    return (dagger(kept) @ flat).reshape(-1, *kraus.shape[1:])
