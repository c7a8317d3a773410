"""Coordinates in which the posterior is close to Gaussian, and its energy in them."""

from dataclasses import dataclass

import numpy as np

from ketmix.core.arrays import Array, as_complex, as_real, namespace, to_numpy
from ketmix.core.linalg import dagger
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.priors.densities import Density


@dataclass(frozen=True, eq=False)
class Walkers:
    """The chains' (chains, d, columns) factors F of W = F F^dagger, and their bulk's log scale."""

    factors: np.ndarray
    log_scales: np.ndarray

    def triangles(self, basis: np.ndarray) -> np.ndarray:
        """The Cholesky factor of each W in `basis`."""
        lower = dagger(np.linalg.qr(dagger(self.factors) @ basis, mode="r"))
        return lower * np.sign(np.linalg.diagonal(lower))[:, None].conj()


class Chart:
    """W = U T T^dagger U^dagger, with U a fixed eigenbasis and T lower triangular.

    The coordinates are the logarithms of T's diagonal, its other entries, and the log scale t of
    the prior's bulk. Column j of T is measured in units of exp(follow[j] t / 2). A column that only
    the prior constrains must follow the scale, or the posterior is a funnel that no step size fits.
    """

    def __init__(
        self, likelihood: Likelihood, prior: Density, basis: np.ndarray, follow: np.ndarray
    ) -> None:
        self.likelihood, self.prior, self.basis, self.follow = likelihood, prior, basis, follow
        d, c = self._shape = len(basis), len(follow)
        rows, columns = np.tril_indices(d, -1, c)
        below = 2 * (rows * c + columns)
        self.slots = np.concatenate([2 * (c + 1) * np.arange(c), below, below + 1])
        """Where each coordinate goes in T's interleaved real and imaginary parts."""
        self.size = len(self.slots) + prior.free_scale
        put = likelihood.device.put
        self._slots, self._follow = put(self.slots), put(follow / 2)
        self._exact, self._rough = (
            (model, put(basis.astype(model.dtype)), put(dagger(basis).astype(model.dtype)))
            for model in (likelihood, likelihood.rough)
        )
        # The prior's powers of the diagonal and the Jacobian are linear in the logarithms.
        linear = np.zeros(self.size)
        linear[:c] = -prior.powers
        linear[-1] -= follow @ (prior.powers / 2 + d - 1 - np.arange(c))
        self._linear = put(linear)
        limits = np.full(self.size, 1e8)
        limits[:c], limits[len(self.slots) :] = 25, 50
        self._limits = put(limits)

    def encode(self, walkers: Walkers) -> np.ndarray:
        c = self._shape[1]
        lower = walkers.triangles(self.basis)
        lower *= np.exp(-walkers.log_scales[:, None, None] * self.follow / 2)
        point = as_real(lower.reshape(len(lower), -1).copy())[:, self.slots]
        point[:, :c] = np.log(point[:, :c])
        return np.hstack([point, walkers.log_scales[:, None]])[:, : self.size]

    def decode(self, point: Array) -> Walkers:
        log_scales = to_numpy(point[:, -1]) * self.prior.free_scale
        return Walkers(self.basis @ to_numpy(self.triangle(point)[0]), log_scales)

    def triangle(self, point: Array) -> tuple[Array, Array]:
        """T, and the unit of each of its columns."""
        xp, (d, c) = namespace(point), self._shape
        flat = xp.zeros((point.shape[0], 2 * d * c), dtype=point.dtype, device=point.device)
        flat[:, self._slots] = point[:, : len(self.slots)]
        flat[:, :: 2 * (c + 1)][:, :c] = xp.exp(point[:, :c])
        units = xp.exp(point[:, -1:, None] * self._follow)
        return as_complex(flat).reshape((-1, d, c)) * units, units

    def __call__(self, point: Array, value: bool = True) -> tuple[Array, Array]:
        """The energy, which is minus the log posterior density, and its gradient.

        Without `value` the gradient may be rough. That only steers a trajectory, whose end is
        accepted or rejected by the exact energy.
        """
        xp, c = namespace(point), self._shape[1]
        # A trajectory that blows up must end in a rejection.
        given, point = point, xp.where(xp.abs(point) < self._limits, point, 0.0)
        lower, units = self.triangle(point)
        likelihood, basis, inverse = self._exact if value else self._rough
        factor = basis @ xp.astype(lower, basis.dtype, copy=False)
        energy, force = likelihood(factor @ dagger(factor), value)
        prior_energy, pull, for_scale = self.prior(lower, point[:, -1])
        pull += inverse @ (force @ factor)
        slope = xp.zeros_like(point)
        slope[:, : len(self.slots)] = as_real((pull * (2 * units)).reshape((point.shape[0], -1)))[
            :, self._slots
        ]
        slope[:, :c] *= xp.exp(point[:, :c])
        if self.prior.free_scale:
            slope[:, -1] = for_scale + xp.real(xp.vecdot(lower, pull, axis=-2)) @ (2 * self._follow)
        slope += self._linear
        if not value:
            return None, slope
        energy += prior_energy + point @ self._linear
        return xp.where(xp.all(given == point, axis=1), energy, xp.inf), slope
