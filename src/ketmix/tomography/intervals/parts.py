"""Split the shots at random, and estimate the state from each set of the parts."""

import itertools

import numpy as np

from ketmix.core.linalg import dagger, onto_simplex

PARTS = 4
"""The first only chooses, which costs sqrt(4/3) in spread. Each further part doubles the work."""


class Sets:
    """The sets of parts that come first in every order of the parts, or in just one order.

    choosing: row S averages over the parts in the set S. The last set has them all.
    scoring: row S averages over the parts that follow S. The last scores the shots that chose.
    weights: each set's, in the mean over the orders.
    """

    def __init__(self, every_order: bool) -> None:
        sets = np.array(list(itertools.product([0.0, 1.0], repeat=PARTS)))[1:]
        sets = sets if every_order else np.tri(PARTS)
        self.sizes = sets.sum(axis=1)
        self.choosing = sets / self.sizes[:, None]
        following = 1 - sets[:-1] if every_order else np.eye(PARTS)[1:]
        self.scoring = np.vstack([following / following.sum(axis=1)[:, None], self.choosing[-1]])
        alike = np.array([(size == self.sizes).sum() for size in self.sizes[:-1]])
        self.weights = 1 / (PARTS - 1) / alike


def split(counts: np.ndarray) -> np.ndarray:
    """(PARTS, cells) counts that add up to `counts`. The same counts always split alike."""
    rng, whole = np.random.default_rng(0), np.floor(counts)
    parts = rng.multinomial(whole.astype(int), np.full(PARTS, 1 / PARTS)).T.astype(float)
    parts[rng.integers(PARTS, size=len(counts)), np.arange(len(counts))] += counts - whole
    return parts


def _with_spectrum(vectors: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (vectors * (values / values.sum(axis=-1, keepdims=True))[..., None, :]) @ dagger(vectors)


def _shrunk(
    values: np.ndarray, errors: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The level b of each spectrum, and by how much each eigenvalue truly exceeds it.

    Noise of Frobenius norm `error` spreads equal eigenvalues b over a semicircle of radius
    R = 2 error / sqrt(d). One that stands out at b + x is best put back at b + sqrt(x^2 - R^2), and
    the others at b (Gavish and Donoho, arXiv:1405.7511). The trace fixes b, which is found by
    bisection from `least` up.
    """
    d, errors = values.shape[1], errors[:, None] + 1e-12

    def excess(level: np.ndarray) -> np.ndarray:
        return np.sqrt(((values - level).clip(0) ** 2 - 4 * errors**2 / d).clip(0))

    low, high = np.minimum(least[:, None], 1 / d), np.full(errors.shape, 1 / d)
    for _ in range(50):
        middle = (low + high) / 2
        over = d * middle + excess(middle).sum(axis=1, keepdims=True) > 1
        low, high = np.where(over, low, middle), np.where(over, middle, high)
    return high, excess(high)


def smoothed(estimates: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """States from (batch, d, d) linear `estimates`, with the eigenvalues in the noise levelled.

    The level is kept above its own error, error / d^2, since many gradients diverge at zero.
    """
    values, vectors = np.linalg.eigh(estimates)
    return _with_spectrum(vectors, np.add(*_shrunk(values, errors, errors / values.shape[1] ** 2)))


def roughened(estimate: np.ndarray, error: float, fewest: bool = False) -> np.ndarray:
    """As `smoothed`, but the weight in the noise is placed as close to the estimate as it can be.

    That is a projection onto a simplex (Smolin, Gambetta and Smith, arXiv:1106.5458), which
    gathers the weight in a few directions, as the truth may have done unseen. For the `fewest`
    directions, each is filled up to R / 2, below which an eigenvalue stays inside the semicircle.
    """
    values, vectors = np.linalg.eigh(estimate)
    (level,), (excess,) = _shrunk(values[None], np.array([error]), np.zeros(1))
    # The eigenvalue that shows as b + x is b + (x + sqrt(x^2 - R^2)) / 2.
    clear = np.where(excess > 0, (values + level + excess) / 2, 0)
    hidden = onto_simplex(values[excess == 0][::-1], weight := max(1 - clear.sum(), 0))
    if fewest:
        filled = np.cumsum(hidden.clip(error / len(values) ** 0.5))
        hidden = np.diff(filled.clip(max=weight), prepend=0)
    clear[excess == 0] = hidden[::-1]
    return _with_spectrum(vectors, clear)
