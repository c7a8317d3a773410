"""Named states and ground states."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ketmix.core import checks
from ketmix.core.ensemble import Ensemble
from ketmix.core.linalg import normalize

MAX_SPINS = 20
"""A cap on time and memory: a ket takes 16 MiB here, and the Hamiltonian 10^7 entries."""


def _superposition(n: int, indices: Any) -> np.ndarray:
    ket = np.zeros(2**n, dtype=complex)
    ket[indices] = 1
    return normalize(ket)


def ghz(n: int) -> np.ndarray:
    """The (2^n,) ket (|0...0> + |1...1>) / sqrt 2.

    >>> km.sources.ghz(2).real.round(3)
    array([0.707, 0.   , 0.   , 0.707])
    """
    return _superposition(checks.integer("n", n, 1, MAX_SPINS), [0, -1])


def w_state(n: int) -> np.ndarray:
    """The (2^n,) ket (|10...0> + |01...0> + ... + |0...01>) / sqrt n.

    >>> np.flatnonzero(km.sources.w_state(3))
    array([1, 2, 4])
    """
    n = checks.integer("n", n, 1, MAX_SPINS)
    return _superposition(n, 2 ** np.arange(n))


def ising(n: int, fields: ArrayLike, periodic: bool = True) -> Ensemble:
    """Ground states of -sum Z_i Z_(i+1) - h sum X_i on `n` spins, one for each h in `fields`.

    Each is even under flipping every spin. That is the unique ground state for h > 0, however
    small the gap, and its limit at h = 0.

    >>> km.sources.ising(3, [0.5, 1.0])
    2 kets of dimension 8
    """
    from scipy import sparse
    from scipy.sparse.linalg import eigsh

    n = checks.integer("n", n, 2, MAX_SPINS)
    strengths = checks.nonnegative_array("fields", fields).ravel()
    if not strengths.size:
        raise ValueError("fields is empty; it must hold at least one field strength")
    checks.memory("the ground states", 40 * len(strengths) * 2**n)
    # Even states are fixed by their half with the first spin up; flipping that spin is then the
    # same as flipping all the others.
    half = np.arange(2 ** (n - 1))
    walls = np.bitwise_count(half ^ (half >> 1)).astype(float)
    closed = periodic and n > 2
    coupling = sparse.diags_array(2 * (walls + closed * (half & 1)) - (n - 1 + closed))
    masks = [*2 ** np.arange(n - 1), half[-1]]
    columns = (half[:, None] ^ masks).ravel()
    flips = sparse.csr_array((np.ones(len(columns)), (half.repeat(n), columns)))
    kets, guess = [], np.ones(len(half))
    for field in strengths:
        if field == 0:
            ket = (half == 0).astype(float)
        else:
            ket = guess = abs(eigsh(coupling - field * flips, 1, which="SA", v0=guess)[1][:, 0])
        kets.append(np.concatenate([ket, ket[::-1]]))
    return Ensemble.unchecked(normalize(np.array(kets, dtype=complex)))
