"""Move single CNOTs to any place and any pair, which pays on a few qubits."""

import numpy as np

from ketmix.circuits.ansatz import Ansatz, Pair, least_squares
from ketmix.circuits.growth import Fitted

CLOSE_SHARE = 0.75
"""Of the CNOTs that are tried, those between the qubits that the states correlate most."""
TEMPERATURE = 0.15
"""A move that raises the log of the lost weight by x is taken with probability exp(-x / this).
On the six-spin chain that loses several times less than taking only gains, or than restarts."""
PLATEAU = 20
"""After so many moves that tie, to 1%, and none that gains, the walk starts afresh at random."""


class Mover:
    """Minimises the weight ||<not 0|_trash U C||^2 that is lost, for the (2^n, rank) `columns` C.

    That is a sum of squares, so each layout is settled in a few Gauss-Newton steps.
    """

    def __init__(
        self, columns: np.ndarray, k: int, strengths: dict[Pair, float], rng: np.random.Generator
    ) -> None:
        self._columns, self._latent, self._rng = columns, 2**k, rng
        self._pairs = sorted(strengths, key=strengths.__getitem__, reverse=True)
        self._walker: Fitted | None = None
        self._record = np.inf
        self._close = self._pairs[: len(columns).bit_length() - 1]

    def step_work(self, cnots: int) -> float:
        """Rough operations in one step, with the interpreter's overhead in the same unit."""
        (d, s), angles = self._columns.shape, 4 * cnots + 16
        return 3e5 * angles + angles * d * s * (2 * angles + 12 * d + 200) + angles**3

    def _with_another(self, ansatz: Ansatz) -> Ansatz:
        pairs = self._close if self._rng.random() < CLOSE_SHARE else self._pairs
        place = int(self._rng.integers(len(ansatz.layout) + 1))
        return ansatz.inserted(place, pairs[self._rng.integers(len(pairs))])

    def improved(self, best: Fitted, cnots: int, work: float, enough: float) -> Fitted:
        """The best found with `cnots`, by a Metropolis walk that goes on from the last call's."""
        steps = work / self.step_work(cnots)
        walker = best if self._walker is None or best.lost < self._record else self._walker
        level = 0
        while steps > 0 and best.lost > enough:
            # A circuit that is too short is topped up, and a full one has a CNOT moved.
            ansatz = walker.ansatz
            if level >= PLATEAU:
                layout = tuple(
                    self._pairs[i] for i in self._rng.integers(len(self._close), size=cnots)
                )
                ansatz, level = Ansatz.random(ansatz.width, layout, self._rng), 0
                walker = Fitted(ansatz, np.inf)
            if len(ansatz.layout) == cnots:
                ansatz = ansatz.without(int(self._rng.integers(cnots)))
            while len(ansatz.layout) < cnots:
                ansatz = self._with_another(ansatz)
            ansatz, lost, taken = least_squares(
                ansatz,
                lambda a: a(self._columns)[self._latent :],
                lambda a: a.jacobian(self._columns, self._latent),
                25,
                enough,
                0.05,
            )
            steps -= taken + 1
            level = 0 if lost < 0.99 * walker.lost else level + (lost < 1.01 * walker.lost)
            if lost < walker.lost * np.exp(TEMPERATURE * self._rng.exponential()):
                walker = Fitted(ansatz, lost)
            best = min(best, walker, key=lambda fitted: fitted.lost)
        self._walker, self._record = walker, best.lost
        return best
