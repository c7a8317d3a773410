"""Priors over continuous states, as energies on the Cholesky factor T of W = rate * rho.

Each is invariant under scaling W, so the rate gets a log-flat prior and is independent of the
state. The flat measure on W is the flat one on T times T_jj^(2 (d - j) - 1) for each column j.
"""

from collections.abc import Callable

import numpy as np

from ketmix.core.arrays import Array, Device, namespace
from ketmix.core.linalg import dagger

WALL = 4
"""Times d: the stiffness of the wall under a leading eigenvalue, enough to outweigh the d - 1
dimensions of its direction."""


class Density:
    """A prior whose density has the factor T_jj^(powers[j] - 1), which the caller applies.

    `free_scale` says whether it also has a log scale t to sample.
    """

    free_scale = False

    def __init__(self, powers: np.ndarray, degree: float) -> None:
        self.powers, self.degree = powers, degree

    def __call__(self, lower: Array, log_scale: Array) -> tuple[Array, Array, Array]:
        """The energy, its gradient for the conjugate of (chains, d, columns) T, and that for t."""
        xp = namespace(lower)
        weight = xp.sum(xp.real(xp.vecdot(lower, lower)), axis=1)
        return self.degree * xp.log(weight), (self.degree / weight)[:, None, None] * lower, 0.0


def hilbert_schmidt(d: int) -> Density:
    return Density(2.0 * np.arange(d, 0, -1), d * d)


def haar(d: int) -> Density:
    """One column, whose first entry's phase has been integrated out."""
    return Density(np.array([2.0]), d)


class Bures(Density):
    """The flat measure over the product of (x_i + x_j)^(1/2), for all pairs of eigenvalues."""

    def __init__(self, d: int) -> None:
        super().__init__(hilbert_schmidt(d).powers, d * d / 2)

    def __call__(self, lower: Array, log_scale: Array) -> tuple[Array, Array, Array]:
        xp = namespace(lower)
        energy, gradient, _ = super().__call__(lower, log_scale)
        values, vectors = xp.linalg.eigh(dagger(lower) @ lower)
        values = xp.abs(values) + 1e-30
        sums = values[:, :, None] + values[:, None, :]
        gradient += lower @ ((vectors * xp.sum(1 / sums, axis=2)[:, None]) @ dagger(vectors))
        return energy + xp.sum(xp.log(sums), axis=(1, 2)) / 2, gradient, 0.0


class Adaptive(Density):
    """A few leading vectors, each uniform in direction, over a bulk of scale exp(t).

    The bulk is Hilbert-Schmidt, stretched so that row i of T has the variance `variances[i]`.
    The shares of the vectors and of the bulk are uniform on their simplex, so the counts decide
    how pure the state is. A soft wall holds each leading T_jj^2 above `floors[j]`. Without it an
    eigenvalue that the counts clearly show can melt into the bulk, because a uniform prior charges
    for every dimension of its direction, and the posterior then has two modes.
    """

    free_scale = True

    def __init__(self, variances: np.ndarray, floors: np.ndarray, device: Device) -> None:
        d = len(variances)
        self.variances, self._precisions = variances, device.put(1 / variances[:, None])
        rank, lengths = len(floors), np.arange(d, 0.0, -1)
        self.bulk = np.arange(d) >= rank
        super().__init__(np.where(self.bulk, 2 * lengths, 2), rank + 1)
        self._bulk = device.put(self.bulk.astype(float))
        self._leading = device.put(~self.bulk * (lengths - 1))
        self._floors = device.put(np.sqrt(np.pad(floors, (0, d - rank))))
        self._freedom = (d - rank) ** 2
        self._identity = device.put(np.eye(d))

    def __call__(self, lower: Array, log_scale: Array) -> tuple[Array, Array, Array]:
        xp, d = namespace(lower), lower.shape[-1]
        norms = xp.real(xp.vecdot(lower, lower, axis=-2))
        weight = xp.sum(norms, axis=1, keepdims=True)
        stiffness = xp.exp(-log_scale)[:, None] * self._bulk
        whitened = lower * self._precisions
        bulk = xp.vecdot(xp.real(xp.vecdot(lower, whitened, axis=-2)), stiffness)
        share = norms @ self._bulk
        diagonal = xp.real(xp.linalg.diagonal(lower))
        depths = xp.log(xp.maximum(self._floors, diagonal) / diagonal)
        energy = xp.log(norms) @ self._leading + self.degree * xp.log(weight[:, 0]) + bulk
        energy += self._freedom * log_scale - xp.log(share) + WALL * d * xp.vecdot(depths, depths)
        pulls = self._leading / norms + self.degree / weight - self._bulk / share[:, None]
        gradient = lower * pulls[:, None] + whitened * stiffness[:, None]
        gradient -= self._identity * (WALL * d * depths / diagonal)[:, None]
        return energy, gradient, self._freedom - bulk


NAMED: dict[str, Callable[[int], Density]] = {
    "hilbert-schmidt": hilbert_schmidt,
    "bures": Bures,
    "haar": haar,
}
