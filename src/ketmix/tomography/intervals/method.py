"""The interval of any linear, convex or concave function of the state.

A convex f is at least each of its tangents, f(rho) >= f(sigma) + tr(G (rho - sigma)), and a tangent
is linear, so it has an unbiased estimate. Scored on shots that did not choose it, a tangent errs on
the low side. Scored on the shots that chose it, it errs on the high side. For a concave f it is
the other way round, so in both cases the interval runs between the two scores.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ketmix.core.arrays import Device, as_real
from ketmix.core.linalg import dagger, eigh_descending, ginibre, gram, normalize, projectors, trace
from ketmix.measurements import readout
from ketmix.tomography import functions
from ketmix.tomography.grid import Grid
from ketmix.tomography.intervals import parts
from ketmix.tomography.intervals.estimate import Estimate
from ketmix.tomography.intervals.extremes import DISTANCE, Tangents, extremes
from ketmix.tomography.intervals.linear import LinearModel
from ketmix.tomography.intervals.scores import End, end, joined, outermost
from ketmix.tomography.intervals.subsystem import Subsystem
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.maximum import INVERTED_ABOVE, maximize, starts

HELD_OUT = 1 - 1 / parts.PARTS
"""The share of the shots that score a tangent."""
STARTS = 6
"""Of the search for a convex function's greatest value, which has local optima."""
THOROUGH_UP_TO = 64
"""Above this dimension the parts are taken in one order, and each rank gives one start."""
SEARCHED_UP_TO = 4
"""Up to this dimension a function can bend, or have a cusp, within one error of the estimate, so
its far end is also searched for. In larger ones the rough state's allowance is the greater."""
FEWEST_ABOVE = 16
"""Up to this dimension benchmarks/coverage.py shows no need for the fewest directions."""
NEGLIGIBLE = 0.1
"""An unmeasured part that spans less than this many errors changes no interval visibly."""
STRAIGHT = 1e-5
"""Gradients this close, relatively, are equal but for the error of a finite difference."""
SIMULATED_CELLS, DRAWS = 2**20, (16, 256)
"""The elements' errors come from simulated noise: to 4% up to four qubits, and 18% at worst."""
DIRECTIONS = 32
"""Of the search for far states. The largest of so many normal draws is about two deviations."""


