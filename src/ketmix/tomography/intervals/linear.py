"""Best linear unbiased estimates, by generalised least squares about a reference state.

Cell x has the effect E_x and the exposure e_x, and expects mu_x = e_x tr(E_x sigma) + b_x counts
under the reference sigma. With weights w_x = 1 / (mu_x + 1/2), the information is the map

    I(X) = sum_x w_x e_x^2 tr(E_x X) E_x.

The state's estimate is sigma + I^-1(sum_x w_x e_x (n_x - mu_x) E_x), and so that of tr(G rho) is
tr(G sigma) + sum_x a_x (n_x - mu_x), where a_x = w_x e_x tr(E_x I^-1(G)) is the cell's influence.
Whatever the reference, the mean is the truth; a good one makes the variance least.

Fitted parameters of the apparatus, u ~ N(0, 1), add J^T u to the means. They are noise that the
cells share, so w gives way to the inverse of diag(1 / w) + J^T J, by Woodbury's identity.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ketmix.core.linalg import dagger, ginibre, pack, trace, unpack
from ketmix.tomography import marginal
from ketmix.tomography.likelihood import Likelihood

HALF_COUNT = 0.5
"""Jeffreys' prior for a Poisson mean: a cell with no counts is not known to have no chance."""
RIDGE = 0.01
"""Added to I, so that it has an inverse: an error ten times a state's size is no information."""
MAX_ITERATIONS = 1000
DENSE_UP_TO, MOST_DENSE = 64, 256
"""Up to this d^2, inverting I is quicker than conjugate gradients; and for many operators, this."""
PROBES = 4
"""Random directions that test for unmeasured ones. They all miss one with a chance of 1e-4."""


