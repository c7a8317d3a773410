"""Where the noise puts the weight that a state's leading vectors have lost.

Errors on single sites move a state into a few directions among very many. A prior that treats all
directions alike cannot afford to learn them one by one, so they are fitted first, as a few rates.
"""

import math

import numpy as np

from ketmix.core.lbfgs import Lbfgs
from ketmix.core.linalg import dagger, gram, projectors
from ketmix.estimation.labels import PAULI_OPERATORS
from ketmix.estimation.likelihood import Likelihood

PENALTY = 3.0
"""The log-likelihood that each further rate must gain."""
WHITE = 0.05
"""The least share of the bulk that is kept for every other kind of noise."""


def bulk_shape(likelihood: Likelihood, leading: np.ndarray) -> np.ndarray:
    """The (d, d) mean, up to a factor, of what lies beside the (d, rank) `leading` eigenvectors.

    It is white noise plus local errors on the first vector: none, or one rate for all, one for each
    kind of error, or one for each kind on each site, whichever the counts bear out.
    """
    d, dims = len(leading), likelihood.data.dims
    if len(dims) == 1:
        return np.eye(d)
    errors = np.array([_errors(leading[:, 0], dims, site) for site in range(len(dims))])
    fixed = np.array([np.eye(d) / d, *projectors(leading.T)])
    families = [errors[0, :0], errors.mean(axis=(0, 1))[None], errors.mean(axis=0), errors.reshape(-1, d, d)]
    fits = [_mixture(likelihood, np.concatenate([fixed, family])) for family in families]
    best = max(range(len(fits)), key=lambda i: fits[i][0] - PENALTY * len(families[i]))
    weights, beside = fits[best][1], np.eye(d) - leading @ dagger(leading)
    local = beside @ np.tensordot(weights[len(fixed) :], families[best], 1) @ beside
    white = max(weights[0], WHITE * np.trace(local).real) + 1 / likelihood.total
    return local + white * np.eye(d) / d


def _errors(ket: np.ndarray, dims: tuple[int, ...], site: int) -> list[np.ndarray]:
    """The ket after an X, a Y and a Z error on a qubit. A qudit has one kind: it is randomised."""
    size = dims[site]
    tensor = ket.reshape(math.prod(dims[:site]), size, -1)
    if size == 2:
        return [projectors((PAULI_OPERATORS[name] @ tensor).ravel()) for name in "XYZ"]
    jumps = np.eye(size**2).reshape(-1, 1, size, size)
    return [gram((jumps @ tensor).reshape(size**2, -1)) / size] * 3


def _mixture(likelihood: Likelihood, parts: np.ndarray) -> tuple[float, np.ndarray]:
    """The log-likelihood and the weights of the likeliest mixture of these states."""
    seen = likelihood.counts > 0
    counts, background = likelihood.counts[seen], likelihood.background[seen] + 1e-30
    rates = np.empty((len(parts), len(counts)))
    for row, part in zip(rates, parts, strict=True):
        row[:] = (likelihood.born(part[None])[0].clip(0) * likelihood.exposure)[seen]
    totals = np.array([np.vdot(likelihood.frame, part).real for part in parts])

    def objective(roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = roots**2 @ rates + background
        value = roots**2 @ totals - np.log(means / counts) @ counts
        slope = 2 * roots * (totals - (counts / means) @ rates.T)
        return value / likelihood.total, slope / likelihood.total

    run, gain = Lbfgs(objective, np.full((1, len(parts)), len(parts) ** -0.5), 0.2), np.inf
    while gain > 0.02 and run.steps < 200:
        previous = run.value[0]
        run.run(10)
        gain = (previous - run.value[0]) * likelihood.total
    return -float(run.value[0]) * likelihood.total, run.point[0] ** 2