class Intervals:
    """Intervals from `counts`, with every error `widening` times that of counting noise.

    They are for the subsystem `sites`, or else for the whole state.
    """

    def __init__(
        self, counts: Grid, widening: float = 1.0, sites: tuple[int, ...] | None = None
    ) -> None:
        self._part = Subsystem(counts.dims, sites or tuple(range(len(counts.dims))))
        self._likelihood, self._widening = Likelihood(counts, Device()), widening
        if counts.dual and counts.dim > INVERTED_ABOVE:
            first = gram(starts(self._likelihood)[0].T)
        else:
            first = maximize(self._likelihood, 1e-2)[0]
        self.model = LinearModel(self._likelihood, first)
        self._sets = parts.Sets(counts.dim <= THOROUGH_UP_TO)
        self._parts = parts.split(self._likelihood.counts)
        if self.model.invertible:
            # That state follows the noise, and weights that do are biased.
            estimates, error = self._linear_estimates()
            reference = parts.smoothed(estimates.mean(axis=0)[None], np.array([error]))[0]
            self.model = LinearModel(self._likelihood, reference)

    @property
    def _residuals(self) -> np.ndarray:
        """Each part's, made independent in the errors that all the shots share.

        Excess scatter is such an error, and so are the apparatus's. Each part gets PARTS times
        their variance, in noise that sums to zero (Leiner et al., arXiv:2112.11079).
        """
        model = self.model
        found = model.residuals(self._parts, 1 / parts.PARTS)
        mean = found.mean(axis=0)
        if len(model.slopes):
            noise = np.random.default_rng(0).standard_normal((parts.PARTS, len(model.slopes)))
            found += parts.PARTS**0.5 * (noise - noise.mean(axis=0)) @ model.slopes
        return found if self._widening == 1 else mean + self._widening * (found - mean)

    def _linear_estimates(self) -> tuple[np.ndarray, float]:
        """Each part's estimate of the state, and the Frobenius norm of their mean's error."""
        steps = self.model.steps(self._residuals)
        variance = np.var(steps, axis=0, ddof=1).sum() / parts.PARTS
        return self.model.reference + steps, float(np.sqrt(variance))

    _estimates = cached_property(_linear_estimates)

    @property
    def _rate(self) -> float:
        return float(trace(self._likelihood.at_best_rate(self.model.reference)))

    @cached_property
    def _chosen(self) -> np.ndarray:
        """The state that each set of parts points to."""
        if self.model.invertible:
            estimates, error = self._estimates
            errors = error * np.sqrt(parts.PARTS / self._sets.sizes)
            return parts.smoothed(np.tensordot(self._sets.choosing, estimates, 1), errors)
        residuals = self.model.residuals(self._parts, 1 / parts.PARTS) - self.model.offset
        counts = (self._sets.choosing @ residuals + self.model.expected).clip(0)
        return maximize(Likelihood(self._likelihood.data, Device(), counts), 0.1) / self._rate

    def _ends(self, value: float, influences: np.ndarray, share: float = 1.0) -> list[End]:
        return [end(self.model, value, influences, side, share) for side in (-1, 1)]

    def _found(
        self, *pairs: list[End], tangents: Tangents | None = None, bend: int = 0
    ) -> Estimate:
        """The interval between the outermost ends, and for a small state that of a search too."""
        ends = {-1: [low for low, _ in pairs], 1: [high for _, high in pairs]}
        if tangents and self._part.dim <= SEARCHED_UP_TO:
            centres, sides = self._low_rank[:2], np.full(2, bend)
            ends[bend] += self._own_ends(*extremes(self.model, tangents, centres, sides)[1:], bend)
        return self._between(ends[-1], ends[1])

    def _between(self, lows: list[End], highs: list[End], fixed: bool = True) -> Estimate:
        low, high = outermost(lows, highs, self._widening)
        core = float(np.median(low)), float(np.median(high))
        return Estimate(joined(low, high), fixed=fixed, core=core)

    def _own_ends(self, values: np.ndarray, influences: np.ndarray, side: int) -> list[End]:
        """An end for each of a search's tangents, scored on the shots that chose it."""
        scores = values + influences @ self._residuals.mean(axis=0)
        return [end(self.model, s, a[None], side) for s, a in zip(scores, influences, strict=True)]

    def linear(self, operator: np.ndarray) -> Estimate:
        """tr(operator rho), which is its own tangent, so that all the shots can score it."""
        model, operator = self.model, self._part.up(operator)
        influences = model.influences(operator[None], 1e-5 if model.invertible else 1e-7)
        residuals = model.residuals(self._likelihood.counts[None])
        value = np.vdot(operator, model.reference).real + np.vdot(influences, residuals)
        ends = self._ends(value, influences)
        if not model.invertible:
            unmeasured = model.allowed(operator - model.born.adjoint(influences * model.exposure))
            error = max(e.variance for e in ends) ** 0.5
            if np.ptp(np.linalg.eigvalsh(unmeasured)) > NEGLIGIBLE * error + 1e-9:
                return self._over_the_fits(
                    lambda states: (trace(states @ operator), operator + 0 * states), 0
                )
        return self._found(ends)

    def fidelity(self, rows: np.ndarray) -> Estimate:
        """With the state whose factors are `rows`: linear if it is pure, and otherwise concave.

        It then follows the roots of the eigenvalues, so in many dimensions the number of those that
        hide in the noise matters more than for any other figure.
        """
        if len(rows) == 1:
            return self.linear(projectors(rows[0]))
        return self.curved(
            partial(functions.fidelity, rows), -1, fewest=rows.shape[1] > FEWEST_ABOVE
        )

    def squared(self, project: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """The squared norm of an orthogonal projection of the state, such as the purity.

        For this quadratic a tangent's shortfall is measured too, as the squared error.
        """

        def tangents(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return functions.purity(project(states))

        if not (self.model.invertible and self._part.whole):
            return self.curved(tangents, 1)
        estimates = project(self._estimates[0])
        mean = estimates.mean(axis=0)
        value = np.vdot(mean, mean).real - np.var(estimates, axis=0, ddof=1).sum() / parts.PARTS
        ends = self._ends(value, self.model.influences(2 * mean[None], 1e-3))
        return self._found(ends, tangents=tangents, bend=1)

    def purity(self) -> Estimate:
        return self.squared(lambda states: states)

    def curved(
        self, tangents: Tangents, bend: int, search: bool = True, fewest: bool = False
    ) -> Estimate:
        """A convex function, with `bend` = +1, or a concave one, with -1.

        Without `search`, the far end of a small state's is not searched for. `fewest` is for
        `parts.roughened`.
        """
        tangents = self._part.lifted(tangents)
        if not self.model.invertible:
            return self._over_the_fits(tangents, bend)
        estimates, error = self._estimates
        rough = parts.roughened(estimates.mean(axis=0), error, fewest)
        values, gradients = tangents(np.concatenate([self._chosen, rough[None]]))
        # On the shots that chose it, the tangent is moved to the state that follows them closest.
        points, values = np.concatenate([self._chosen[:-1], rough[None]]), np.delete(values, -2)
        steps = np.tensordot(self._sets.scoring, estimates, 1) - points
        scores = values + trace(gradients[:-1] @ steps)
        influences = self.model.influences(gradients[:-1], 1e-2)
        return self._found(
            self._ends(self._sets.weights @ scores[:-1], influences[:-1], HELD_OUT),
            self._ends(scores[-1], influences[-1:]),
            tangents=tangents if search else None,
            bend=bend,
        )

    def unknown(self, tangents: Tangents) -> Estimate | None:
        """A function whose shape is found from its slopes; None if it is flat at the estimate."""
        d = self._part.dim
        far = projectors(normalize(ginibre(np.random.default_rng(0), parts.PARTS, d)))
        near = self._part.down(
            self._chosen[(self._sets.sizes == 1) | (self._sets.sizes == parts.PARTS)]
        )
        states = np.concatenate(
            [near / trace(near)[:, None, None], 0.9 * far + 0.1 * np.eye(d) / d]
        )
        values, gradients = tangents(states)
        if not gradients[len(near) - 1].any():
            return None
        planes = gradients + (values - trace(gradients @ states))[:, None, None] * np.eye(d)
        turns = planes - planes.mean(axis=0)
        if abs(turns).max() <= STRAIGHT * abs(planes).max():
            return self.linear(planes.mean(axis=0))
        return self.curved(tangents, 1 if np.vdot(turns, states).real > 0 else -1)

    @cached_property
    def _low_rank(self) -> np.ndarray:
        """STARTS states of the lowest ranks that fit, which stand in for `parts.roughened`.

        A rank r leaves out (d - r)^2 parameters. Were they noise, the measured share of them would
        add a chi-square to the deviance, and r fits if they add at most its mean and two errors.
        """
        likelihood, d = self._likelihood, self.model.born.dim
        ranks = np.unique(np.geomspace(1, d, 2 * STARTS).round())
        values, vectors = eigh_descending(self._rate * self.model.reference)
        roots = np.sqrt(values.clip(1e-9)) * (np.arange(d) < ranks[:, None])
        fits = maximize(likelihood, 0.1, vectors * roots[:, None])
        costs = 2 * likelihood(fits)[0] / self._widening**2
        dropped = (d - ranks) ** 2 * likelihood.data.freedom / likelihood.data.parameters
        fitting = fits[costs - costs[-1] <= dropped + 2 * np.sqrt(2 * dropped)]
        count = STARTS if d <= THOROUGH_UP_TO else min(len(fitting), STARTS // 2)
        return fitting[np.arange(count) % min(len(fitting), STARTS // 2)] / self._rate

    def _over_the_fits(self, tangents: Tangents, bend: int) -> Estimate:
        """The ends for the least and the greatest value over the states that fit.

        The least of a convex function is convex in the probabilities, so its tangents are scored
        on held-out shots. Its greatest is found locally, and scored on the shots that chose it.
        """
        model, residuals, ends = self.model, self._sets.scoring @ self._residuals, []
        centres = [self._low_rank if side == bend else self._chosen[:-1] for side in (-1, 1)]
        sides = np.repeat([-1, 1], list(map(len, centres)))
        shares = np.ones(len(sides))
        shares[sides != bend] = np.resize(
            self._sets.sizes[:-1] / parts.PARTS, (sides != bend).sum()
        )
        _, values, influences = extremes(model, tangents, np.concatenate(centres), sides, shares)
        for side in -1, 1:
            value, a = values[sides == side], influences[sides == side]
            if side == bend:
                ends.append(self._own_ends(value, a, side))
            else:
                score = self._sets.weights @ (value + np.vecdot(a, residuals[:-1]))
                ends.append([end(model, score, a, side, HELD_OUT)])
        low, high = min(ends[0], key=lambda e: e.mean), max(ends[1], key=lambda e: e.mean)
        fixed = high.mean - low.mean <= DISTANCE * (low.variance**0.5 + high.variance**0.5)
        return self._between(ends[0], ends[1], bool(fixed))

    @property
    def unbiased(self) -> np.ndarray:
        """The linear estimate of the state."""
        return self._estimates[0].mean(axis=0)

    def element_errors(self, state: np.ndarray) -> np.ndarray:
        """Of the real part of each element of `state`, plus i times that of its imaginary part."""
        errors = self.errors(state, as_real).clip(max=0.5).view(complex)
        return errors - 1j * np.diag(np.diagonal(errors).imag)

    def errors(self, state: np.ndarray, view: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """How far a real linear `view` of `state` may be from the truth's, as root mean squares.

        That is its distance from the unbiased estimate, and that estimate's error, in quadrature.
        With incomplete measurements the distance is to the farthest states that fit, over z.
        """
        model, rng = self.model, np.random.default_rng(0)
        counts, tallies = self._likelihood.counts, self._likelihood.data.tallies
        draws = int(np.clip(SIMULATED_CELLS // len(counts), *DRAWS))
        noise = np.sqrt(model.variances) * rng.standard_normal((draws, len(counts)))
        noise += rng.standard_normal((draws, len(model.slopes))) @ model.slopes
        noise = self._widening * (model.residuals(model.expected + noise) - model.offset)
        if tallies is not None:
            signal = model.born.to_table(model.signal)
            noise += [
                model.born.to_cells(readout.redrawn(tallies, signal, rng) - signal) for _ in noise
            ]
        down = self._part.down
        steps = view(down(model.steps(np.vstack([model.residuals(counts[None]), noise]))))
        offset = view(down(model.reference[None]) - state)[0] + steps[0]
        if not model.invertible:
            slopes = ginibre(rng, DIRECTIONS, *state.shape)
            slopes = self._part.up(slopes + dagger(slopes))
            centres, sides = self._chosen[-1] + 0 * slopes, np.ones(DIRECTIONS)
            far = extremes(model, lambda s: (trace(s @ slopes), slopes), centres, sides)[0]
            offset = abs(view(down(far) - state)).max(axis=0) / DISTANCE
        return np.sqrt(offset**2 + (steps[1:] ** 2).mean(axis=0))
