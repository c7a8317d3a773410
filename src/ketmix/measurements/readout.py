"""The shot noise of a readout calibration.

The mean counts of a setting are mu = (C_1 (x) C_2 (x) ...) mu_ideal, where column y of C_k has the
frequencies of `tallies[k, :, y]`. A change dC_k changes mu by dC_k C_k^-1 along that site's axis.
One matrix of tallies may stand for every site.
"""

import math

import numpy as np

PRIOR_COUNT = 0.5
"""Jeffreys' prior, so that a misreading that was never seen still has an error."""


def _layout(tallies: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A (settings, outcomes) table with an axis for each site, each site's tallies, and C^-1."""
    sites = round(math.log(table.shape[1], tallies.shape[1]))
    inverse = np.linalg.pinv(tallies / tallies.sum(axis=1, keepdims=True))
    return table.reshape(-1, *tallies.shape[1:2] * sites), np.arange(sites) % len(tallies), inverse


def variance(tallies: np.ndarray, means: np.ndarray, weights: np.ndarray) -> float:
    """That of sum(weights * means), for (settings, outcomes) tables, by the delta method."""
    means, owners, inverse = _layout(tallies, means)
    weights, slopes = weights.reshape(means.shape), np.zeros(tallies.shape)
    for axis, k in enumerate(owners, 1):
        others = [other for other in range(means.ndim) if other != axis]
        slopes[k] += np.tensordot(weights, means, (others, others)) @ inverse[k].T
    shots = tallies.sum(axis=1, keepdims=True)
    chances = (tallies + PRIOR_COUNT) / (shots + PRIOR_COUNT * tallies.shape[1])
    slopes -= (chances * slopes).sum(axis=1, keepdims=True)
    return float((chances * slopes**2 / shots).sum())


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The p-value of Pearson's test that two calibrations are of the same confusion."""
    from scipy.special import chdtrc

    if first.shape != second.shape:
        return 0.0
    both, pooled = np.array([first, second]), first + second
    expected = both.sum(axis=2, keepdims=True) * pooled / pooled.sum(axis=1, keepdims=True)
    freedom = max(np.count_nonzero(pooled) - pooled[:, 0].size, 1)
    return float(chdtrc(freedom, ((both - expected) ** 2 / expected.clip(1e-300)).sum()))


def redrawn(tallies: np.ndarray, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The (settings, outcomes) `means` under a confusion drawn from the calibration's posterior."""
    tensor, owners, inverse = _layout(tallies, means)
    draws = rng.gamma(tallies + PRIOR_COUNT)
    changes = draws / draws.sum(axis=1, keepdims=True) @ inverse
    for axis, k in enumerate(owners, 1):
        tensor = np.moveaxis(np.tensordot(changes[k], tensor, (1, axis)), 0, axis)
    return tensor.reshape(means.shape)
