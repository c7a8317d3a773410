"""The likelihood of counts, without ever forming the measurement's matrix."""

import math
from functools import cached_property

import numpy as np

from ketmix.core import bayes
from ketmix.core.arrays import Array, Device, namespace
from ketmix.tomography import marginal
from ketmix.tomography.grid import Grid


class Likelihood:
    """Independent Poisson counts, as a function of W = rate * rho.

    This is also the multinomial likelihood: a setting's effects sum to the identity, so the
    Poisson one is that times a function of the rate alone. The exposures are scaled to put the
    rate near one. `replicas`, (batch, cells), stand in for the counts: one set for each W.

    For a process that keeps the trace, a penalty holds the input's marginal.
    """

    def __init__(
        self,
        data: Grid,
        device: Device,
        replicas: np.ndarray | None = None,
        dtype: type = complex,
    ) -> None:
        self.data, self.device, self.dtype = data, device, dtype
        self.born = data.born
        plain = device.xp is np and dtype is complex
        self._born = self.born if plain else data.born_on(device, dtype)
        self.counts, exposure, self.background = (
            self.born.to_cells(table) for table in (data.counts, data.exposure, data.background)
        )
        frame = self.born.adjoint(exposure[None])[0]
        self.total = data.total
        self._signal = max(self.total - self.background.sum(), math.sqrt(self.total))
        scale = self._signal * data.dim / np.trace(frame).real
        self.exposure, self.frame = scale * exposure, scale * frame
        self.replicas = counts = self.counts[None] if replicas is None else replicas
        self.batch = len(counts)
        seen = (counts > 0) & (exposure > 0)
        divisor = np.where(seen, self.exposure, 1)
        real = np.finfo(dtype).dtype
        self._counts = device.put((counts * seen).astype(real))
        self._offset = device.put(np.where(seen, self.background / divisor + 1e-30, 1).astype(real))
        self._ideal = device.put(np.where(seen, divisor / np.where(seen, counts, 1), 1))
        self._frame = device.put(self.frame.astype(dtype))

    @cached_property
    def rough(self) -> Likelihood:
        """This likelihood in single precision, where that is faster and fit to steer by."""
        if self.data.dim < 16 or self.data.counts.max() > 1e5:
            return self
        return Likelihood(self.data, self.device, dtype=np.complex64)

    def __call__(self, states: Array, value: bool = True) -> tuple[Array, Array]:
        """Minus the log-likelihood, up to a constant, and its gradient, for (batch, d, d) W."""
        xp = namespace(states)
        rates = xp.abs(self._born(states))
        rates += self._offset
        gradient = self._frame - self._born.adjoint(self._counts / rates)
        stray: Array = 0.0
        if self.data.inputs > 1:
            stray, slope = marginal.penalty(
                states, self.data.inputs, marginal.STIFFNESS * self.total
            )
            gradient += slope
        if not value:
            return None, gradient
        expected = xp.vecdot(self._frame.reshape((1, -1)), states.reshape((states.shape[0], -1)))
        surprise = xp.vecdot(xp.log(rates * self._ideal), self._counts)
        return xp.real(expected) - self.total - surprise + stray, gradient

    def expected(self, states: np.ndarray) -> np.ndarray:
        """The mean count of each cell, for one W or a stack of them on the host."""
        rates = self.born(states.reshape(-1, *states.shape[-2:])).reshape(*states.shape[:-2], -1)
        return self.exposure * rates.clip(0) + self.background

    def profile(self, states: np.ndarray) -> np.ndarray:
        """The log-likelihood of each state at its best rate; -inf if it rules a count out."""
        shapes = bayes.possible(self.born(states)) * self.exposure
        totals = shapes.sum(axis=1, keepdims=True) + 1e-300
        rates = self._signal / totals
        for _ in range(30 * self.background.any()):
            shares = rates * shapes / (rates * shapes + self.background + 1e-300)
            rates = (shares @ self.counts)[:, None] / totals
        means, seen = rates * shapes + self.background, self.counts > 0
        return bayes.logarithms(means[:, seen]) @ self.counts[seen] - means.sum(axis=1)

    def at_best_rate(self, state: np.ndarray) -> np.ndarray:
        """`state` scaled to expect as many counts as were seen."""
        return state * self._signal / np.vdot(self.frame, state).real
