"""Stabiliser states, as the signed Pauli strings that generate their group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ketmix.core.states import compacted, is_circuit, plain_state
from ketmix.measurements import named, paulis

_X, _Z = np.array([0, 1, 1, 0], np.uint8), np.array([0, 0, 1, 1], np.uint8)
_LETTERS = np.array([[0, 3], [1, 2]], np.uint8)
"""By the bits x and z."""


def _reduced(matrix: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The reduced row echelon form over GF(2), and its pivots' columns."""
    matrix, pivots = matrix.copy(), list[int]()
    for column in range(matrix.shape[1]):
        row = len(pivots)
        if (found := np.flatnonzero(matrix[row:, column])).size:
            first = row + int(found[0])
            matrix[[row, first]] = matrix[[first, row]]
            others = np.flatnonzero(matrix[:, column])
            matrix[others[others != row]] ^= matrix[row]
            pivots.append(column)
    return matrix, pivots


def _times(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A product of whole numbers, by BLAS."""
    return (first.astype(np.float32) @ second.astype(np.float32)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Stabilisers:
    """letters, signs: the n generators, as (n, n) indices into IXYZ, and +1 or -1."""

    letters: np.ndarray
    signs: np.ndarray

    def __post_init__(self) -> None:
        x, z = _X[self.letters], _Z[self.letters]
        n, commutators = x.shape[1], _times(x, z.T)
        if (
            len(x) != n
            or ((commutators + commutators.T) % 2).any()
            or max(self._solved[1]) >= 2 * n
        ):
            raise ValueError(
                f"the target's stabilisers fix no one state: {n} of them must commute and be "
                "independent"
            )

    @cached_property
    def _solved(self) -> tuple[np.ndarray, list[int]]:
        identity = np.eye(len(self.letters), dtype=np.uint8)
        return _reduced(np.hstack([_X[self.letters], _Z[self.letters], identity]))

    def elements(self, powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The letters and signs of the products of the generators with (count, n) powers 0 or 1.

        A string is i^(x.z) X^x Z^z, and moving each Z past a later X gives a sign.
        """
        x, z = _X[self.letters], _Z[self.letters]
        phases = (x & z).sum(axis=1).astype(int) + 1 - self.signs.astype(int)
        swaps = np.vecdot(_times(powers, np.triu(_times(z, x.T), 1) % 2), powers)
        x, z = _times(powers, x) % 2, _times(powers, z) % 2
        return _LETTERS[x, z], 1 - (powers @ phases + 2 * swaps - np.vecdot(x, z)) % 4

    def powers(self, letters: np.ndarray) -> np.ndarray | None:
        """The inverse of `elements`; None unless every string is in the group."""
        reduced, pivots = self._solved
        bits = np.hstack([_X[letters], _Z[letters]])
        powers = _times(bits[:, pivots], reduced[:, bits.shape[1] :]) % 2
        return powers if np.array_equal(self.elements(powers)[0], letters) else None

    def measured_by(self, settings: np.ndarray) -> np.ndarray:
        """For (count, n) letters, the powers that generate what each measures, as bit masks.

        Site by site, one generator that disagrees with the setting is multiplied into the others
        that do, and dropped. Zeros stand for those, and come last.
        """
        n, rows = len(self.letters), np.arange(len(settings))
        masks = np.tile(1 << np.arange(n, dtype=np.uint32), (len(settings), 1))
        x, z = (bits[self.letters].T @ masks[0] for bits in (_X, _Z))
        for site, letters in enumerate(settings.T):
            clash = (_Z[letters] * x[site]) ^ (_X[letters] * z[site])
            wrong = np.bitwise_count(masks & clash[:, None]) % 2
            masks ^= wrong * masks[rows, wrong.argmax(axis=1), None]
        return np.sort(masks)[:, ::-1]

    @classmethod
    def ghz(cls, n: int) -> Self:
        letters = 3 * (np.eye(n, dtype=np.uint8) + np.eye(n, k=1, dtype=np.uint8))
        letters[-1] = 1
        return cls(letters, np.ones(n))

    @classmethod
    def of(cls, target: Any, n: int) -> Self | None:
        """From "ghz", a list of stabilisers, a Clifford circuit or Qiskit's `StabilizerState`."""
        if isinstance(target, str) and target.lower() in named.TARGET_NAMES:
            return cls.ghz(n) if target.lower() == "ghz" else None
        if isinstance(target, str) and (target.isdecimal() or set(target) - named.PAULI_TEXT):
            return None
        if is_circuit(target) or type(target).__name__ in ("StabilizerState", "Clifford"):
            target = from_qiskit(target)
        listed = named.stabilisers(target, n)
        return listed and cls(*listed)

    @classmethod
    def of_ket(cls, ket: np.ndarray) -> Self | None:
        """None if it is no stabiliser state.

        Its support is y + span(x_j). Each shift x_j changes the amplitudes by c (-1)^(z.y), and
        each z that is orthogonal to the span gives a string of Z.
        """
        n, support = len(ket).bit_length() - 1, np.flatnonzero(abs(ket) > abs(ket).max() / 2)
        size, places = len(support).bit_length() - 1, 1 << np.arange(n)[::-1]
        # In ascending order, the powers of two of an affine space index a basis.
        shifts = support[1 << np.arange(size)] ^ support[0]
        basis, pivots = _reduced(((shifts[:, None] & places) > 0).astype(np.uint8))
        x, z = np.zeros((2, n, n), np.uint8)
        x[:size], steps = basis, support[0] ^ basis @ places
        ratios = (
            ket[steps[:, None] ^ steps ^ support[0]]
            * ket[support[0]]
            * np.outer(ket[steps], ket[steps]).conj()
        )
        z[:size, pivots] = ratios.real < 0
        free = [site for site in range(n) if site not in pivots]
        z[size:, free], z[size:, pivots] = np.eye(len(free)), basis[:, free].T
        indices = np.arange(len(ket))
        means = [
            1j ** int((a & b).sum())
            * np.vdot(
                ket[indices ^ (a @ places)],
                ket * (1 - 2.0 * (np.bitwise_count(indices & (b @ places)) % 2)),
            )
            for a, b in zip(x, z, strict=True)
        ]
        signs = np.real(means)
        return (
            cls(_LETTERS[x, z], np.sign(signs)) if np.allclose(abs(signs), 1, atol=1e-9) else None
        )


def from_qiskit(target: Any) -> Any:
    """Its stabilisers' labels; or, for a circuit that is no Clifford, its ket."""
    from qiskit.exceptions import QiskitError
    from qiskit.quantum_info import Clifford

    circuit, starts = compacted(target) if getattr(target, "layout", None) else (target, None)
    try:
        found = Clifford(getattr(circuit, "clifford", circuit)).to_labels(mode="S")
    except QiskitError:
        return plain_state(target)
    if starts is None:
        return found
    # An ancilla in |0> has only I or Z, which may be dropped. That leaves some strings dependent.
    letters = paulis.codes([label[-len(starts) :] for label in found])
    kept = _reduced(np.hstack([_X[letters], _Z[letters]]).T)[1]
    return [found[index][0] + found[index][-len(starts) :] for index in kept]
