"""L-BFGS on a batch of independent problems.

SciPy's version runs one problem, on the host, and on small problems its bookkeeping costs more
than our gradients. Here a step is one evaluation and a few matrix products, with no branch on the
data: a step that fails to descend is undone by a mask, and still teaches its curvature.
"""

from collections.abc import Callable

from ketmix.core.arrays import Array, like, namespace, to_numpy

Objective = Callable[[Array], tuple[Array, Array]]
"""Real points (batch, size) to their values (batch,) and gradients (batch, size)."""


class Lbfgs:
    """A minimisation in progress. `point` and `value` are the best so far for each problem."""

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
        self._trust = xp.ones((batch, 1), **kind)

    def run(self, steps: int) -> None:
        xp = self._xp
        moves, changes, inverse = self._moves, self._changes, self._inverse
        one = xp.ones_like(self._trust)
        for _ in range(steps):
            gradient = self._gradient[:, :, None]
            first = inverse @ (moves @ gradient)
            scaled = self._scale * (gradient - changes.mT @ first)
            second = inverse.mT @ (self._curvatures * first - changes @ scaled)
            move = (scaled + moves.mT @ second)[:, :, 0] * -self._trust

            trial = self.point + move
            value, new_gradient = self.objective(trial)
            change = new_gradient - self._gradient

            slot = self.steps % moves.shape[1]
            self.steps += 1
            moves[:, slot], changes[:, slot] = move, change
            products = moves @ change[:, :, None]
            curvature = products[:, slot : slot + 1]
            length = change[:, None, :] @ change[:, :, None]
            convex = curvature > 1e-10 * self._scale * length + 1e-30
            reciprocal = convex / xp.where(convex, curvature, 1.0)
            inverse[:, slot] = 0.0
            inverse[:, :, slot] = 0.0
            inverse[:, :, slot : slot + 1] = (inverse @ products) * -reciprocal
            inverse[:, slot, slot] = reciprocal[:, 0, 0]
            self._curvatures[:, slot] = curvature[:, 0]
            self._scale = xp.where(convex, curvature / (length + 1e-37), self._scale)

            better = value < self.value
            accepted = better[:, None]
            self.point = xp.where(accepted, trial, self.point)
            self._gradient = xp.where(accepted, new_gradient, self._gradient)
            self.value = xp.where(better, value, self.value)
            # Without curvature to learn from, longer steps are the only way off a saddle.
            grown = xp.where(convex[:, 0], xp.minimum(4 * self._trust, one), 3 * self._trust)
            self._trust = xp.where(accepted, grown, 0.3 * self._trust)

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
