"""The second level of Berta, Borderi, Fawzi and Scholz's bounds (arXiv:1810.12197), for k = 1.

A real round trip uses one encoder, which could be copied. So there is an operator X: the Choi
matrices of the decoder (party 0) and of two encoders (parties 1 and 2), multiplied and averaged
over the latent unitary. On the three latent qubits that average leaves five operators,

    I,  s0.s1,  s0.s2,  s1.s2,  s0.(s1 x s2),

with s_i the Pauli vector of party i. The unknowns are their five `pack`ed coefficients, each a
Hermitian matrix on three copies of the span. Everything here is a real sparse map of them.
"""

import math
from typing import Any

import numpy as np

from ketmix.core.linalg import pack, unpack

_R = math.sqrt(3)
SPINS = (
    np.array([[[1]], [[1]], [[1]], [[1]], [[0]]]),
    np.array(
        [
            np.eye(2),
            [[0, _R], [_R, -2]],
            [[0, -_R], [-_R, -2]],
            [[-3, 0], [0, 1]],
            [[0, 2j * _R], [-2j * _R, 0]],
        ]
    ),
)
"""The five operators on the parts of total spin 3/2 and 1/2."""
NORMS = np.array([8, 24, 24, 24, 48])
"""Their squared norms. They are orthogonal."""
FLIPS = {0: (1, -1, -1, 1, -1), 1: (1, -1, 1, -1, -1)}
"""Their signs once a party's latent qubit is transposed, up to a unitary."""


class Extension:
    """The conditions on X, for a span of dimension `s`."""

    def __init__(self, s: int) -> None:
        from scipy import sparse

        self.s, self._sparse = s, sparse
        self.unknowns = 5 * s**6
        self._identity = sparse.eye_array(self.unknowns, format="csr")
        self._indices = np.arange(self.unknowns).reshape(5, *(s,) * 6)

    def _pick(self, indices: np.ndarray) -> Any:
        return self._identity[indices.ravel()]

    def _traced(self, indices: np.ndarray, party: int) -> Any:
        diagonal = indices.diagonal(axis1=party, axis2=party + indices.ndim // 2)
        return sum(self._pick(diagonal[..., i]) for i in range(self.s))

    def round_trip(self) -> Any:
        """The relaxation's unknowns: J, with the input first, and Y."""
        s, (plain, linked) = self.s, self._indices[:2].transpose(0, 2, 1, 3, 5, 4, 6)
        choi = (4 * self._traced(plain, 2) - 12 * self._traced(linked, 2)) / s
        image = sum(self._traced(plain[:, :, i, :, :, i], 0) for i in range(s)) * (8 / s**2)
        return self._sparse.vstack([choi, image], format="csr")

    def swap(self) -> Any:
        """Exchanges the two encoders, which leaves X as it is."""
        signs = self._sparse.diags_array(np.repeat([1.0, 1, 1, 1, -1], self.s**6))
        return signs @ self._pick(self._indices[[0, 2, 1, 3, 4]].transpose(0, 1, 3, 2, 4, 6, 5))

    def equalities(self) -> tuple[Any, np.ndarray]:
        """That each party preserves the trace, as a matrix and its right side."""
        s, x = self.s, self._indices
        rows = [self._traced(x[i], 0) for i in (1, 4)]
        for i, a, b in np.ndindex(2, s, s):
            if a != b:
                rows.append(self._pick(x[i, :, :, a, :, :, b]))
            elif a:
                rows.append(self._pick(x[i, :, :, a, :, :, a]) - self._pick(x[i, :, :, 0, :, :, 0]))
        total = self._sparse.csr_array(np.pad(np.eye(s**3).ravel(), (0, 4 * s**6))[None])
        matrix = self._sparse.vstack([total, *rows], format="csr")
        return matrix, np.eye(1, matrix.shape[0])[0] * s**2 / 4

    def blocks(self, party: int | None = None) -> list[Any]:
        """X on each total spin, perhaps with one party transposed. All of these are positive."""
        size, x, signs = self.s**3, self._indices, np.ones(5)
        if party is not None:
            x, signs = x.swapaxes(1 + party, 4 + party), np.array(FLIPS[party])
        x, maps = x.reshape(5, size, size), []
        for spin in SPINS:
            width = spin.shape[1]
            total = 0
            for sign, operator, indices in zip(signs, spin, x, strict=True):
                # Packed, a factor of i is a transpose.
                indices = indices.T if operator.imag.any() else indices
                weights = np.kron(sign * (operator.real + operator.imag), np.ones((size, size)))
                total += self._sparse.diags_array(weights.ravel()) @ self._pick(
                    np.tile(indices, (width, width))
                )
            maps.append(total)
        return maps

    def transposes(self) -> list[Any]:
        return [block for party in FLIPS for block in self.blocks(party)]

    def most(self, gain: np.ndarray, equal: np.ndarray, positive: list[np.ndarray]) -> float:
        """A bound on gain . (J, Y), from multipliers for the equalities and the `transposes`."""
        matrix, right = self.equalities()
        total = self.round_trip().T @ gain - matrix.T @ equal
        for block, multiplier in zip(self.transposes(), positive, strict=True):
            total += block.T @ pack(multiplier)
        # What is left is tr(R X) for an operator R of the same form, and X has the trace 2 s^2.
        left = (total + self.swap() @ total) / 2 / NORMS.repeat(self.s**6)
        largest = max(np.linalg.eigvalsh(unpack(block @ left))[-1] for block in self.blocks())
        return float(right @ equal + 2 * self.s**2 * largest)
