"""Coordinates in which the posterior is close to Gaussian, and its energy in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketmix.core.arrays import Array, as_complex, as_real, namespace, to_numpy
from ketmix.core.linalg import dagger
from ketmix.numerics.density import Energy, Finish
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.priors.densities import Density

MAX_ENTRY, MAX_LOGARITHM = 1e8, 25
"""W is near one, so a coordinate past these has blown up, though its square cannot yet overflow."""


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
    """The state as a block of the log-density: W = rate * rho = U T T^dagger U^dagger.

    U is a fixed (d, d) eigenbasis, and T is (d, columns) and lower triangular. The coordinates are
    the logarithms of T's diagonal, its other entries, and the log scale t of the prior's bulk.
    Column j is measured in units of exp(centring[j] t / 2). That is the partial non-centring of
    Papaspiliopoulos, Roberts and Skold (arXiv:0708.3797): 1 for a column that only the prior
    constrains, where the posterior would otherwise be a funnel, and 0 for one that the counts fix.
    """

    def __init__(
        self, likelihood: Likelihood, prior: Density, basis: np.ndarray, centring: np.ndarray
    ) -> None:
        self.likelihood, self.prior, self.basis, self.centring = likelihood, prior, basis, centring
        d, c = self._shape = len(basis), len(centring)
        rows, columns = np.tril_indices(d, -1, c)
        below = 2 * (rows * c + columns)
        self.slots = np.concatenate([2 * (c + 1) * np.arange(c), below, below + 1])
        """Where each coordinate goes in T's interleaved real and imaginary parts."""
        self.size = len(self.slots) + prior.free_scale
        put = likelihood.device.put
        self._slots, self._centring = put(self.slots), put(centring / 2)
        self._exact, self._rough = (
            (put(basis.astype(model.dtype)), put(dagger(basis).astype(model.dtype)))
            for model in (likelihood, likelihood.rough)
        )
        # The prior's powers of the diagonal and the Jacobian are linear in the logarithms.
        linear = np.zeros(self.size)
        linear[:c] = -prior.powers
        linear[-1] -= centring @ (prior.powers / 2 + d - 1 - np.arange(c))
        self._linear = put(linear)
        limits = np.full(self.size, MAX_ENTRY)
        limits[:c], limits[len(self.slots) :] = MAX_LOGARITHM, 2 * MAX_LOGARITHM
        self._limits = put(limits)

    def encode(self, walkers: Walkers) -> np.ndarray:
        c = self._shape[1]
        lower = walkers.triangles(self.basis)
        lower *= np.exp(-walkers.log_scales[:, None, None] * self.centring / 2)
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
        units = xp.exp(point[:, -1:, None] * self._centring)
        return as_complex(flat).reshape((-1, d, c)) * units, units

    def __call__(self, point: Array, value: bool = True) -> tuple[Array, Finish]:
        """W, and how to finish the energy and its gradient from the likelihood's gradient for W.

        Without `value` the gradient may be rough. That only steers a trajectory, whose end is
        accepted or rejected by the exact energy.
        """
        xp, c = namespace(point), self._shape[1]
        # A trajectory that blows up must end in a rejection.
        given, point = point, xp.where(xp.abs(point) < self._limits, point, 0.0)
        lower, units = self.triangle(point)
        basis, inverse = self._exact if value else self._rough
        factor = basis @ xp.astype(lower, basis.dtype, copy=False)

        def finish(energy: Array, force: Array) -> tuple[Array, Array]:
            prior_energy, pull, for_scale = self.prior(lower, point[:, -1])
            pull += inverse @ (force @ factor)
            flat = as_real((pull * (2 * units)).reshape((point.shape[0], -1)))
            slope = xp.zeros_like(point)
            slope[:, : len(self.slots)] = flat[:, self._slots]
            slope[:, :c] *= xp.exp(point[:, :c])
            if self.prior.free_scale:
                stretch = xp.real(xp.vecdot(lower, pull, axis=-2))
                slope[:, -1] = for_scale + stretch @ (2 * self._centring)
            slope += self._linear
            if not value:
                return None, slope
            energy += prior_energy + point @ self._linear
            return xp.where(xp.all(given == point, axis=1), energy, xp.inf), slope

        return factor @ dagger(factor), finish

    @cached_property
    def energy(self) -> Energy:
        """Minus the log posterior density, with this state as the only block."""

        def coupling(states: Sequence[Array], value: bool) -> tuple[Array, list[Array]]:
            energy, force = (self.likelihood if value else self.likelihood.rough)(states[0], value)
            return energy, [force]

        return Energy([self], coupling)
