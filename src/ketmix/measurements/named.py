"""Targets and observables, in any of the ways that users give them."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.linalg import dagger, factorize, normalize, trace
from ketmix.core.states import MatrixLike, StateLike, as_state, plain
from ketmix.measurements import paulis
from ketmix.measurements.labels import Outcomes, polarisations

BELL = {"phi+": [1, 0, 0, 1], "phi-": [1, 0, 0, -1], "psi+": [0, 1, 1, 0], "psi-": [0, 1, -1, 0]}
TARGET_NAMES = ("ghz", "w", *BELL)
PAULI_TEXT = set("IXYZeE0123456789+-*/(),. \N{MINUS SIGN}")
LINEAR = set("HVDA")
"""The polarisations that need no convention."""
type TargetLike = StateLike | str | Sequence[str] | Mapping[str, float]
"""A state; one of `TARGET_NAMES`; stabilisers, such as "XX, -YY"; or its own Pauli sum."""
type ObservableLike = MatrixLike | str | Mapping[str, float]
"""A Hermitian matrix or circuit, or a Pauli sum such as "XX - 0.5 ZI"."""


def as_observable(value: Any, dim: int) -> np.ndarray:
    if paulis.is_sum(value):
        return paulis.matrix("observable", value, dim)
    matrix = checks.finite_array("observable", plain(value))
    if matrix.shape != (dim, dim) or not np.allclose(matrix, dagger(matrix)):
        raise ValueError(
            f"observable has shape {matrix.shape}; it must be Hermitian and {dim} x {dim}"
        )
    return matrix


def stabilisers(value: Any, n: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The (count, n) strings and the signs of a list of stabilisers; None for anything else."""
    items = value.split(",") if isinstance(value, str) else value
    if not (isinstance(items, list | tuple) and items and all(map(paulis.is_sum, items))):
        return None
    found = [paulis.terms("target", item, n) for item in items]
    if any(list(abs(signs)) != [1] for _, signs in found):
        return None
    return np.vstack([strings for strings, _ in found]), np.hstack([signs for _, signs in found])


def as_target(value: Any, dims: tuple[int, ...]) -> np.ndarray:
    """A (d,) ket or a (d, d) density matrix."""
    d = math.prod(dims)
    if isinstance(value, str) and value.lower() in TARGET_NAMES:
        return _named(value.lower(), dims)
    if isinstance(value, str) and value.isdecimal():
        return np.eye(d)[Outcomes(dims).index(value)] + 0j
    if isinstance(value, str) and value and set(value) <= LINEAR:
        return as_state("target", reduce(np.kron, polarisations([value], None)[0]), d)
    if isinstance(value, str) and set(value) - PAULI_TEXT:
        raise ValueError(
            f"target was {value!r}; it must be a state, one of {', '.join(TARGET_NAMES)}, "
            "a product such as 01 or HD, stabilisers such as 'XX,-YY', or a state's Pauli sum"
        )
    texts = isinstance(value, list | tuple) and value and all(isinstance(x, str) for x in value)
    if not (texts or paulis.is_sum(value)):
        return as_state("target", value, d)
    if listed := stabilisers(value, checks.qubits("the measured system", d)):
        return _stabilised(*listed)
    state = paulis.matrix("target", value, d)
    if np.linalg.eigvalsh(state)[0] < -1e-3 * trace(state) or not trace(state) > 0:
        raise ValueError(
            "the target's Pauli sum is no state, since it has a negative eigenvalue. Write out the "
            "state, as in 'II + XX - YY + ZZ', or list its stabilisers, as in 'XX,-YY'"
        )
    return as_state("target", state / trace(state))


def target_factors(value: Any, dims: tuple[int, ...]) -> np.ndarray:
    """The (rank, d) rows whose `gram` is the target."""
    state = as_target(value, dims)
    return state[None] if state.ndim == 1 else factorize(state)


def _stabilised(strings: np.ndarray, signs: np.ndarray) -> np.ndarray:
    unit = state = np.eye(2 ** strings.shape[1])
    for operator, sign in zip(paulis.matrices(strings), signs, strict=True):
        state = state @ (unit + sign * operator) / 2
    if not (np.isclose(trace(state), 1) and np.allclose(state, dagger(state))):
        raise ValueError(
            f"the target's stabilisers fix no one state: {strings.shape[1]} of them must commute "
            "and be independent"
        )
    return normalize(state[:, np.diagonal(state).real.argmax()])


def _named(name: str, dims: tuple[int, ...]) -> np.ndarray:
    """For qudits, GHZ and phi+ are sum_j |j...j>, and W has one site in level 1."""
    ket = np.zeros(dims, complex)
    if name == "w":
        ket[tuple(np.eye(len(dims), dtype=int))] = 1
    elif name == "ghz" or (name == "phi+" and len(dims) == 2):
        ket[(np.arange(min(dims)),) * len(dims)] = 1
    elif dims == (2, 2):
        ket += np.reshape(BELL[name], dims)
    else:
        raise ValueError(
            f"the target {name} is a state of two qubits, of dimension 4; the subsystems are {dims}"
        )
    return normalize(ket.ravel())
