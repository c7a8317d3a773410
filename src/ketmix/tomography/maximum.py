"""The maximum-likelihood state."""

import warnings

import numpy as np

from ketmix.core.arrays import Array, as_complex, as_real, to_numpy
from ketmix.core.linalg import dagger, eigh_descending, onto_simplex
from ketmix.numerics.lbfgs import Lbfgs
from ketmix.tomography.likelihood import Likelihood

INVERTED_ABOVE = 16
"""Up to this dimension linear inversion saves less than it costs."""
MAX_STEPS = 5000
"""Fits of complete data take tens to hundreds."""


class ConvergenceWarning(UserWarning):
    """A fit or the sampler ran out of its budget before it converged."""


def starts(likelihood: Likelihood) -> np.ndarray:
    """Factors of the states nearest to linear inversion's, or else of the maximally mixed one.

    Every eigenvalue keeps a hundredth of the noise's edge, since a zero could never grow.
    """
    d, dual = likelihood.born.dim, likelihood.data.dual
    if dual is None or d <= INVERTED_ABOVE:
        return np.tile(np.eye(d, dtype=complex) / d**0.5, (likelihood.batch, 1, 1))
    rates = (likelihood.replicas - likelihood.background) / likelihood.exposure
    values, vectors = eigh_descending(dual.adjoint(rates))
    values = onto_simplex(values, 1) + abs(values[:, -1:]) / 100 + 1e-9
    return vectors * np.sqrt(values / values.sum(axis=1, keepdims=True))[:, None]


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
    factors = starts(likelihood) if factors is None else factors
    tolerance *= max(d / 16, 1) ** 2  # The noise itself gains d^2 / 2.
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
