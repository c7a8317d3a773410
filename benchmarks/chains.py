"""Ground states of open spin chains, made without ketmix."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

X, Y, Z = (sparse.csr_array(m) for m in ([[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]))


def total(n, *factors):
    """The sum along the chain of a product on neighbouring spins."""
    term = factors[0]
    for factor in factors[1:]:
        term = sparse.kron(term, factor)
    eye, last = sparse.eye_array, n - len(factors)
    return sum(
        sparse.kron(sparse.kron(eye(2**i), term), eye(2 ** (last - i))) for i in range(last + 1)
    )


def ground_states(fixed, varied, values, sector=slice(None)):
    kets = np.zeros((len(values), fixed.shape[0]), complex)
    for ket, value in zip(kets, values, strict=True):
        matrix = sparse.csr_array(fixed + value * varied)[sector][:, sector]
        start = np.random.default_rng(0).normal(size=matrix.shape[0])
        ket[sector] = eigsh(matrix, 1, which="SA", v0=start)[1][:, 0]
    return kets


def xxz(n, deltas):
    balanced = np.flatnonzero(np.bitwise_count(np.arange(2**n)) == n // 2)
    return ground_states((total(n, X, X) + total(n, Y, Y)).real, total(n, Z, Z), deltas, balanced)


def twisted(n, strengths):
    """Complex states: an Ising chain in a tilted field, with a Dzyaloshinskii-Moriya term."""
    fixed = -total(n, Z, Z) - 1.2 * total(n, X) - 0.4 * total(n, Y) - 0.3 * total(n, Z)
    return ground_states(fixed, total(n, X, Y) - total(n, Y, X), strengths)


def cluster(n, fields):
    return ground_states(-total(n, Z, X, Z), -total(n, X), fields)
