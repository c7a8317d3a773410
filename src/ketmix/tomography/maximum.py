"""The maximum-likelihood state."""

import warnings

import numpy as np

from ketmix.core.arrays import Array, as_complex, as_real, to_numpy
from ketmix.core.linalg import dagger
from ketmix.numerics.lbfgs import Lbfgs
from ketmix.tomography.likelihood import Likelihood

MAX_STEPS = 5000
"""Fits of complete data take tens to hundreds."""


class ConvergenceWarning(UserWarning):
    """A fit or the sampler ran out of its budget before it converged."""


def maximize(
    likelihood: Likelihood,
    tolerance: float = 1e-4,
    factors: np.ndarray | None = None,
    steps: int | None = None,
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
    run.settle(10, steps or MAX_STEPS, tolerance / max(total, 1e4))
    if run.steps >= MAX_STEPS:
        message = f"the likelihood was still rising after {MAX_STEPS} steps, so this is no maximum"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    factor = as_complex(to_numpy(run.point)).reshape(batch, d, d)
    return factor @ dagger(factor)
