"""The last digits of the maximum of a convex quadratic form over isometries X.

With G the form's gradient, X <- polar(G) never lowers it (Reimpell and Werner, Phys. Rev. Lett. 94,
080501, 2005). It compares no values, so it goes on where they agree to rounding, which a dual bound
needs: the bound's gap is of first order in X's error, and the value's is of second.
"""

from collections.abc import Callable

import numpy as np

from ketmix.core.linalg import nearest_isometry

GAP = 1e-10
"""The ascent ends at a gap this small."""
ROUNDING = 1e-13
"""Added to a bound, for each dimension, to cover the rounding in its eigenvalues."""
WINDOW, PATIENCE = 10, 100
"""Steps between bounds, and windows in which the gap must fall by a tenth."""


def certified(
    isometry: np.ndarray,
    gradient: Callable[[np.ndarray], np.ndarray],
    excess: Callable[[np.ndarray], float],
    steps: float,
) -> tuple[np.ndarray, float]:
    """A better isometry, and a proved upper bound on the form.

    The dual point is the Hermitian part Y of X^dagger G, whose trace is the value. `excess(Y)` is
    the least t for which Y + t I is feasible, and the bound is the trace of that. The steps have
    Nesterov's momentum, restarted where it opposes them (O'Donoghue and Candes, arXiv:1204.3982).
    """
    d, bound, gaps, move, age = isometry.shape[1], np.inf, [], 0 * isometry, 0
    best, highest = isometry, -np.inf
    while True:
        dual = isometry.conj().T @ gradient(isometry)
        dual = (dual + dual.conj().T) / 2
        if (value := np.trace(dual).real) > highest - ROUNDING:
            best, highest = isometry, value
        bound = min(bound, value + d * (excess(dual) + ROUNDING))
        gaps.append(bound - highest)
        stalled = len(gaps) > PATIENCE and gaps[-1] > 0.9 * gaps[-PATIENCE]
        if gaps[-1] < GAP + d * ROUNDING or stalled or len(gaps) * WINDOW > steps:
            return best, float(bound)
        for _ in range(WINDOW):
            ahead = isometry + age / (age + 3) * move
            new = nearest_isometry(gradient(ahead))
            move, isometry = new - isometry, new
            age = (age + 1) * (np.vdot(new - ahead, move).real > 0)
