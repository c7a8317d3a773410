"""Hamiltonian Monte Carlo on a batch of chains (Neal, arXiv:1206.1901).

For the energy U and a unit normal momentum p, leapfrog steps follow H = U(x) + p^2 / 2 with
dx = B p dt, where B B^T is the inverse mass matrix. The end is accepted with probability
min(1, exp(H_start - H_end)). Points are (chains, size).
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ketmix.core.arrays import Array, Device, namespace

MAX_LEAPS = 1000
LEAST_DRAWS = 100
"""Of each chain, before it is first judged."""
ACCEPTANCE = 0.82
"""Near Stan's default of 0.8, above the optimum of 0.65 for a margin in stiff spots."""
GROUP_SIZE = 10_000
"""Coordinates in a group of chains, below which a thread costs more than it saves."""


class OverBudgetError(Exception):
    """The chains would need more gradients than they were allowed."""


@dataclass
class Tuning:
    """The step and a trajectory's mean duration, in whitened coordinates, and the work so far.

    patience: the gradients that may be taken, with `LEAST_DRAWS` trajectories still to come.
    """

    step: float = 0.2
    duration: float = 1.8
    gradients: int = 0
    patience: float = math.inf

    @property
    def leaps(self) -> float:
        return min(self.duration / self.step, MAX_LEAPS)


class Chains:
    """Chains on `energy`. `whitening` maps unit normals to steps: a diagonal, or rows."""

    def __init__(
        self,
        energy: Callable[[Array, bool], tuple[Array, Array]],
        start: np.ndarray,
        whitening: np.ndarray,
        rng: np.random.Generator,
        device: Device,
        threads: int,
    ) -> None:
        self.energy, self.rng, self.device, self.threads = energy, rng, device, threads
        # Large chains run in groups, side by side. The groups do not depend on the threads, so
        # neither does the result.
        count, size = start.shape
        group = max(GROUP_SIZE // size, 1) if device.xp is np else count
        self._groups = [slice(first, first + group) for first in range(0, count, group)]
        self.point = device.put(start)
        self._whitening = device.put(whitening)
        self._value, gradient = energy(self.point, True)
        self._gradient = self._pull(gradient)

    def _push(self, momentum: Array) -> Array:
        return (
            momentum @ self._whitening if self._whitening.ndim == 2 else momentum * self._whitening
        )

    def _pull(self, gradient: Array) -> Array:
        return (
            gradient @ self._whitening.mT
            if self._whitening.ndim == 2
            else gradient * self._whitening
        )

    @np.errstate(all="ignore")
    def _leapfrog(
        self, point: Array, momentum: Array, gradient: Array, step: Array, leaps: int
    ) -> tuple[Array, ...]:
        """The last point, with its total energy, its potential energy and its gradient."""
        momentum = momentum - step / 2 * gradient
        for leap in range(1, leaps + 1):
            point = point + self._push(step * momentum)
            value, gradient = self.energy(point, leap == leaps)
            gradient = self._pull(gradient)
            momentum = momentum - (step if leap < leaps else step / 2) * gradient
        return point, value + namespace(point).vecdot(momentum, momentum) / 2, value, gradient

    def advance(self, tuning: Tuning) -> Array:
        """One trajectory for each chain. Returns their acceptance probabilities."""
        xp, rng, count = namespace(self.point), self.rng, self.point.shape[0]
        if tuning.gradients + LEAST_DRAWS * tuning.leaps > tuning.patience:
            raise OverBudgetError
        # Varying the length breaks resonances; short steps now and then free a chain in a stiff
        # spot.
        leaps = math.ceil(tuning.leaps * rng.uniform(0.5, 1.3))
        tuning.gradients += leaps
        step = self.device.put(
            tuning.step
            * rng.uniform(0.7, 1.2, (count, 1))
            * np.where(rng.random((count, 1)) < 0.05, 0.3, 1)
        )
        momentum = self.device.put(rng.standard_normal(tuple(self.point.shape)))
        before = self._value + xp.vecdot(momentum, momentum) / 2

        def integrate(rows: slice) -> tuple[Array, ...]:
            return self._leapfrog(
                self.point[rows], momentum[rows], self._gradient[rows], step[rows], leaps
            )

        if len(self._groups) == 1:
            point, after, value, gradient = integrate(slice(None))
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                point, after, value, gradient = map(
                    xp.concat, zip(*pool.map(integrate, self._groups), strict=True)
                )
        finite = xp.isfinite(after)
        gain = xp.where(finite, before - xp.where(finite, after, 0.0), -xp.inf)
        chance = xp.exp(xp.minimum(gain, xp.zeros_like(gain)))
        accepted = self.device.put(rng.random(count)) < chance
        self.point = xp.where(accepted[:, None], point, self.point)
        self._gradient = xp.where(accepted[:, None], gradient, self._gradient)
        self._value = xp.where(accepted, value, self._value)
        return chance

    def adapt(self, tuning: Tuning, iterations: int) -> Array:
        """Tune the step size. Returns the (iterations, chains, size) points on the way."""
        xp, points, logs = namespace(self.point), [], []
        for iteration in range(iterations):
            chances = self.advance(tuning)
            points.append(self.point)
            excess = float(xp.mean(chances)) - ACCEPTANCE
            tuning.step = min(tuning.step * math.exp(excess * 1.5 / math.sqrt(1 + iteration)), 1.5)
            logs.append(math.log(tuning.step))
        tuning.step = math.exp(np.mean(logs[iterations // 2 :]))
        return xp.stack(points)
