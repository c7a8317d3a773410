"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al., arXiv:1903.08008).

ArviZ computes the same, and the tests compare with it, but importing it takes longer than a
four-qubit estimate.
"""

import functools
from statistics import NormalDist

import numpy as np


@functools.lru_cache(8)
def normal_scores(count: int) -> np.ndarray:
    """Evenly spaced quantiles of the standard normal distribution."""
    quantile = NormalDist().inv_cdf
    return np.array([quantile((rank + 0.625) / (count + 0.25)) for rank in range(count)])


def _normalized(draws: np.ndarray) -> np.ndarray:
    flat = draws.reshape(len(draws), -1)
    scores = np.empty_like(flat)
    np.put_along_axis(scores, flat.argsort(axis=1), normal_scores(flat.shape[1]), axis=1)
    return scores.reshape(draws.shape)


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance within chains, and the estimate that includes their disagreement."""
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / draws.shape[2]) + draws.mean(axis=2).var(axis=1, ddof=1)


def diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and the effective sample size for (quantities, chains, draws)."""
    n = draws.shape[2] // 2
    halves = np.concatenate([draws[..., :n], draws[..., -n:]], axis=1)
    bulk = _normalized(halves)
    within, total = _variances(bulk)
    tails = _variances(_normalized(abs(halves - np.median(halves, axis=(1, 2), keepdims=True))))
    r_hat = np.sqrt(np.maximum(total / within, tails[1] / tails[0]))

    spectrum = abs(np.fft.rfft(bulk - bulk.mean(axis=2, keepdims=True), 2 * n)) ** 2
    covariances = np.fft.irfft(spectrum.mean(axis=1))[:, : n - n % 2] / n
    correlations = 1 - (within[:, None] - covariances) / total[:, None]
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    time = 2 * np.minimum.accumulate(pairs.clip(0), axis=1).sum(axis=1) - 1
    count = halves[0].size
    return r_hat, count / np.maximum(time, 1 / np.log10(count))
