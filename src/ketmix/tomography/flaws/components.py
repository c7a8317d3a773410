"""Choose among families of random effects by restricted maximum likelihood.

The residuals r that no state explains have nu degrees of freedom, and are modelled as

    r ~ N(0, phi (V + sum_f t_f J_f^T J_f)),

for counting noise V, a dispersion phi >= 1, and each family's slopes J_f (Patterson and Thompson,
Biometrika 58, 545). All that matters is the Gram matrix of the rows of the J_f and of r, under
V^-1. Given the other families, let J_f's block have the eigenvalues g_i, and let s_i be r's
overlaps with its eigenvectors. Then, up to what does not depend on t,

    -2 log L = sum_i log(1 + t g_i) + nu log phi + Q / phi,   Q = r.r - sum_i t s_i^2 / (1 + t g_i).
"""

from dataclasses import dataclass

import numpy as np

PENALTY = 9.55
"""What the first family must gain in 2 log L. With none present that has a chance of 1 in 1,000,
since the gain is zero half of the time and otherwise chi-square on one degree of freedom."""
FURTHER = 2.0
"""What each further family must gain, by Akaike's criterion: one flaw makes others likely."""
SPREADS = np.geomspace(1e-4, 1, 61)
"""The values of tau that are tried, as shares of a family's largest."""
STARTS, SWEEPS = 3, 5

type Variances = dict[int, float]
"""The t of each family that is in the model, by its index."""


@dataclass(frozen=True, eq=False)
class Components:
    """gram: with r last. blocks, largest: each family's rows there, and its largest tau.
    kinds: families of one kind are rival accounts of the same flaw.
    """

    gram: np.ndarray
    blocks: list[np.ndarray]
    largest: list[float]
    kinds: list[str]
    redundancy: int

    def _precision(self, chosen: Variances) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The chosen families' rows, their roots of t, and the precision of theta over those."""
        rows = np.concatenate([np.zeros(0, int), *(self.blocks[f] for f in chosen)])
        roots = np.repeat(np.sqrt(list(chosen.values())), [len(self.blocks[f]) for f in chosen])
        return rows, roots, np.eye(len(rows)) + roots[:, None] * self.gram[rows][:, rows] * roots

    def _given(self, chosen: Variances) -> tuple[np.ndarray, float]:
        """The Gram matrix with these families counted as noise, and their cost."""
        rows, roots, precision = self._precision(chosen)
        lower = np.linalg.cholesky(precision)
        explained = np.linalg.solve(lower, roots[:, None] * self.gram[rows])
        cost = 2 * np.log(np.diagonal(lower)).sum() + FURTHER * len(chosen)
        return self.gram - explained.T @ explained, float(cost)

    def _misfit(self, squares: np.ndarray) -> np.ndarray:
        dispersion = np.maximum(squares / max(self.redundancy, 1), 1)
        return self.redundancy * np.log(dispersion) + squares / dispersion

    def _best(self, gram: np.ndarray, family: int) -> tuple[float, float]:
        """The least cost with this family added, and its t there."""
        rows = self.blocks[family]
        values, vectors = np.linalg.eigh(gram[rows][:, rows])
        t = (self.largest[family] * SPREADS[:, None]) ** 2
        grown = 1 + t * values.clip(0)
        squares = gram[-1, -1] - (t * (gram[-1, rows] @ vectors) ** 2 / grown).sum(axis=1)
        costs = np.log(grown).sum(axis=1) + self._misfit(squares) + FURTHER
        return float(costs.min()), float(t[costs.argmin(), 0])

    def _descend(self, start: Variances, free: list[int]) -> tuple[float, Variances]:
        """For one kind after another, take its best family at its best t, or take none."""
        chosen = dict(start)
        for _ in range(SWEEPS):
            before = dict(chosen)
            for kind in dict.fromkeys(self.kinds[f] for f in [*before, *free] if f in free):
                chosen = {f: t for f, t in chosen.items() if self.kinds[f] != kind}
                gram = self._given(chosen)[0]
                cost, t, best = min(
                    (*self._best(gram, f), f) for f in free if self.kinds[f] == kind
                )
                if cost < self._misfit(gram[-1, -1]):
                    chosen[best] = t
            if chosen == before:
                break
        gram, cost = self._given(chosen)
        return cost + float(self._misfit(gram[-1, -1])), chosen

    def choose(self, forced: Variances) -> Variances:
        """The likeliest model. Two flaws hide each other, so the search also starts from pairs."""
        free = [family for family in range(len(self.blocks)) if family not in forced]
        gram, cost = self._given(forced)
        alone = [(*self._best(gram, family), family) for family in free]
        null, misfit = cost + float(self._misfit(gram[-1, -1])), self._misfit(gram[-1, -1])
        starts = [forced | {f: t} for c, t, f in sorted(alone) if c + PENALTY - FURTHER < misfit]
        if gram[-1, -1] > self.redundancy + 2 * PENALTY:
            pairs = []
            for first in free:
                wide = forced | {first: (self.largest[first] / 3) ** 2}
                gram, cost = self._given(wide)
                found = [
                    (*self._best(gram, f), f) for f in free if self.kinds[f] != self.kinds[first]
                ]
                pairs += [(cost + more, wide | {second: t}) for more, t, second in found]
            starts[1:] = [pair for _, pair in sorted(pairs, key=lambda pair: pair[0])[:STARTS]]
        ends = [self._descend(start, free) for start in starts[: 1 + STARTS]]
        return min([(null - PENALTY + FURTHER, forced), *ends], key=lambda end: end[0])[1]

    def squares(self, chosen: Variances) -> float:
        """Q: the chi-square that these families leave, with their prior's share."""
        return float(self._given(chosen)[0][-1, -1])

    def dispersion(self, chosen: Variances) -> float:
        return max(self.squares(chosen) / max(self.redundancy, 1), 1.0)

    def posterior(self, chosen: Variances) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of every theta, with zeros for the families left out."""
        rows, roots, precision = self._precision(chosen)
        covariance = np.zeros((len(self.gram) - 1,) * 2)
        covariance[np.ix_(rows, rows)] = roots[:, None] * np.linalg.inv(precision) * roots
        return covariance @ self.gram[-1, :-1], covariance
