"""Where the noise puts the weight that a state's leading vectors have lost.

Errors on single sites move a state into a few directions among very many. A prior that treats all
directions alike cannot afford to learn them one by one, so they are fitted first, as a few rates.
"""

import itertools
import math

import numpy as np

from ketmix.core.linalg import gram, projectors
from ketmix.measurements.labels import PAULI_OPERATORS
from ketmix.numerics.lbfgs import Lbfgs
from ketmix.tomography.likelihood import Likelihood

PENALTY = 3.0
"""The log-likelihood that each further rate must gain: three times what Akaike's criterion asks."""
WHITE = 0.02
"""The least share of the bulk that is kept for every other kind of noise."""


def bulk_shape(likelihood: Likelihood, leading: np.ndarray) -> tuple[int, np.ndarray]:
    """How many of the (d, rank) `leading` eigenvectors to keep, and the mean of the rest.

    That (d, d) mean, up to a factor, is white noise plus local errors on the first vector: none;
    depolarising, dephasing or decay alone; a rate for each kind of error; or one for each kind on
    each site, whichever the counts bear out. If those errors account for the later vectors, only
    the first is kept.
    """
    (d, most), dims = leading.shape, likelihood.data.dims
    if len(dims) == 1:
        return most, np.eye(d)
    errors = np.array([_errors(leading[:, 0], dims, site) for site in range(len(dims))])
    kinds = errors.mean(axis=0)
    vectors = projectors(leading.T)
    parts = np.array(
        [np.eye(d) / d, *vectors, kinds[:3].mean(axis=0), *kinds, *errors.reshape(-1, d, d)]
    )
    first, mixtures = 1 + most, _Mixtures(likelihood, parts)
    # None; depolarising; dephasing; decay; a rate for each kind; one for each kind on each site.
    ranges = [(0, 0), (0, 1), (3, 4), (4, 5), (1, 5), (5, len(parts) - first)]
    fits = []
    for rank, (start, stop) in itertools.product(sorted({1, most}), ranges):
        family = np.arange(first + start, first + stop)
        value, weights = mixtures.likeliest(np.append(np.arange(1 + rank), family))
        # A vector that was fitted to pure noise gains about 2d.
        score = value - PENALTY * len(family) - 2 * d * rank
        fits.append((score, rank, weights[0], np.tensordot(weights[1 + rank :], parts[family], 1)))
    _, rank, white, local = max(fits, key=lambda fit: fit[0])
    beside = np.eye(d) - gram(leading.T[:rank])
    local = beside @ local @ beside
    white = max(white, WHITE * np.trace(local).real) + 1 / likelihood.total
    return rank, local + white * np.eye(d) / d


def _errors(ket: np.ndarray, dims: tuple[int, ...], site: int) -> list[np.ndarray]:
    """The ket after X, Y, Z and decay on a qubit. A qudit is randomised, dephased or decays."""
    size = dims[site]
    tensor = ket.reshape(math.prod(dims[:site]), size, -1)
    if size == 2:
        kinds = [PAULI_OPERATORS[name][None] for name in "XYZ"]
    else:
        jumps = np.eye(size**2).reshape(-1, size, size)
        kinds = [jumps / size**0.5] * 2 + [jumps[:: size + 1]]
    kinds.append(np.diag(np.sqrt(np.arange(1, size)), 1)[None])
    return [gram((kraus[:, None] @ tensor).reshape(len(kraus), -1)) for kraus in kinds]


class _Mixtures:
    """Mixtures of some (count, d, d) states, whose rates in each cell are found once."""

    def __init__(self, likelihood: Likelihood, parts: np.ndarray) -> None:
        seen, self._total = likelihood.counts > 0, likelihood.total
        self._counts, self._background = (
            likelihood.counts[seen],
            likelihood.background[seen] + 1e-30,
        )
        self._rates = np.empty((len(parts), len(self._counts)))
        for row, part in zip(self._rates, parts, strict=True):
            row[:] = (likelihood.born(part[None])[0].clip(0) * likelihood.exposure)[seen]
        self._totals = np.array([np.vdot(likelihood.frame, part).real for part in parts])

    def likeliest(self, chosen: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-likelihood and the weights of the best mixture of the `chosen` states."""
        counts, rates, totals = self._counts, self._rates[chosen], self._totals[chosen]

        def objective(roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            means = roots**2 @ rates + self._background
            value = roots**2 @ totals - np.log(means / counts) @ counts
            slope = 2 * roots * (totals - (counts / means) @ rates.T)
            return value / self._total, slope / self._total

        run = Lbfgs(objective, np.full((1, len(chosen)), len(chosen) ** -0.5), 0.2)
        run.settle(10, 200, 0.02 / self._total)
        return -float(run.value[0]) * self._total, run.point[0] ** 2
