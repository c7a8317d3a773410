"""Random states in any dimension."""

import numpy as np

from ketmix.core import checks
from ketmix.core.checks import Seed
from ketmix.core.ensemble import Ensemble
from ketmix.core.linalg import dagger, ginibre, haar_isometries, normalize, trace

KINDS = ("haar", "hilbert-schmidt", "bures", "mixed-rank")
BLOCK_ENTRIES = 2**16
"""Matrices are drawn a megabyte at a time. Changing this changes what a seed gives."""


def random_states(kind: str, d: int, size: int, rng: Seed = None) -> Ensemble:
    """`size` random states of dimension `d`.

    "haar" gives uniform kets. "hilbert-schmidt" and "bures" give density matrices from those
    measures. "mixed-rank" gives equally many of each rank r from 1 to d, with r uniform numbers,
    normalised, as eigenvalues and Haar-random eigenvectors.

    The matrices are A A^dagger / tr(A A^dagger), with A = G for Hilbert-Schmidt and (1 + U) G for
    Bures, where G is a (d, d) complex Gaussian matrix and U a Haar-random unitary.

    >>> km.sources.random_states("bures", 3, 10, rng=0).states.shape
    (10, 3, 3)
    """
    checks.choice("kind", kind, KINDS)
    d, size = checks.integer("d", d, 2), checks.integer("size", size, 1)
    rng = checks.generator(rng)
    checks.memory(f"{size} states", 40 * size * d ** (1 if kind == "haar" else 2))
    if kind == "haar":
        return Ensemble.unchecked(normalize(ginibre(rng, size, d)))
    states = np.empty((size, d, d), dtype=complex)
    ranks = rng.permutation((np.arange(size) + rng.integers(d)) % d + 1)
    step = max(BLOCK_ENTRIES // d**2, 1)
    for start in range(0, size, step):
        factors = _factors(kind, d, ranks[start : start + step], rng)
        block = factors @ dagger(factors)
        states[start : start + step] = block / trace(block)[:, None, None]
    return Ensemble.unchecked(states)


def _factors(kind: str, d: int, ranks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count = len(ranks)
    if kind == "hilbert-schmidt":
        return ginibre(rng, count, d, d)
    unitaries = haar_isometries(rng, count, d, d)
    if kind == "bures":
        return (np.eye(d) + unitaries) @ ginibre(rng, count, d, d)
    return unitaries * np.sqrt(rng.random((count, d)) * (np.arange(d) < ranks[:, None]))[:, None]
