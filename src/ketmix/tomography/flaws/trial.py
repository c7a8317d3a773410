"""The counts as a function of the parameters theta of the flaws that are on trial."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from ketmix.core.arrays import Device
from ketmix.core.linalg import trace
from ketmix.core.printing import plus_minus
from ketmix.measurements.apparatus import Apparatus
from ketmix.measurements.counts import Counts
from ketmix.numerics.lbfgs import Lbfgs
from ketmix.tomography.flaws import families
from ketmix.tomography.flaws.components import Components, Variances
from ketmix.tomography.flaws.families import Family
from ketmix.tomography.flaws.result import scaled
from ketmix.tomography.grid import Grid
from ketmix.tomography.intervals.linear import LinearModel
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.maximum import maximize

DESCENT = 5, 60, 0.2
"""A descent ends when five steps gain less than 0.2 in log-likelihood, or after sixty."""
TURN = 1e-4
"""Degrees, for the finite difference of a wave plate's slope."""
LISTED = 8
"""Up to this many of a family's parameters are printed."""


def cost(model: LinearModel) -> float:
    """Half the deviance of the model's reference."""
    likelihood = model.likelihood
    state = likelihood.device.put(likelihood.at_best_rate(model.reference)[None])
    return float(likelihood(state)[0][0])


@dataclass(frozen=True, eq=False)
class Trial:
    counts: Counts
    tried: list[Family]

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        ends = list(accumulate(family.size for family in self.tried))
        return np.split(np.arange(ends[-1]), ends[:-1])

    def logarithms(self, theta: np.ndarray) -> np.ndarray:
        """Of the factors on the exposures."""
        total = np.zeros(self.counts.counts.shape)
        for family, rows in zip(self.tried, self.blocks, strict=True):
            if family.design is not None and theta[rows].any():
                total += np.tensordot(theta[rows], family.design, 1)
        return total

    def _apparatus(self, theta: np.ndarray) -> Apparatus:
        ideal = self.counts.apparatus
        own = [theta[r] for f, r in zip(self.tried, self.blocks, strict=True) if f.design is None]
        if not (ideal.plates and own):
            return ideal
        errors = np.hstack([part.reshape(-1, 2) for part in own])
        first = ideal.prepared_sites
        effects = [ideal.plates.effects(s, ideal.sizes[s], e) for s, e in enumerate(errors, first)]
        return replace(ideal, effects=(*ideal.effects[:first], *effects))

    def moved(
        self, theta: np.ndarray, state: np.ndarray
    ) -> tuple[Apparatus, np.ndarray, LinearModel]:
        """The apparatus and the gains at `theta`, and the model about its likeliest state."""
        apparatus, gains = self._apparatus(theta), np.exp(self.logarithms(theta))
        grid = scaled(self.counts, apparatus, gains)
        for _ in range(1 + grid.multinomial):
            if grid.multinomial:  # Each setting must still expect its own total.
                chances = grid.born.to_table(grid.born(state[None])[0])[grid.places]
                gains = gains / np.vecdot(gains, chances)[:, None]
                grid = scaled(self.counts, apparatus, gains)
            likelihood = Likelihood(grid, Device())
            maximum = maximize(likelihood, 1e-2)[0]
            state = maximum / trace(maximum)
        return apparatus, gains, LinearModel(likelihood, state)

    def descended(
        self, model: LinearModel, theta: np.ndarray, rows: np.ndarray, roots: np.ndarray
    ) -> np.ndarray:
        """theta at the posterior's maximum over positive states, for `rows` of spreads `roots`.

        The linear steps know nothing of positivity, which alone limits a flaw that looks like
        another state. Each parameter is in units of its error with the rest held fixed.
        """
        slopes = self.slopes(model, theta)[rows]
        units = (np.vecdot(slopes, model.weigh(slopes)) + roots**-2.0) ** -0.5
        basis = np.eye(len(theta))[rows] * units[:, None]

        def profile(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            moved = theta + point[0] @ basis
            fitted, shifts = self.moved(moved, model.reference)[2], moved[rows] / roots
            pulls = 1 - fitted.likelihood.counts / (fitted.expected + 1e-300)
            slope = self.slopes(fitted, moved)[rows] @ pulls + shifts / roots
            return np.array([cost(fitted) + shifts @ shifts / 2]), (units * slope)[None]

        run = Lbfgs(profile, np.zeros((1, len(rows))))
        run.settle(*DESCENT)
        return theta + run.point[0] @ basis

    def slopes(self, model: LinearModel, theta: np.ndarray) -> np.ndarray:
        """The (parameters, cells) derivatives of the mean counts."""
        grid, state, found = model.likelihood.data, model.reference[None], []
        for family, rows in zip(self.tried, self.blocks, strict=True):
            if family.design is not None:
                found.append(model.born.to_cells(grid.spread(family.design)) * model.signal)
                continue
            for unit in np.eye(len(theta))[rows]:
                turned = replace(self.counts, apparatus=self._apparatus(theta + TURN * unit))
                change = Grid.of(turned).born(state) - model.born(state)
                found.append(model.exposure * change / TURN)
        return model.residuals(model.expected + np.vstack(found))

    def components(self, model: LinearModel, slopes: np.ndarray, theta: np.ndarray) -> Components:
        residuals = model.residuals(model.likelihood.counts[None]) + theta @ slopes
        rows = np.vstack([slopes, residuals])
        norms = np.sqrt(np.vecdot(rows, model.weigh(rows)))[:, None] + 1e-12
        rows -= norms * model.exposure * model.born(model.fitted(rows / norms, 1e-5))
        largest = [family.largest for family in self.tried]
        kinds = [family.kind or family.name for family in self.tried]
        return Components(rows @ model.weigh(rows).T, self.blocks, largest, kinds, model.redundancy)

    def described(
        self, chosen: Variances, theta: np.ndarray, covariance: np.ndarray
    ) -> tuple[dict[str, str], dict[str, np.ndarray], dict[str, np.ndarray]]:
        texts, values, errors = {}, {}, {}
        for index in sorted(chosen):
            family, rows = self.tried[index], self.blocks[index]
            name, shown = family.name, np.eye(family.size)
            if family.design is not None and not family.labels:
                shown = family.design[..., 0] - family.design.mean(axis=1)
            value = theta[rows] @ shown
            error = np.sqrt(np.vecdot(shown.T, shown.T @ covariance[np.ix_(rows, rows)]).clip(0))
            texts[name] = f"{value.std():.1%} rms"
            if family.design is not None:
                value, error = np.exp(value), np.exp(value) * error
            if family.name == families.RUNS:
                texts[name] = "fitted"
            elif 0 < len(family.labels) <= LISTED or family.design is None:
                listed = zip(family.labels, map(plus_minus, value, error, strict=True), strict=True)
                texts[name] = ", ".join(map(" ".join, listed)) + " degrees" * (
                    family.design is None
                )
            values[name], errors[name] = value, error
        return texts, values, errors
