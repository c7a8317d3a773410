"""Convex and concave functions of the state. Each gives its values and its Hermitian gradients.

They take (batch, d, d) states. A gradient G is such that df = tr(G d rho), and may be off by a
multiple of the identity.
"""

import math
from collections.abc import Callable

import numpy as np

from ketmix.core.linalg import dagger, nearest_isometry, normalize, projectors, trace
from ketmix.core.metrics import purities
from ketmix.measurements.labels import PAULI_OPERATORS

TINY = 1e-14
"""An eigenvalue below this is rounding, and a slope that diverges at zero is taken here."""
STEP = 1e-7
"""Of a finite difference: near the square root of the rounding error."""
_FLIP = np.kron(PAULI_OPERATORS["Y"], PAULI_OPERATORS["Y"]).real
_PAIRS = np.array([[np.kron(PAULI_OPERATORS[a], PAULI_OPERATORS[b]) for b in "XYZ"] for a in "XYZ"])
_MAGIC = np.array([[1, 1j, 0, 0], [0, 0, 1j, 1], [0, 0, 1j, -1], [1, -1j, 0, 0]]) / math.sqrt(2)
CLIMBS = 20
"""Each shrinks the error by about the ratio of the state's two leading eigenvalues."""


def _with(vectors: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (vectors * values[..., None, :]) @ dagger(vectors)


def purity(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return purities(states), 2 * states


def entropy(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """-tr(rho log2 rho)."""
    values, vectors = np.linalg.eigh(states)
    logs = -np.log2(values.clip(TINY))
    return np.vecdot(values.clip(0), logs), _with(vectors, logs)


def fidelity(rows: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(tr sqrt(B^dagger rho B))^2, for the target B B^dagger whose factor B has these `rows`."""
    values, vectors = np.linalg.eigh(rows.conj() @ states @ rows.T)
    root = np.sqrt(values * (values > TINY)).sum(axis=-1)
    return root**2, _with(rows.T @ vectors, root[:, None] / np.sqrt(values.clip(TINY)))


def negativity(
    dims: tuple[int, ...], part: tuple[int, ...], states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minus the sum of the negative eigenvalues after transposing the sites in `part`.

    With none, it is minus the least one. That keeps it convex, and gives it a slope and an error.
    """

    def transposed(matrices: np.ndarray) -> np.ndarray:
        tensor = matrices.reshape(-1, *dims, *dims)
        for site in part:
            tensor = tensor.swapaxes(1 + site, 1 + len(dims) + site)
        return tensor.reshape(matrices.shape)

    values, vectors = np.linalg.eigh(transposed(states))
    signs = -1.0 * ((values < 0) | (np.arange(values.shape[1]) == 0))
    return np.vecdot(values, signs), transposed(_with(vectors, signs))


def concurrence(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wootters' s_1 - s_2 - s_3 - s_4, which may be negative and is still convex.

    The s_k are the singular values of A^T (Y (x) Y) A, for rho = A A^dagger.
    """
    values, vectors = np.linalg.eigh(states)
    roots = np.sqrt(values.clip(TINY))[:, None]
    factor = vectors * roots
    left, singular, right = np.linalg.svd(factor.mT @ _FLIP @ factor)
    signs = np.array([1, -1, -1, -1])
    turn = (left * signs) @ right
    slope = _FLIP @ factor.conj() @ (turn + turn.mT) @ dagger(vectors / roots) / 2
    return singular @ signs, (slope + dagger(slope)) / 2


def chsh_axes(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (batch, 2, 3) Bloch axes a, a' and b, b' that maximise ab + ab' + a'b - a'b'.

    They follow from the two leading singular vectors of T_ij = <sigma_i sigma_j> (Horodecki,
    Horodecki and Horodecki, Physics Letters A 200, 340).
    """
    left, values, right = np.linalg.svd(np.einsum("ijab,sba->sij", _PAIRS, states).real)
    angles = np.arctan2(values[:, 1], values[:, 0])[:, None, None] * np.array([[1], [-1]])
    return left.mT[:, :2], np.cos(angles) * right[:, :1] + np.sin(angles) * right[:, 1:2]


def chsh(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """2 sqrt(t_1^2 + t_2^2), for the two largest singular values of T."""
    first, second = chsh_axes(states)
    operators = np.tensordot(first.mT @ np.array([[1, 1], [1, -1]]) @ second, _PAIRS, 2)
    return trace(operators @ states), operators


def bell_fidelity(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most fidelity with any maximally entangled ket of two equal sites.

    For qubits those are the real vectors in the magic basis (Bennett et al., quant-ph/9604024).
    For qudits they are unitaries U, and U <- polar(rho U) climbs from each leading eigenvector.
    """
    if states.shape[-1] == 4:
        values, vectors = np.linalg.eigh((dagger(_MAGIC) @ states @ _MAGIC).real)
        return values[:, -1], projectors(vectors[..., -1] @ _MAGIC.T)
    size = math.isqrt(states.shape[-1])
    kets = np.linalg.eigh(states)[1].mT[:, -size:]
    for _ in range(CLIMBS):
        moved = (kets @ states.mT).reshape(-1, size, size)
        kets = nearest_isometry(moved).reshape(kets.shape) / size**0.5
    values = np.vecdot(kets, kets @ states.mT).real
    return values.max(axis=1), projectors(kets[np.arange(len(kets)), values.argmax(axis=1)])


def numeric(
    function: Callable[[np.ndarray], np.ndarray], states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Any function of a stack of states, with gradients from d^2 steps that stay among states."""
    d = states.shape[-1]
    # A user's logarithm or root must not meet an eigenvalue that rounding made negative.
    units = np.eye(d)
    states = states + 100 * TINY * (units - d * states)
    values = function(states)

    def slopes(kets: np.ndarray) -> np.ndarray:
        moved = (1 - STEP) * states[:, None] + STEP * projectors(normalize(kets))
        return (function(moved.reshape(-1, d, d)).reshape(len(states), -1) - values[:, None]) / STEP

    diagonal = slopes(units + 0j)
    upper = diagonal[:, None] * units / 2 + 0j
    for i in range(d - 1):
        base = (diagonal[:, i, None] + diagonal[:, i + 1 :]) / 2
        for phase in 1, 1j:
            upper[:, i, i + 1 :] += (slopes(units[i] + phase * units[i + 1 :]) - base) / phase
    return values, upper + dagger(upper)
