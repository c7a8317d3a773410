"""Figures of merit. The plural functions take unchecked stacks of density matrices."""

from typing import Any

import numpy as np

from ketmix.core.arrays import Array, namespace
from ketmix.core.linalg import dagger, factorize, psd_power, support, trace
from ketmix.core.states import as_factors


def fidelity(a: Any, b: Any) -> float:
    """The squared fidelity (tr sqrt(sqrt(a) b sqrt(a)))^2 of two kets or density matrices."""
    first = as_factors("a", a)
    second = as_factors("b", b, first.shape[1])
    return min(float(np.linalg.svdvals(first.conj() @ second.T).sum() ** 2), 1.0)


def fidelities(states: Array, other: Array) -> Array:
    """The squared fidelity between density matrices; the batch axes broadcast."""
    xp = namespace(states)
    root = psd_power(other, 0.5)
    values = xp.linalg.eigvalsh(root @ states @ root)
    return xp.sum(xp.sqrt(xp.abs(values) * support(values)), axis=-1) ** 2


def fidelity_gradients(states: np.ndarray, other: np.ndarray) -> np.ndarray:
    root = psd_power(other, 0.5)
    inner = root @ states @ root
    inverse = psd_power(inner, -0.5)
    return trace(inverse @ inner)[..., None, None] * (root @ inverse @ root)


def purities(states: np.ndarray) -> np.ndarray:
    flat = states.reshape(*states.shape[:-2], -1)
    return np.vecdot(flat, flat).real


def entropies(states: np.ndarray) -> np.ndarray:
    """The von Neumann entropy in bits."""
    values = np.linalg.eigvalsh(states).clip(1e-300)
    return -(values * np.log2(values)).sum(axis=-1)


def concurrences(states: np.ndarray) -> np.ndarray:
    """Wootters' concurrence of two qubits, before negative values are raised to zero."""
    flip = np.fliplr(np.diag([-1.0, 1, 1, -1]))
    rows = factorize(states)
    values = np.linalg.svdvals(rows @ flip @ rows.mT)
    return 2 * values[..., 0] - values.sum(axis=-1)


def _transposed(states: np.ndarray, dims: tuple[int, ...], part: tuple[int, ...]) -> np.ndarray:
    tensor = states.reshape(-1, *dims, *dims)
    for site in part:
        tensor = tensor.swapaxes(1 + site, 1 + len(dims) + site)
    return tensor.reshape(states.shape)


def negativities(states: np.ndarray, dims: tuple[int, ...], part: tuple[int, ...]) -> np.ndarray:
    """Minus the sum of the negative eigenvalues after transposing the subsystems in `part`."""
    return -np.linalg.eigvalsh(_transposed(states, dims, part)).clip(max=0).sum(axis=-1)


def negativity_gradients(
    states: np.ndarray, dims: tuple[int, ...], part: tuple[int, ...]
) -> np.ndarray:
    values, vectors = np.linalg.eigh(_transposed(states, dims, part))
    return -_transposed((vectors * (values < 0)[..., None, :]) @ dagger(vectors), dims, part)


def entropy_gradients(states: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(states)
    return -(vectors * np.log2(values.clip(1e-16))[..., None, :]) @ dagger(vectors)
