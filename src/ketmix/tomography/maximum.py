"""The maximum-likelihood state."""

import warnings

import numpy as np

from ketmix.core import checks
from ketmix.core.arrays import Array, as_complex, as_real, find_device, serial_blas, to_numpy
from ketmix.core.linalg import dagger, trace
from ketmix.measurements.counts import Counts
from ketmix.numerics.lbfgs import Lbfgs
from ketmix.tomography.grid import Grid
from ketmix.tomography.likelihood import Likelihood

MAX_STEPS = 5000
"""Fits of complete data take tens to hundreds."""


class ConvergenceWarning(UserWarning):
    """A fit or the sampler ran out of its budget before it converged."""


def maximum_likelihood(counts: Counts, *, device: str = "cpu") -> np.ndarray:
    """The (d, d) density matrix that maximises sum_x n_x log tr(E_x rho).

    Where the measurements are incomplete many states tie, and this is one of them. A fit that does
    not converge gives a `ConvergenceWarning`.

    >>> counts = km.Counts.from_pauli({"X": [50, 50], "Y": [70, 30], "Z": [90, 10]})
    >>> km.maximum_likelihood(counts)[0].round(3) + 0
    array([0.9+0.j , 0. -0.2j])
    """
    checks.instance("counts", counts, Counts, "a Counts")
    with serial_blas(counts.dim <= 32), find_device(device).running() as place:
        state = maximize(Likelihood(Grid.of(counts), place))[0]
    return state / trace(state)


def maximize(
    likelihood: Likelihood, tolerance: float = 1e-4, factors: np.ndarray | None = None
) -> np.ndarray:
    """Each rate * rho = A A^dagger at its maximum, once ten steps gain under `tolerance`.

    `factors` are the (batch, d, d) starts for A. A column of zeros stays so, which limits the rank.
    """
    d, total = likelihood.born.dim, likelihood.total
    if factors is None:
        factors = np.tile(np.eye(d, dtype=complex) / d**0.5, (likelihood.batch, 1, 1))
    batch = len(factors)

    def objective(point: Array) -> tuple[Array, Array]:
        factor = as_complex(point).reshape((batch, d, d))
        value, gradient = likelihood(factor @ dagger(factor))
        return value / total, as_real((gradient @ factor).reshape((batch, -1))) * (2 / total)

    run = Lbfgs(objective, as_real(likelihood.device.put(factors.reshape(batch, -1))))
    run.settle(10, MAX_STEPS, tolerance / max(total, 1e4))
    if run.steps >= MAX_STEPS:
        message = f"the likelihood was still rising after {MAX_STEPS} steps, so this is no maximum"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    factor = as_complex(to_numpy(run.point)).reshape(batch, d, d)
    return factor @ dagger(factor)