class LinearModel:
    """The counts of `likelihood` as a linear function of the state, about `reference`."""

    def __init__(self, likelihood: Likelihood, reference: np.ndarray) -> None:
        reference = marginal.preserving(reference[None], likelihood.data.inputs)[0]
        self.likelihood, self.born, self.reference = likelihood, likelihood.born, reference
        self.exposure = likelihood.exposure * trace(likelihood.at_best_rate(reference))
        self.signal = self.exposure * self.born(reference[None])[0].clip(0)
        self.expected = self.signal + likelihood.background
        # Where most cells expect less than one count, the half count is shared among them.
        floor = HALF_COUNT * min(1, self.expected[self.exposure > 0].mean())
        self.variances = (self.expected + floor) * (self.exposure > 0)
        self._weights = (self.exposure > 0) / (self.expected + floor)
        data, self.offset = likelihood.data, np.zeros(1)
        self.slopes = self._shared = np.zeros((0, len(self.signal)))
        """J."""
        if data.slopes is not None and data.shifts is not None:
            self.slopes = self.born.to_cells(data.slopes)
            self.offset = data.shifts @ self.slopes
            weighed = self.slopes * self._weights
            lower = np.linalg.cholesky(np.eye(len(weighed)) + weighed @ self.slopes.T)
            self._shared = np.linalg.solve(lower, weighed)

    def weigh(self, cells: np.ndarray) -> np.ndarray:
        """(batch, cells) counts times the inverse of their covariance."""
        weighed = cells * self._weights
        return weighed - (cells @ self._shared.T) @ self._shared if len(self._shared) else weighed

    def allowed(self, directions: np.ndarray) -> np.ndarray:
        """Their parts that leave a process trace preserving. I acts on those alone."""
        inputs = self.likelihood.data.inputs
        return directions if inputs == 1 else directions - marginal.excess(directions, inputs)

    def information(self, directions: np.ndarray) -> np.ndarray:
        """Of `allowed` directions."""
        weighed = self.weigh(self.born(directions) * self.exposure)
        return self.allowed(self.born.adjoint(weighed * self.exposure))

    def _is_dense(self, operators: int = 1) -> bool:
        """Whether to invert I for so many operators. Each would take some tens of products."""
        size = self.born.dim**2
        pays = size <= DENSE_UP_TO or size <= min(8 * operators, MOST_DENSE)
        return pays and size * len(self.signal) <= 2**20

    @cached_property
    def _inverse(self) -> np.ndarray:
        """(I + RIDGE)^-1 on packed matrices."""
        units = np.eye(self.born.dim**2)
        values, vectors = np.linalg.eigh(pack(self.information(self.allowed(unpack(units)))))
        return (vectors / (values * (values > 1e-14 * values[-1]) + RIDGE)) @ vectors.T

    @property
    def redundancy(self) -> int:
        """At least how many counts would follow from the others, were there no noise."""
        data = self.likelihood.data
        rank: float = data.freedom
        if self._is_dense():
            rank = len(self._inverse) - 1 - RIDGE * np.trace(self._inverse)
        return data.measured - round(rank)

    def solve(self, operators: np.ndarray, tolerance: float) -> tuple[np.ndarray, bool]:
        """(I + RIDGE)^-1 of each of (batch, d, d) `operators`, and whether that converged."""
        operators = self.allowed(operators)
        if self._is_dense(len(operators)):
            return self.allowed(unpack(pack(operators) @ self._inverse)), True
        from scipy.sparse.linalg import LinearOperator, cg

        def on_vectors(function: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
            def apply(vector: np.ndarray) -> np.ndarray:
                return pack(function(unpack(vector.reshape(len(operators), -1)))).ravel()

            return LinearOperator((operators.size,) * 2, apply, dtype=float)

        dual, noise = self.likelihood.data.dual, 1 / (self._weights * self.exposure**2).clip(1e-300)
        solution, short = cg(
            on_vectors(lambda x: self.information(x) + RIDGE * x),
            pack(operators).ravel(),
            rtol=tolerance,
            maxiter=MAX_ITERATIONS,
            M=dual and on_vectors(lambda x: self.allowed(dual.adjoint(dual(x) * noise))),
        )
        return unpack(solution.reshape(len(operators), -1)), not short

    @cached_property
    def _blindness(self) -> float:
        """sum_k (RIDGE / (RIDGE + I_k))^2 over I's eigenvalues: one for each unmeasured."""
        data = self.likelihood.data
        if data.dual or data.freedom < data.parameters:
            return float(data.parameters - data.freedom)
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
        """n_x - mu_x for (batch, cells) `counts`, from this `share` of the shots, scaled up.

        mu_x is for an apparatus with u = 0, to first order about the fitted one.
        """
        if not self.likelihood.data.multinomial:
            return counts / share - self.expected + self.offset
        shots = self.born.by_setting(counts) / self.totals
        return (counts - shots * self.expected) / share + self.offset

    @cached_property
    def totals(self) -> np.ndarray:
        """In each cell, the counts that its setting expects."""
        return self.born.by_setting(self.expected[None]).clip(1e-300)

    def fitted(self, residuals: np.ndarray, tolerance: float) -> np.ndarray:
        """The (batch, d, d) changes of rate * state that best explain `residuals`."""
        return self.solve(self.born.adjoint(self.weigh(residuals) * self.exposure), tolerance)[0]

    def steps(self, residuals: np.ndarray) -> np.ndarray:
        """The traceless (batch, d, d) changes of the state that explain `residuals`."""
        # The error of a solution, in standard deviations, is about d times its tolerance.
        found = self.fitted(residuals, 1e-3 / self.born.dim)
        return found - trace(found)[:, None, None] * self.reference

    def centred(self, operators: np.ndarray) -> np.ndarray:
        """G - tr(G sigma), which the unknown rate does not affect."""
        means = trace(operators @ self.reference)
        return operators - means[:, None, None] * np.eye(self.born.dim)

    def influences(self, operators: np.ndarray, tolerance: float) -> np.ndarray:
        """The (batch, cells) a_x of each operator."""
        directions = self.solve(self.centred(operators), tolerance)[0]
        return self.weigh(self.born(directions) * self.exposure)
