"""What `Shadow.expectations` returns."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ketmix.core import checks
from ketmix.core.printing import Printable
from ketmix.numerics.diagnostics import normal_scores
from ketmix.tomography.intervals.estimate import Estimate
from ketmix.tomography.intervals.scores import SAMPLES

SHOWN = 12
"""The strings that print."""
UNMEASURED = "unmeasured"


@dataclass(frozen=True, eq=False, repr=False)
class Expectations(Printable):
    """Many Pauli strings' means, as arrays. One that no setting measured has NaN, and never zero.

    shots: how many measured each. `many[i]` is one of them as an `Estimate`.

    >>> shadow = km.shadow(km.Counts.from_pauli({"ZZ": [45, 5, 5, 45]}))
    >>> many = shadow.expectations(["ZZ", "X0"])
    >>> many.mean, many.measured
    (array([0.8, nan]), array([ True, False]))
    """

    names: list[str]
    mean: np.ndarray
    std: np.ndarray
    shots: np.ndarray

    @property
    def measured(self) -> np.ndarray:
        return self.shots > 0

    def __len__(self) -> int:
        return len(self.names)

    def _ends(self, index: slice | int, z: np.ndarray | float) -> np.ndarray:
        """Wilson's: the mu for which (mean - mu)^2 = z^2 (q - mu^2) / N, for the mean square q."""
        mean, std, n = self.mean[index], self.std[index], self.shots[index].clip(1e-300)
        square = n * std**2 + (mean * n / (n + 1)) ** 2
        with np.errstate(invalid="ignore"):
            reach = np.sqrt((n * (square - mean**2) + z**2 * square).clip(0))
        return np.where(std == 0, mean, (n * mean + z * reach) / (n + z**2))

    def interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and the upper ends."""
        z = NormalDist().inv_cdf(0.5 + checks.number("level", level, 0, 1 - 1e-12) / 2)
        return self._ends(slice(None), -z), self._ends(slice(None), z)

    def __getitem__(self, index: int) -> Estimate:
        if not self.measured[index]:
            raise ValueError(f"{self.names[index]} is {UNMEASURED}: no setting has its letters")
        return Estimate(self._ends(index, normal_scores(SAMPLES)))

    def headline(self) -> str:
        missing = len(self) - int(self.measured.sum())
        return (
            f"{len(self):,} Pauli string{'s' * (len(self) > 1)}"
            + f", of which {missing:,} {UNMEASURED}" * bool(missing)
            + "."
        )

    def rows(self) -> list[tuple[str, str]]:
        shown = enumerate(self.names[:SHOWN])
        rows = [(name, repr(self[i]) if self.measured[i] else UNMEASURED) for i, name in shown]
        return rows + [("...", f"and {len(self) - SHOWN:,} more")] * (len(self) > SHOWN)
