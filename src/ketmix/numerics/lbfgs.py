"""L-BFGS on a batch of independent problems.

A step is x <- x - alpha H g, for the gradient g. H is the inverse Hessian in the compact form of
Byrd, Nocedal and Schnabel (1994), from the last moves S and changes of gradient Y, as columns:

    H = (I - S R^-T Y^T) gamma (I - Y R^-1 S^T) + S R^-T D R^-1 S^T,

with R the upper triangle of S^T Y, D its diagonal, and gamma = s.y / y.y for the latest pair.
There is no line search and no branch on the data: a step that fails to descend is undone by a
mask, shrinks alpha, and still teaches its curvature.

SciPy's L-BFGS-B runs one problem at a time, and only on the host. On a single problem the two are
about level, but on the solver's batches of eight starts it takes 2.4 to 3.1 times as long
(benchmarks/libraries.py). The batches and the GPU are why this one is kept.
"""

from collections.abc import Callable

import numpy as np

from ketmix.core.arrays import Array, like, namespace, to_numpy

Objective = Callable[[Array], tuple[Array, Array]]
"""Real points (batch, size) to their values (batch,) and gradients (batch, size)."""

SHRINK, RECOVER, EXTEND = 0.3, 4, 3
"""Heuristic factors on alpha: after a failed step, a good one (up to 1), and a good concave one."""
LEAST_CURVATURE = 1e-10
"""A pair is used only if s.y exceeds this times gamma y.y, which keeps H positive definite."""
TINY_CURVATURE, TINY = 1e-30, 1e-37
"""Floors that keep the divisions finite in single precision, whose range ends near 1e-38."""


class Lbfgs:
    """A minimisation in progress. `point` and `value` are the best so far for each problem.

    `start` is (batch, size), `step` is the first gamma, and `memory` counts the pairs (s, y) kept.

    >>> run = Lbfgs(lambda x: (((x - 1) ** 2).sum(axis=1), 2 * (x - 1)), np.zeros((1, 2)))
    >>> run.run(10)
    >>> run.point.round(6)
    array([[1., 1.]])
    """

    def __init__(self, objective: Objective, start: Array, step: float = 1.0, memory: int = 12):
        xp = self._xp = namespace(start)
        batch, size = start.shape
        self.objective = objective
        self.point = start
        self.value, self._gradient = objective(start)
        self.steps = 0
        kind = {"dtype": start.dtype, "device": start.device}
        self._moves = xp.zeros((batch, memory, size), **kind)
        self._changes = xp.zeros((batch, memory, size), **kind)
        # The inverse of the triangular matrix of products move_i . change_j, i no later than j.
        self._inverse = xp.zeros((batch, memory, memory), **kind)
        self._curvatures = xp.zeros((batch, memory, 1), **kind)
        self._scale = xp.full((batch, 1, 1), step, **kind)
        self._alpha = xp.ones((batch, 1), **kind)

    def run(self, steps: int) -> None:
        xp = self._xp
        moves, changes, inverse = self._moves, self._changes, self._inverse
        one = xp.ones_like(self._alpha)
        for _ in range(steps):
            gradient = self._gradient[:, :, None]
            first = inverse @ (moves @ gradient)
            scaled = self._scale * (gradient - changes.mT @ first)
            second = inverse.mT @ (self._curvatures * first - changes @ scaled)
            move = (scaled + moves.mT @ second)[:, :, 0] * -self._alpha

            trial = self.point + move
            value, new_gradient = self.objective(trial)
            change = new_gradient - self._gradient
            if xp is not np:
                # Where NumPy would raise, a device gives NaN. That must stay out of the memory.
                change = xp.where(xp.isfinite(value)[:, None], change, xp.zeros_like(one))

            slot = self.steps % moves.shape[1]
            self.steps += 1
            moves[:, slot], changes[:, slot] = move, change
            products = moves @ change[:, :, None]
            curvature = products[:, slot : slot + 1]
            length = change[:, None, :] @ change[:, :, None]
            convex = curvature > LEAST_CURVATURE * self._scale * length + TINY_CURVATURE
            reciprocal = convex / xp.where(convex, curvature, 1.0)
            inverse[:, slot] = 0.0
            inverse[:, :, slot] = 0.0
            inverse[:, :, slot : slot + 1] = (inverse @ products) * -reciprocal
            inverse[:, slot, slot] = reciprocal[:, 0, 0]
            self._curvatures[:, slot] = curvature[:, 0]
            self._scale = xp.where(convex, curvature / (length + TINY), self._scale)

            better = value < self.value
            accepted = better[:, None]
            self.point = xp.where(accepted, trial, self.point)
            self._gradient = xp.where(accepted, new_gradient, self._gradient)
            self.value = xp.where(better, value, self.value)
            # Without curvature to learn from, longer steps are the only way off a saddle.
            grown = xp.where(
                convex[:, 0], xp.minimum(RECOVER * self._alpha, one), EXTEND * self._alpha
            )
            self._alpha = xp.where(accepted, grown, SHRINK * self._alpha)

    def settle(self, window: int, limit: float, absolute: float, relative: float = 0.0) -> None:
        """Step up to `limit`, until `window` steps lower the mean value by little."""
        while self.steps < limit:
            previous = self.value
            self.run(window)
            gain = to_numpy(previous - self.value).mean()
            if not gain > absolute + relative * to_numpy(self.value).mean():
                return

    def keep(self, indices: list[int]) -> None:
        """Go on with these problems only."""
        chosen = like(self.point, indices)
        for name, array in vars(self).items():
            if isinstance(array, type(self.point)):
                setattr(self, name, self._xp.take(array, chosen, axis=0))
