"""The bases that finite groups of unitaries measure in. A basis is the columns of a unitary."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ketmix.core import checks
from ketmix.core.linalg import dagger
from ketmix.core.measurement import as_bases
from ketmix.core.states import MatrixLike

MAX_ENTRIES = 2**25
"""The most matrix entries in a list of bases: 512 MiB."""


def _prime_power(d: int, what: str) -> tuple[int, int]:
    d = checks.integer("d", d, 2)
    p = next(p for p in range(2, d + 1) if d % p == 0)
    n = round(math.log(d, p))
    if p**n != d:
        raise ValueError(f"{what} needs a dimension that is a prime power, and {d} is not")
    return p, n


def _check_size(what: str, count: int, d: int) -> None:
    if count * d * d > MAX_ENTRIES:
        raise checks.TooLargeError(
            f"{what} in dimension {d} has {count} bases; the limit there is {MAX_ENTRIES // d**2}"
        )


def _vectors(p: int, n: int) -> np.ndarray:
    """All p^n vectors over the field of p elements, in index order."""
    return np.array(list(itertools.product(range(p), repeat=n)), dtype=int).reshape(p**n, n)


def _quadratic_bases(p: int, forms: np.ndarray) -> np.ndarray:
    """For each symmetric (n, n) form, the Fourier basis with that quadratic phase."""
    x = _vectors(p, forms.shape[-1])
    quadratic = ((x @ forms) * x).sum(axis=-1) / (2 if p == 2 else 1)
    return np.exp(2j * np.pi / p * (quadratic[:, :, None] + x @ x.T)) / math.sqrt(len(x))


def mutually_unbiased_bases(d: int) -> np.ndarray:
    """The d + 1 mutually unbiased bases of a prime power dimension, (d + 1, d, d)."""
    p, n = _prime_power(d, "a full set of mutually unbiased bases")
    _check_size("that set", d + 1, d)
    # Two such bases are unbiased when their forms differ by an invertible one. The Hankel matrices
    # of a linear recurrence are closed under differences, and invertible if it is irreducible.
    x = _vectors(p, n)
    for recurrence in x:
        sequences = x
        for _ in range(n - 1):
            sequences = np.column_stack([sequences, sequences[:, -n:] @ recurrence % p])
        forms = sequences[:, np.add.outer(range(n), range(n))]
        if (x[1:] @ forms[1:] % p).any(axis=-1).all():
            break
    return np.concatenate([np.eye(d)[None], _quadratic_bases(p, forms)])


def _subspaces(p: int, n: int, r: int) -> Iterator[np.ndarray]:
    """For each r-dimensional subspace, n rows: its echelon basis, then a complement."""
    for pivots in itertools.combinations(range(n), r):
        others = [column for column in range(n) if column not in pivots]
        free = [
            (row, column) for row, pivot in enumerate(pivots) for column in others if column > pivot
        ]
        for values in _vectors(p, len(free)):
            rows = np.eye(n, dtype=int)[[*pivots, *others]]
            for position, value in zip(free, values, strict=True):
                rows[position] = value
            yield rows


def stabilizer_bases(d: int) -> np.ndarray:
    """Every basis of stabilizer states, (count, d, d). Cliffords give each equally often."""
    p, n = _prime_power(d, "the Clifford group")
    _check_size("the Clifford group", math.prod(p**j + 1 for j in range(1, n + 1)), d)
    bases = []
    for r in range(n + 1):
        upper = np.triu_indices(r)
        entries = _vectors(p, len(upper[0]))
        forms = np.zeros((len(entries), r, r), dtype=int)
        forms[:, upper[0], upper[1]] = forms[:, upper[1], upper[0]] = entries
        on_cosets = np.kron(_quadratic_bases(p, forms), np.eye(p ** (n - r)))
        for rows in _subspaces(p, n, r):
            images = np.ravel_multi_index((_vectors(p, n) @ rows % p).T, (p,) * n)
            bases.append(on_cosets[:, images.argsort()])
    return np.concatenate(bases)


def local_pauli_bases(d: int) -> np.ndarray:
    """The 3^n bases that measure X, Y or Z on each qubit."""
    n = checks.qubits("the prior", d)
    _check_size("the set of Pauli settings", 3**n, d)
    return functools.reduce(np.kron, [mutually_unbiased_bases(2)] * n)


DESIGNS = {
    # Pauli operators only permute and rephase the standard basis.
    "pauli-group": lambda d: np.eye(d, dtype=complex)[None],
    # The Pauli group extended by SL(2, d) is a unitary 2-design, and its bases are the unbiased
    # ones.
    "2-design": mutually_unbiased_bases,
    "mub": mutually_unbiased_bases,
    "clifford": stabilizer_bases,
    "local-pauli": local_pauli_bases,
}


def design(name: str, d: int) -> np.ndarray:
    """The (count, d, d) equally likely bases of a named measurement.

    `name` is "pauli-group", "2-design", "mub", "clifford" or "local-pauli". The columns of each
    unitary are the outcomes.

    >>> km.design("mub", 3).shape
    (4, 3, 3)
    """
    return DESIGNS[checks.choice("name", name, DESIGNS)](checks.integer("d", d, 2))


def frame_potential(bases: MatrixLike, t: int) -> float:
    """The mean of |<u|v>|^(2t) over the bases' vectors, relative to its Haar value.

    It is at least one, and one exactly when the vectors form a t-design.

    `bases` is (count, d, d), and the Haar value is 1 / binomial(d + t - 1, t).

    >>> [round(km.frame_potential(km.design("mub", 2), t), 3) for t in (2, 3, 4)]
    [1.0, 1.0, 1.042]
    """
    unitaries, t = as_bases("bases", bases), checks.integer("t", t, 1)
    d = unitaries.shape[-1]
    vectors = np.hstack(list(unitaries))
    means = [(abs(dagger(basis) @ vectors) ** (2 * t)).mean() for basis in unitaries]
    return float(np.mean(means)) * math.comb(d + t - 1, t)
