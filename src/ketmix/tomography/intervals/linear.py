"""Best linear unbiased estimates, by generalised least squares about a reference state.

Cell x has the effect E_x and the exposure e_x, and expects mu_x = e_x tr(E_x sigma) + b_x counts
under the reference sigma. With weights w_x = 1 / (mu_x + 1/2), the information is the map

    I(X) = sum_x w_x e_x^2 tr(E_x X) E_x.

The state's estimate is sigma + I^-1(sum_x w_x e_x (n_x - mu_x) E_x), and so that of tr(G rho) is
tr(G sigma) + sum_x a_x (n_x - mu_x), where a_x = w_x e_x tr(E_x I^-1(G)) is the cell's influence.
Whatever the reference, the mean is the truth; a good one makes the variance least.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ketmix.core.arrays import Device
from ketmix.core.linalg import dagger, ginibre, pack, trace, unpack
from ketmix.tomography.likelihood import Born, Likelihood

HALF_COUNT = 0.5
"""Jeffreys' prior for a Poisson mean: a cell with no counts is not known to have no chance."""
RIDGE = 0.01
"""Added to I, so that it has an inverse: an error ten times a state's size is no information."""
MAX_ITERATIONS = 1000
PROBES = 4
"""Random directions that test for unmeasured ones. They all miss one with a chance of 1e-4."""


class LinearModel:
    """The counts of `likelihood` as a linear function of the state, about `reference`."""

    def __init__(self, likelihood: Likelihood, reference: np.ndarray) -> None:
        self.likelihood, self.born, self.reference = likelihood, likelihood.born, reference
        self.exposure = likelihood.exposure * trace(likelihood.at_best_rate(reference))
        self.signal = self.exposure * self.born(reference[None])[0].clip(0)
        self.expected = self.signal + likelihood.background
        # Where most cells expect less than one count, the half count is shared among them.
        floor = HALF_COUNT * min(1, self.expected[self.exposure > 0].mean())
        self.variances = (self.expected + floor) * (self.exposure > 0)
        self.weights = self.exposure / (self.expected + floor)
        """w_x e_x."""

    def information(self, directions: np.ndarray) -> np.ndarray:
        return self.born.adjoint(self.born(directions) * (self.weights * self.exposure))

    @cached_property
    def _dual(self) -> Born | None:
        """The effects' dual frame, if every product of the sites' complete settings was run.

        Plain linear inversion is then sum_x D_x n_x / e_x, and its covariance is close to I^-1.
        """
        duals = []
        for site in self.likelihood.data.effects if self.exposure.all() else ():
            flat = site.reshape(-1, site.shape[-1] ** 2)
            if flat.shape[1] > 256 or np.linalg.matrix_rank(flat, rtol=1e-3) < flat.shape[1]:
                return None
            duals.append(dagger(np.linalg.pinv(flat)).reshape(site.shape))
        return Born(tuple(duals), Device()) if duals else None

    def solve(self, operators: np.ndarray, tolerance: float) -> tuple[np.ndarray, bool]:
        """(I + RIDGE)^-1 of each of (batch, d, d) `operators`, and whether that converged."""
        from scipy.sparse.linalg import LinearOperator, cg

        def on_vectors(function: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
            def apply(vector: np.ndarray) -> np.ndarray:
                return pack(function(unpack(vector.reshape(len(operators), -1)))).ravel()

            return LinearOperator((operators.size,) * 2, apply, dtype=float)

        dual, noise = self._dual, 1 / (self.weights * self.exposure).clip(1e-300)
        solution, short = cg(
            on_vectors(lambda x: self.information(x) + RIDGE * x),
            pack(operators).ravel(),
            rtol=tolerance,
            maxiter=MAX_ITERATIONS,
            M=dual and on_vectors(lambda x: dual.adjoint(dual(x) * noise)),
        )
        return unpack(solution.reshape(len(operators), -1)), not short

    @cached_property
    def _blindness(self) -> float:
        """sum_k (RIDGE / (RIDGE + I_k))^2 over I's eigenvalues: one for each unmeasured."""
        if self._dual:
            return 0.0
        probes = ginibre(np.random.default_rng(0), PROBES, *self.reference.shape)
        solution, converged = self.solve((probes + dagger(probes)) / 2**0.5, 1e-3)
        found = RIDGE**2 * np.vdot(solution, solution).real / PROBES
        return float(found if converged else max(found, RIDGE**2))

    @property
    def complete(self) -> bool:
        """Whether enough shots in the same settings would fix the state."""
        return self._blindness < 0.01

    @property
    def invertible(self) -> bool:
        """Whether a linear estimate's error is less than a state's size in every direction."""
        return self._blindness < RIDGE**2

    def residuals(self, counts: np.ndarray, share: float = 1.0) -> np.ndarray:
        """n_x - mu_x for (batch, cells) `counts`, from this `share` of the shots, scaled up."""
        if not self.likelihood.data.multinomial:
            return counts / share - self.expected
        shots = self.by_setting(counts) / self.by_setting(self.expected[None]).clip(1e-300)
        return (counts - shots * self.expected) / share

    def by_setting(self, cells: np.ndarray) -> np.ndarray:
        """In each of (batch, cells), the sum over its setting."""
        shape = (len(cells), *np.ravel([site.shape[:2] for site in self.likelihood.data.effects]))
        sums = cells.reshape(shape).sum(axis=tuple(range(2, len(shape), 2)), keepdims=True)
        return np.broadcast_to(sums, shape).reshape(cells.shape)

    def steps(self, residuals: np.ndarray) -> np.ndarray:
        """The traceless (batch, d, d) changes of the state that explain `residuals`."""
        # The error of a solution, in standard deviations, is about d times its tolerance.
        found = self.solve(self.born.adjoint(self.weights * residuals), 1e-3 / self.born.dim)[0]
        return found - trace(found)[:, None, None] * self.reference

    def centred(self, operators: np.ndarray) -> np.ndarray:
        """G - tr(G sigma), which the unknown rate does not affect."""
        means = trace(operators @ self.reference)
        return operators - means[:, None, None] * np.eye(self.born.dim)

    def influences(self, operators: np.ndarray, tolerance: float) -> np.ndarray:
        """The (batch, cells) a_x of each operator."""
        return self.born(self.solve(self.centred(operators), tolerance)[0]) * self.weights
