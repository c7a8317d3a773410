"""Search over where the CNOTs go, for a circuit that packs states onto its first qubits."""

import numpy as np

from ketmix.circuits.ansatz import Ansatz, Pair, index_groups, least_squares
from ketmix.compression.problem import Problem
from ketmix.core.checks import Progress
from ketmix.core.linalg import gram
from ketmix.core.metrics import entropies

MAX_COLUMNS = 64
PATIENCE = 24
"""Moves without a gain before the search starts afresh."""


class Packer:
    """Minimises the weight that a unitary leaves outside the latent qubits.

    That is a sum of squares, so each layout is settled in a few Gauss-Newton steps.
    """

    def __init__(self, problem: Problem, pairs: list[Pair], rng: np.random.Generator) -> None:
        kept = min(problem.rank, MAX_COLUMNS)
        self._columns = problem.basis[:, :kept] * np.sqrt(problem.spectrum[:kept])
        self._latent, self._pairs, self._rng = problem.latent, pairs, rng
        self._enough = 1.002 * problem.spectrum[problem.latent : kept].sum() + 1e-16
        self._steps = 0
        # Most CNOTs are tried between the qubits that the states correlate most, such as
        # neighbours.
        self._close = sorted(pairs, key=self._shared_information)[
            1 - len(problem.basis).bit_length() :
        ]
        d, free = len(problem.basis), min(kept, problem.latent)
        self.most_cnots = free * (d - problem.latent) * 3 // 5 + 4
        """More than the unitary has parameters for."""

    def step_work(self, cnots: int) -> float:
        """Rough operations in one step, with the interpreter's overhead in the same unit."""
        (d, s), angles = self._columns.shape, 4 * cnots + 16
        return 3e5 * angles + angles * d * s * (2 * angles + 12 * d + 200) + angles**3

    def _pair(self) -> Pair:
        pairs = self._close if self._rng.random() < 0.75 else self._pairs
        return pairs[self._rng.integers(len(pairs))]

    def _shared_information(self, pair: Pair) -> float:
        def entropy(*wires: int) -> float:
            groups = index_groups(len(self._columns).bit_length() - 1, wires)
            return float(entropies(gram(self._columns[groups].reshape(len(groups), -1).T)))

        return entropy(pair[0]) + entropy(pair[1]) - entropy(*pair)

    def _settle(self, start: Ansatz, steps: int, stall: float) -> tuple[Ansatz, float]:
        ansatz, error, taken = least_squares(
            start,
            lambda a: a(self._columns)[self._latent :],
            lambda a: a.jacobian(self._columns, self._latent),
            steps,
            self._enough,
            stall,
        )
        self._steps += taken + 1
        return ansatz, error

    def search(self, cnots: int, work: float, progress: Progress) -> Ansatz:
        """Random layouts, then moves of one CNOT at a time from the best of them."""
        rng, width = self._rng, len(self._columns).bit_length() - 1
        limit = self._steps + np.clip(work / self.step_work(cnots), 40, 400 + 200 * cnots)
        found: list[tuple[Ansatz, float]] = []

        def going(error: float) -> bool:
            return error > self._enough and self._steps < limit

        while not found or going(min(error for _, error in found)):
            starts: list[tuple[Ansatz, float]] = []
            while not starts or (len(starts) < 6 and going(starts[-1][1])):
                layout = tuple(self._pair() for _ in range(cnots))
                starts.append(self._settle(Ansatz.random(width, layout, rng), 40, 0.03))
            best, error = min(starts, key=lambda pair: pair[1])
            idle = 0
            while cnots and idle < PATIENCE and going(error):
                old, new = rng.integers(cnots, size=2).tolist()
                moved = best.without(old).inserted(new, self._pair())
                trial, value = self._settle(moved, 25, 0.05)
                idle = 0 if value < 0.99 * error else idle + 1
                if value < error:
                    best, error = trial, value
                if progress:
                    progress(f"placing {cnots} CNOTs: weight {error:.3g} lost")
            found.append((best, error))
        return self._settle(min(found, key=lambda pair: pair[1])[0], 60, 1e-3)[0]
