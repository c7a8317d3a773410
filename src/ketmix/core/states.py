"""Turn what users call a state into checked, exactly normalised arrays."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ketmix.core import checks
from ketmix.core.linalg import dagger, factorize, projectors, trace

ROUNDING = 0.02
"""How far a norm, trace or eigenvalue may be off and still count as rounding."""


class Quantum(Protocol):
    """A Qiskit or QuTiP state or operator."""

    @property
    def dims(self) -> Any: ...


StateLike: TypeAlias = ArrayLike | Quantum
"""A (d,) ket or a (d, d) density matrix."""
MatrixLike: TypeAlias = ArrayLike | Quantum
"""An operator, or a stack of them."""


def plain(value: Any) -> Any:
    """The array inside a QuTiP or Qiskit object; anything else as it is."""
    if hasattr(value, "full"):
        matrix = value.full()
        if value.isbra:
            return matrix[0].conj()
        return matrix[:, 0] if value.isket else matrix
    if hasattr(value, "to_matrix"):
        return value.to_matrix()
    return value.data if hasattr(value, "dims") else value


def as_states(name: str, states: Any) -> np.ndarray:
    """Many states, as (N, d) kets or (N, d, d) density matrices."""
    if plain(states) is not states:
        states = [states]
    if isinstance(states, list | tuple) or getattr(states, "dtype", None) == np.dtype(object):
        states = _same_shape(name, [plain(state) for state in states])
    array = checks.finite_array(name, states)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim == 1:
        array = array[None]
    square = array.ndim == 3 and array.shape[1] == array.shape[2]
    if not (array.ndim == 2 or square) or array.size == 0:
        raise ValueError(
            f"{name} has shape {array.shape}; it must be (N, d) kets or (N, d, d) density "
            "matrices, and not empty"
        )
    return _density_matrices(name, array) if square else _kets(name, array)


def as_state(name: str, state: Any, dim: int | None = None) -> np.ndarray:
    """One state, as a (d,) ket or a (d, d) density matrix."""
    array = checks.finite_array(name, plain(state))
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim not in (1, 2) or array.shape[0] != array.shape[-1]:
        raise ValueError(f"{name} has shape {array.shape}; it must be a ket or a density matrix")
    if dim is not None and len(array) != dim:
        raise ValueError(f"{name} has dimension {len(array)}; it must have dimension {dim}")
    return as_states(name, array[None])[0]


def as_density(name: str, state: Any, dim: int | None = None) -> np.ndarray:
    array = as_state(name, state, dim)
    return projectors(array) if array.ndim == 1 else array


def as_factors(name: str, state: Any, dim: int | None = None) -> np.ndarray:
    """One state, as (rank, d) rows whose `gram` it is."""
    array = as_state(name, state, dim)
    return array[None] if array.ndim == 1 else factorize(array)


def _same_shape(name: str, states: list[Any]) -> list[Any]:
    sizes = [len(state) if hasattr(state, "__len__") else 1 for state in states]
    for index, size in enumerate(sizes):
        if size != sizes[0]:
            raise ValueError(
                f"{name} has ragged rows: row 0 has {sizes[0]} entries and row {index} has {size}"
            )
    if {getattr(state, "ndim", None) for state in states} == {1, 2}:
        return [projectors(state) if state.ndim == 1 else state for state in states]
    return states


def _kets(name: str, kets: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        norms = np.sqrt(np.vecdot(kets, kets).real)
    if (bad := np.flatnonzero(~(abs(norms - 1) <= ROUNDING))).size:
        index = bad[0]
        if not kets[index].any():
            raise ValueError(f"{name}[{index}] is the zero vector, which is not a state")
        hint = "normalise each row"
        with np.errstate(over="ignore", invalid="ignore"):
            columns = np.linalg.norm(kets, axis=0)
        if len(kets) > 1 and np.allclose(columns, 1, atol=ROUNDING):
            hint = "the columns are normalised, so transpose the array: states are rows"
        elif kets.shape[0] == kets.shape[1] and abs(np.trace(kets) - 1) <= ROUNDING:
            hint = "if this is one density matrix, give it the shape (1, d, d)"
        raise ValueError(
            f"{name}[{index}] is not normalised: its norm is {norms[index]:.4g}; {hint}"
        )
    kets /= norms[:, None]
    return kets


def positive_matrices(name: str, matrices: np.ndarray) -> np.ndarray:
    """A (N, d, d) stack made exactly Hermitian and positive, if it is so up to rounding."""
    adjoint = dagger(matrices)
    if (bad := np.flatnonzero(abs(matrices - adjoint).max(axis=(1, 2)) > ROUNDING / 2)).size:
        raise ValueError(f"{name}[{bad[0]}] is not Hermitian")
    matrices = (matrices + adjoint) / 2
    try:
        np.linalg.cholesky(matrices + 1e-13 * np.eye(matrices.shape[-1]))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        if values.min() < -ROUNDING / 2:
            raise ValueError(
                f"{name}[{values[:, 0].argmin()}] has the negative eigenvalue "
                f"{values.min():.3g}; it must be positive semidefinite"
            ) from None
        return (vectors * values.clip(0)[:, None]) @ dagger(vectors)
    return matrices


def _density_matrices(name: str, matrices: np.ndarray) -> np.ndarray:
    traces = trace(matrices)
    if (bad := np.flatnonzero(abs(traces - 1) > ROUNDING)).size:
        raise ValueError(f"{name}[{bad[0]}] is not normalised: its trace is {traces[bad[0]]:.4g}")
    matrices = positive_matrices(name, matrices)
    matrices /= trace(matrices)[:, None, None]
    return matrices
