"""Fit the apparatus together with the state, by Gauss-Newton steps.

Each step takes the mean counts as linear in the state and in the families' parameters theta. What
a change of state could explain is removed from the residuals and from the slopes, so that only
redundant counts speak for a flaw. `Components` then chooses the families and gives theta.
"""

import numpy as np

from ketmix.core.arrays import Device
from ketmix.measurements.counts import Counts
from ketmix.tomography.fit import Fit, goodness_of_fit
from ketmix.tomography.flaws import families
from ketmix.tomography.flaws.components import PENALTY, Components, Variances
from ketmix.tomography.flaws.families import Family
from ketmix.tomography.flaws.result import Flaws, corrected
from ketmix.tomography.flaws.trial import Trial, cost
from ketmix.tomography.grid import Grid
from ketmix.tomography.intervals.linear import LinearModel
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.maximum import maximize

LEAST_REDUNDANCY = 6
"""With fewer redundant counts the families cannot be told apart, and a misfit only widens."""
ALWAYS_UP_TO, SUSPECT = 8, 0.05
"""Above this dimension flaws are looked for only if the fit's p-value is below this."""
MAX_STEPS, SETTLED = 12, 0.3
"""The steps end when no parameter moves by more than this share of its error."""


def fitted_model(
    counts: Counts, grid: Grid, device: Device, flawed: bool
) -> tuple[Likelihood, np.ndarray, Fit, Flaws | None]:
    """The likelihood, its maximum and its fit: with the flaws, if the apparatus may be `flawed`."""

    def fitted(grid: Grid) -> tuple[Likelihood, np.ndarray, Fit]:
        maximum = maximize(likelihood := Likelihood(grid, device), 1e-2)[0]
        return likelihood, maximum, goodness_of_fit(likelihood, maximum)

    likelihood, maximum, fit = fitted(grid)
    flaws = fit_flaws(counts, likelihood, maximum, fit if flawed else None)
    return (*fitted(corrected(counts, flaws)), flaws) if flaws else (likelihood, maximum, fit, None)


def fit_flaws(
    counts: Counts, likelihood: Likelihood, maximum: np.ndarray, fit: Fit | None
) -> Flaws | None:
    """The flaws that the counts show, given the ideal apparatus's `maximum` and `fit`.

    With no `fit`, only the rates of separate runs are fitted.
    """
    tried = families.runs(counts.tally)
    forced = {index: family.largest**2 for index, family in enumerate(tried)}
    model = LinearModel(likelihood, maximum) if fit or forced else None
    if fit and fit.p_value is not None and (counts.dim <= ALWAYS_UP_TO or fit.p_value < SUSPECT):
        assert model
        tried += families.candidates(counts) if model.redundancy >= LEAST_REDUNDANCY else []
    if not (model and tried):
        return None
    trial, gains = Trial(counts, tried), np.ones(counts.counts.shape)
    theta, apparatus = np.zeros(sum(family.size for family in tried)), counts.apparatus
    ideal = cost(model)
    for step in range(MAX_STEPS):
        slopes = trial.slopes(model, theta)
        components = trial.components(model, slopes, theta)
        chosen = components.choose(forced)
        unseen = all(tried[index].name == families.SCATTER for index in chosen)
        if unseen:  # Faulty plates may show only in that no positive state fits.
            chosen = {i: (f.largest / 3) ** 2 for i, f in enumerate(tried) if f.design is None}
            if step or not (chosen and _not_positive(model, components, {})):
                return None
        chosen = _with_both_plate_errors(tried, chosen)
        mean, covariance = components.posterior(chosen)
        # The scatter competes for the misfit, but it is noise, and is left to widen the intervals.
        chosen = {i: t for i, t in chosen.items() if tried[i].name != families.SCATTER}
        rows = np.concatenate([trial.blocks[index] for index in chosen])
        moves = -theta
        moves[rows] += mean[rows]
        errors = np.sqrt(np.diagonal(covariance))
        if unseen or step == MAX_STEPS - 1 or (step and (abs(moves) <= SETTLED * errors).all()):
            break
        theta = theta + moves / max(abs(trial.logarithms(moves)).max(), 1)
        apparatus, gains, model = trial.moved(theta, model.reference)
    roots = np.concatenate([np.full(tried[i].size, t**0.5) for i, t in chosen.items()])
    if unseen or _not_positive(model, components, chosen):
        theta = trial.descended(model, theta, rows, roots)
        apparatus, gains, model = trial.moved(theta, model.reference)
        mean, slopes = theta, trial.slopes(model, theta)
    shifts = theta[rows] / roots
    if unseen and 2 * (ideal - cost(model)) < PENALTY + shifts @ shifts:
        return None
    tables = model.born.to_table(slopes[rows] * roots[:, None])[:, model.likelihood.data.places]
    dispersion = components.dispersion(chosen)
    found = trial.described(chosen, mean, dispersion * covariance)
    return Flaws(*found, None if forced else fit, apparatus, gains, tables, shifts)


def _not_positive(model: LinearModel, components: Components, chosen: Variances) -> bool:
    """With the right flaws, positivity adds less than one to the deviance for each parameter."""
    return 2 * cost(model) > components.squares(chosen) + model.born.dim**2


def _with_both_plate_errors(tried: list[Family], chosen: Variances) -> Variances:
    """If the plates err in angle or in retardance, allow as large a share of the other error.

    Much of each looks like a rotation of the state, so the counts cannot rule it out.
    """
    largest = {i: family.largest**2 for i, family in enumerate(tried) if family.design is None}
    share = max((chosen.get(i, 0) / most for i, most in largest.items()), default=0)
    return chosen | {i: share * most for i, most in largest.items() if share}
