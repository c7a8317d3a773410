"""Measurements."""

from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.linalg import dagger, nearest_isometry, projectors, psd_power
from ketmix.core.states import ROUNDING, plain, positive_matrices


def _operators(name: str, values: Any) -> np.ndarray:
    if isinstance(values, list | tuple):
        values = [plain(value) for value in values]
    array = checks.finite_array(name, plain(values))
    if array.ndim not in (2, 3) or array.shape[-1] != array.shape[-2] or array.shape[-1] < 2:
        raise ValueError(f"{name} has shape {array.shape}; it must hold d x d matrices, d >= 2")
    return array


def as_bases(name: str, bases: Any) -> np.ndarray:
    """One or more unitaries, as an exactly unitary (count, d, d) stack. Columns are outcomes."""
    array = _operators(name, bases)
    array = array.reshape(-1, *array.shape[-2:])
    errors = abs(dagger(array) @ array - np.eye(array.shape[-1])).max(axis=(1, 2))
    if errors.max() > ROUNDING:
        raise ValueError(f"{name}[{errors.argmax()}] is not unitary: its columns must be a basis")
    return nearest_isometry(array)


def as_povm(name: str, elements: Any) -> np.ndarray:
    """(outcomes, d, d) positive elements that sum exactly to the identity.

    A single unitary stands for the measurement in the basis of its columns.
    """
    array = _operators(name, getattr(elements, "elements", elements))
    if array.ndim == 2:
        return projectors(as_bases(name, array)[0].T)
    array = positive_matrices(name, array)
    total = array.sum(axis=0)
    if (error := abs(total - np.eye(len(total))).max()) > ROUNDING:
        raise ValueError(
            f"{name} is not a POVM: its elements' sum is {error:.3g} from the identity"
        )
    correction = psd_power(total, -0.5)
    return correction @ array @ correction
