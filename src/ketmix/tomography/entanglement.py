"""Whether the counts show entanglement, and with what confidence."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketmix.core.linalg import projectors
from ketmix.core.results import LEVEL, Result
from ketmix.tomography.intervals.estimate import Estimate

CONFIDENCE = 0.99
"""By default, a separable state is called entangled in at most 1 - CONFIDENCE of the runs."""
EVERY_CUT_UP_TO = 5
"""Beyond this many sites, only each site against the rest is tested by default."""
Cut = tuple[int, ...]


def cuts_of(n: int) -> list[Cut]:
    """Each split of n sites once, as its smaller side."""
    sides = (side for k in range(1, n // 2 + 1) for side in itertools.combinations(range(n), k))
    return [side for side in sides if 2 * len(side) < n or side[0] == 0]


def biseparable_bounds(dims: tuple[int, ...], kets: np.ndarray) -> np.ndarray:
    """The most fidelity that a mixture of products, across any cuts, has with each of `kets`.

    That is the largest squared Schmidt coefficient (Bourennane et al., quant-ph/0309043).
    """
    bounds = np.zeros(len(kets))
    for side in cuts_of(len(dims)):
        tensor = np.moveaxis(kets.reshape(-1, *dims), np.add(side, 1), range(1, len(side) + 1))
        matrices = tensor.reshape(len(kets), math.prod(dims[site] for site in side), -1)
        bounds = np.maximum(bounds, np.linalg.matrix_norm(matrices, ord=2) ** 2)
    return bounds


def own_witness(dims: tuple[int, ...], states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fidelity with each state's leading vector less its bound, with that witness's slope.

    Any vector gives a valid witness, so one that other shots chose can be scored like a tangent.
    """
    values, vectors = np.linalg.eigh(states)
    return values[:, -1] - biseparable_bounds(dims, vectors[..., -1]), projectors(vectors[..., -1])


@dataclass(frozen=True, eq=False, repr=False)
class Entanglement(Result):
    """What `Posterior.entanglement` found. A verdict of False means not shown, and not separable.

    negativities: for each cut that was tested, by the sites on one side.
    witness: the fidelity in excess of any biseparable state's; None where no witness applies.
    level: the confidence that every verdict of True is right, all together.

    >>> table = {a + b: [25] * 4 for a in "XYZ" for b in "XYZ"}
    >>> km.estimate(km.Counts.from_pauli(table), rng=0).entanglement().entangled
    {(0,): False}
    """

    sites: int
    negativities: dict[Cut, Estimate]
    witness: Estimate | None
    level: float

    def _confidence(self, figure: Estimate) -> float:
        """That the figure is above zero, allowing for the number of tests as Bonferroni does."""
        tests = len(self.negativities) + (self.witness is not None)
        return max(1 - tests * figure.chance_at_most(1e-9), 0.0)

    @property
    def genuine_confidence(self) -> float | None:
        return None if self.witness is None else self._confidence(self.witness)

    @property
    def genuine(self) -> bool:
        """Whether genuine multipartite entanglement is shown."""
        return (self.genuine_confidence or 0) >= self.level

    @property
    def confidences(self) -> dict[Cut, float]:
        """That each cut is entangled. Genuine entanglement implies that all are."""
        least = self.genuine_confidence or 0
        return {cut: max(self._confidence(n), least) for cut, n in self.negativities.items()}

    @property
    def entangled(self) -> dict[Cut, bool]:
        """Whether entanglement is shown across each cut."""
        return {cut: confidence >= self.level for cut, confidence in self.confidences.items()}

    def _name(self, cut: Sequence[int]) -> str:
        rest = [site for site in range(self.sites) if site not in cut]
        return "|".join(",".join(map(str, side)) for side in (cut, rest))

    def _verdict(self, confidence: float) -> str:
        shown = f"entangled, with confidence {math.floor(min(confidence, 0.9999) * 1e4) / 100:g}%"
        return shown if confidence >= self.level else "entanglement is not shown"

    def headline(self) -> str:
        shown, at = sum(self.entangled.values()), f"at {100 * self.level:g}% confidence"
        if self.genuine:
            return f"The state has genuine {self.sites}-party entanglement, {at}."
        if not shown:
            return f"The counts do not show entanglement {at}."
        return f"The state is entangled across {shown} of {len(self.entangled)} cuts, {at}."

    def rows(self, level: float = LEVEL) -> list[tuple[str, str]]:
        shown = {cut: figure.describe(level) for cut, figure in self.negativities.items()}
        rows = [
            (f"cut {self._name(cut)}", f"{self._verdict(c)}; negativity {shown[cut]}")
            for cut, c in self.confidences.items()
        ]
        if self.witness is not None:
            verdict = self._verdict(self._confidence(self.witness))
            rows.append(("genuine", f"{verdict}; witness {self.witness.describe(level)}"))
        return rows

    def notes(self) -> list[str]:
        note = "No witness of genuine entanglement applies. Give a pure, entangled target."
        return [note] * (self.witness is None and self.sites > 2)

    def figures(self) -> dict[str, Any]:
        cuts = {
            self._name(cut): {"entangled": confidence >= self.level, "confidence": confidence}
            for cut, confidence in self.confidences.items()
        }
        genuine = {"entangled": self.genuine, "confidence": self.genuine_confidence}
        return {"level": self.level, "cuts": cuts, "genuine": self.witness and genuine}
