"""Figures of merit. The plural functions take unchecked stacks of density matrices."""

import numpy as np

from ketmix.core.arrays import Array, namespace
from ketmix.core.linalg import RANK_TOLERANCE, psd_power, support
from ketmix.core.states import StateLike, as_factors

TINY = 1e-300
"""Near the least normal double: it makes 0 log 0 zero."""


def fidelity(a: StateLike, b: StateLike) -> float:
    """The squared fidelity (tr sqrt(sqrt(a) b sqrt(a)))^2 of two kets or density matrices.

    Each is (d,) or (d, d). For two kets it is |<a|b>|^2.

    >>> round(km.fidelity([1, 0], [0.6, 0.8j]), 6)
    0.36
    """
    first = as_factors("a", a)
    second = as_factors("b", b, first.shape[1])
    return min(float(np.linalg.svdvals(first.conj() @ second.T).sum() ** 2), 1.0)


def fidelities(states: Array, other: Array, which: Array = ...) -> Array:
    """The squared fidelity between `states` and `other[which]`; the batch axes broadcast.

    For qubits it is tr(a b) + 2 sqrt(det a det b), with rounding errors of zero put at zero.
    """
    xp = namespace(states)
    if states.shape[-1] == 2:
        overlap = xp.real(xp.sum(states * other[which].mT, axis=(-2, -1)))
        return xp.abs(overlap) + 2 * _root_determinant(states) * _root_determinant(other)[which]
    root = psd_power(other, 0.5)[which]
    values = xp.linalg.eigvalsh(root @ states @ root)
    return xp.sum(xp.sqrt(xp.abs(values) * support(values)), axis=-1) ** 2


def _root_determinant(qubits: Array) -> Array:
    xp = namespace(qubits)
    values = xp.real(qubits[..., 0, 0] * qubits[..., 1, 1] - qubits[..., 0, 1] * qubits[..., 1, 0])
    return xp.sqrt(xp.abs(values) * (values > RANK_TOLERANCE))


def purities(states: np.ndarray) -> np.ndarray:
    """tr(rho^2) of (..., d, d) states."""
    flat = states.reshape(*states.shape[:-2], -1)
    return np.vecdot(flat, flat).real


def entropies(states: np.ndarray) -> np.ndarray:
    """The von Neumann entropy -tr(rho log2 rho) of (..., d, d) states, in bits."""
    values = np.linalg.eigvalsh(states).clip(TINY)
    return -(values * np.log2(values)).sum(axis=-1)
