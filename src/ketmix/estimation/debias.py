"""Remove the prior's bias from one figure.

In many dimensions every prior biases some figures by several posterior standard deviations, since
small errors in thousands of directions add up. So each figure is corrected by the residuals, with
the weights of the best linear unbiased estimator at the posterior mean: the one-step correction of
Yiu, Fong, Holmes and Rousseau (arXiv:2306.06059). Its error then comes from the counts alone,
whatever the noise that made the state.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ketmix.core.arrays import Device
from ketmix.core.linalg import dagger, eigh_descending, ginibre, normalize, pack, projectors, trace
from ketmix.estimation.counts import Counts
from ketmix.estimation.diagnostics import normal_scores
from ketmix.estimation.likelihood import Likelihood

SAMPLES = 2**13
MAX_ITERATIONS = 500


class Debiaser:
    """Corrections for the posterior with packed (draws, d^2) `draws` and (d, d) `mean`."""

    def __init__(self, data: Counts, draws: np.ndarray, mean: np.ndarray) -> None:
        self._likelihood = likelihood = Likelihood(data, Device())
        self._draws, self._mean = draws, mean
        state = likelihood.at_best_rate(mean)
        self._expected = likelihood.expected(state)
        self._exposure = likelihood.exposure * trace(state)
        # Without the floor, a single count in a cell thought nearly impossible would swing the
        # result.
        floor = 0.3 * min(1, self._expected[self._exposure > 0].mean())
        self._weights = self._exposure / (self._expected + floor)

    def _information(self, direction: np.ndarray) -> np.ndarray:
        born = self._likelihood.born
        return born.adjoint(born(direction[None]) * self._weights * self._exposure)[0]

    def _solve(self, operator: np.ndarray) -> np.ndarray:
        """(information + 1)^-1 operator, by conjugate gradients. The 1 is a state's size."""
        solution, residual, direction = np.zeros_like(operator), operator, operator
        size = first = np.vdot(residual, residual).real
        for _ in range(MAX_ITERATIONS):
            if size <= 1e-10 * first:
                break
            image = self._information(direction) + direction
            step = size / np.vdot(direction, image).real
            solution, residual = solution + step * direction, residual - step * image
            size, previous = np.vdot(residual, residual).real, size
            direction = residual + size / previous * direction
        return solution

    def __call__(
        self, values: np.ndarray, gradient: np.ndarray, curvature: float = 0.0
    ) -> np.ndarray:
        """Corrected samples of a figure, from its `values` at the draws and its mean `gradient`.

        `curvature` is the covariance of the gradient with the state, zero for a linear figure.
        """
        likelihood, d = self._likelihood, len(self._mean)
        centred = gradient - np.vdot(gradient, self._mean).real * np.eye(d)
        if np.linalg.norm(centred) <= 1e-9 * np.linalg.norm(gradient):
            return values
        solution = self._solve(centred)
        reached = self._information(solution)
        measured, unmeasured = (self._draws @ pack(part) for part in (reached, centred - reached))
        measured -= measured.mean()
        unmeasured -= unmeasured.mean()
        shift, variance, skew = self._residual_moments(
            likelihood.born(solution[None])[0] * self._weights
        )
        shift -= curvature * np.vdot(reached, centred).real / np.vdot(centred, centred).real

        # The prior's bias is taken as normal, d/2 posterior deviations wide. The correction then
        # applies in full unless it is far noisier than that, as when positivity says more than the
        # counts do. What was not measured cannot be corrected, and keeps the whole bias as spread.
        spread = measured.var()
        bias, excess = spread * d**2 / 4, max(variance - spread, 0)
        trust = bias / (bias + excess + 1e-300)
        fresh = min(variance, spread) * trust * (2 - trust) + trust * excess
        kept = values - trust * measured + (np.hypot(1, d / 2) - 1) * unmeasured
        kept = np.tile(kept, max(SAMPLES // len(kept), 1))
        return kept + trust * shift + np.sqrt(fresh) * _skewed_scores(len(kept), trust * skew)

    @cached_property
    def concentrated(self) -> np.ndarray:
        """The mean state, with as much of its bulk gathered in one direction as could go unnoticed.

        With variance v for each entry, the counts cannot show an eigenvalue below about sqrt(d v).
        """
        values, vectors = eigh_descending(self._mean)
        d, rest = len(values), vectors[:, 1:]
        probe = ginibre(np.random.default_rng(0), d - 1, d - 1)
        probe = rest @ (probe + dagger(probe)) @ dagger(rest)
        variance = np.vdot(probe, self._solve(probe)).real / np.vdot(probe, probe).real
        unseen = 1.5 * np.sqrt(d * variance)
        first = min(max(int((values > 1.5 * unseen).sum()), 1), d - 1)
        others = values[first + 1 :].sum()
        moved = min(unseen, others)
        values[first] += moved
        values[first + 1 :] *= 1 - moved / max(others, 1e-300)
        return (vectors * values) @ dagger(vectors)

    def _residual_moments(self, influence: np.ndarray) -> tuple[float, float, float]:
        """Mean, variance and skewness of the weighted residuals under the Bayesian bootstrap.

        Half a count, as in Jeffreys' prior, goes to the cells that matter most. That keeps the
        interval right when only a handful of counts, or none, speak against a fidelity of one.
        """
        born, expected = self._likelihood.born, self._expected
        if self._likelihood.data.multinomial:
            table, means = born.to_table(influence), born.to_table(expected)
            centre = np.vecdot(table, means) / means.sum(axis=1).clip(1e-300)
            influence = born.to_cells(table - centre[:, None])
        importance = influence**2 * expected
        counts = self._likelihood.counts + 0.5 * importance / (importance.sum() + 1e-300)
        variance = influence**2 @ counts
        skew = 2 * (influence / np.sqrt(variance + 1e-300)) ** 3 @ counts
        return influence @ (counts - expected), variance, skew


def numeric_gradient(function: Callable[[np.ndarray], np.ndarray], state: np.ndarray) -> np.ndarray:
    """The gradient, up to a multiple of the identity, from steps that stay among states."""
    d, step = len(state), 1e-6
    units, centre = np.eye(d), function(state[None])[0]

    def slopes(kets: np.ndarray) -> np.ndarray:
        return (function(state + step * (projectors(normalize(kets)) - state)) - centre) / step

    diagonal = slopes(units)
    upper = np.diag(diagonal / 2 + 0j)
    for i in range(d - 1):
        base = (diagonal[i] + diagonal[i + 1 :]) / 2
        for phase in 1, 1j:
            upper[i, i + 1 :] += (slopes(units[i] + phase * units[i + 1 :]) - base) / phase
    return upper + dagger(upper)


def second_order(count: int, gathering: float, curvature: float) -> np.ndarray:
    """Samples of the error that unresolved eigenvalues leave in a figure.

    The change from `gathering` the bulk may be absent: half the samples have none of it, and one in
    twenty has more than all. The `curvature` term comes from the prior, and is trusted to a third.
    """
    first, second = np.random.default_rng(1).permuted([normal_scores(count)] * 2, axis=1)
    return gathering * (first.clip(0) / 1.645) ** 2 + curvature * second / 3


def _skewed_scores(count: int, skew: float) -> np.ndarray:
    """Shuffled quantiles of a standardised gamma distribution, by Wilson and Hilferty's cube."""
    a = float(np.clip(skew, -2.5, 2.5)) / 6
    shifted = normal_scores(count) - a
    scores = shifted + a * shifted**2 + a**2 * shifted**3 / 3
    return np.random.default_rng(0).permutation((scores - scores.mean()) / scores.std())
