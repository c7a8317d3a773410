"""Whether the counts scatter about the model by more than counting noise."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from ketmix.core.fields import Fields
from ketmix.core.linalg import pack
from ketmix.core.records import Recordable
from ketmix.measurements import readout
from ketmix.tomography.grid import Grid
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.maximum import maximize

SIGNIFICANCE = 0.01
"""The p-value below which a misfit widens the intervals."""
SIMULATED_CELLS, REPEATS = 2**13, (2, 64)
"""The simulations cost about one fit of this many cells. Their error is part of the test."""
MAX_RANKED = 2048
"""More counts than this are taken to have some redundancy, without finding their rank."""


@dataclass(frozen=True)
class Fit(Recordable, kind="fit"):
    """Goodness of fit at the maximum-likelihood state.

    deviance: twice the log-likelihood ratio against a perfect fit; with many counts, chi-square.
    expected: its mean if the model were right; with many counts, the degrees of freedom.
    p_value: None if some state could fit any counts near these, which leaves nothing to test.
    """

    deviance: float
    expected: float
    p_value: float | None

    @property
    def dispersion(self) -> float:
        """By how much the scatter exceeds counting noise, in variance, if significantly so."""
        misfit = self.p_value is not None and self.p_value < SIGNIFICANCE
        return max(self.deviance / self.expected, 1.0) if misfit else 1.0

    def describe(self) -> str:
        if self.p_value is None:
            return "no test is possible"
        return f"deviance {self.deviance:.1f}, expected {self.expected:.1f}, p = {self.p_value:.2g}"

    def to_record(self) -> dict[str, Any]:
        return {
            "deviance": self.deviance,
            "expected_deviance": self.expected,
            "p_value": self.p_value,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        return cls(
            fields.number("deviance"),
            fields.number("expected_deviance", 1),
            fields.optional("p_value", fields.fraction),
        )


def _deviance(counts: np.ndarray, means: np.ndarray) -> np.ndarray:
    ratios = np.where(counts > 0, counts, 1) / np.where(counts > 0, means.clip(1e-200), 1)
    return 2 * (counts * np.log(ratios) - counts + means).sum(axis=-1)


def goodness_of_fit(likelihood: Likelihood, state: np.ndarray) -> Fit:
    """Compare the deviance at the maximum `state` with those of refitted simulations of it.

    Counting degrees of freedom would be wrong where counts are few or the state is near pure.
    """
    data, born, means = likelihood.data, likelihood.born, likelihood.expected(state)
    rng = np.random.default_rng(0)
    repeats = int(np.clip(SIMULATED_CELLS // len(means), *REPEATS))
    tables = np.array([born.to_table(means)] * repeats)
    if data.tallies is not None:
        tables = np.array([readout.redrawn(data.tallies, table, rng).clip(0) for table in tables])
    if data.multinomial:
        shots = data.counts.sum(axis=1)
        whole, shares = np.ceil(shots).clip(1), tables + 1e-300
        tables = rng.multinomial(whole.astype(int), shares / shares.sum(axis=2, keepdims=True))
        tables = tables * (shots / whole)[:, None]
    else:
        tables = rng.poisson(tables).astype(float)
    replicas = np.array([born.to_cells(table) for table in tables])
    refitted = maximize(Likelihood(data, likelihood.device, replicas), 0.05 + 1e-4 * len(means))
    simulated = _deviance(replicas, likelihood.expected(refitted))
    expected = max(float(simulated.mean()), 1.0)
    deviance = max(float(_deviance(likelihood.counts, means)), 0.0)
    # Wilson and Hilferty's cube root makes chi-square normal. The simulated mean adds its variance.
    spread = math.sqrt(2 / (9 * expected))
    if data.tallies is not None:
        spread = max(spread, float(np.cbrt(simulated / expected).std(ddof=1)))
    spread *= math.sqrt(1 + 1 / repeats)
    z = ((deviance / expected) ** (1 / 3) - 1) / spread + spread
    p_value = math.erfc(z / math.sqrt(2)) / 2
    # With no redundancy, counts can still be ones that no positive state gives.
    return Fit(deviance, expected, p_value if p_value < SIGNIFICANCE or _redundant(data) else None)


def _redundant(data: Grid) -> bool:
    """Whether some of the counts would follow from the others, were there no noise."""
    measured = data.exposure > 0
    traces = reduce(np.kron, [np.einsum("soaa->so", site).real for site in data.effects])
    settings, outcomes = np.nonzero(measured & (traces > 0))
    tied = measured.any(axis=1).sum() - 1 if data.multinomial else 0
    if len(settings) - tied > min(data.dim**2, MAX_RANKED):
        return True
    overlaps = np.ones((len(settings),) * 2)
    places = (
        np.unravel_index(index, [site.shape[axis] for site in data.effects])
        for axis, index in enumerate((settings, outcomes))
    )
    for site, setting, outcome in zip(data.effects, *places, strict=True):
        rows = pack(site[setting, outcome])
        overlaps *= rows @ rows.T
    return bool(np.linalg.matrix_rank(overlaps, hermitian=True) < len(settings) - tied)
