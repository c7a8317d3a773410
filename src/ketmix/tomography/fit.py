"""Whether the counts scatter about the model by more than counting noise."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from ketmix.core.arrays import Device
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

    def notes(self, widening: float) -> list[str]:
        if self.p_value is None:
            return [
                "No test of fit is possible, since no count is redundant. Drift or miscalibration "
                "would not show, and the intervals leave them out. Measure more settings to test."
            ]
        action = f"Errors are taken as {widening:.2f} times larger for it"
        note = (
            "The counts scatter more than the model allows. "
            f"{action if widening > 1 else 'Intervals ignore it'}; look for drift or "
            "miscalibration."
        )
        return [note] * (self.dispersion > 1)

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


def _deviances(counts: np.ndarray, means: np.ndarray) -> np.ndarray:
    ratios = np.where(counts > 0, counts, 1) / np.where(counts > 0, means.clip(1e-200), 1)
    return 2 * (counts * np.log(ratios) - counts + means)


def residuals(data: Grid) -> np.ndarray:
    """The signed roots of the deviances at the maximum, for the settings of the `Counts`."""
    likelihood = Likelihood(data, Device())
    counts, means = likelihood.counts, likelihood.expected(maximize(likelihood, 1e-2)[0])
    roots = np.sign(counts - means) * np.sqrt(_deviances(counts, means).clip(0))
    return data.born.to_table(roots)[data.places]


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
    replicas = born.to_cells(tables)
    refitted = maximize(Likelihood(data, likelihood.device, replicas), 0.05 + 1e-4 * len(means))
    simulated = _deviances(replicas, likelihood.expected(refitted)).sum(axis=1)
    expected = max(float(simulated.mean()), 1.0)
    deviance = max(float(_deviances(likelihood.counts, means).sum()), 0.0)
    if data.shifts is not None:
        # With its prior's share added, a fitted parameter takes no degree of freedom away.
        deviance += float(data.shifts @ data.shifts)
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
    picks = data.settings.T
    traces = [np.einsum("soaa->so", s).real[i] for s, i in zip(data.effects, picks, strict=True)]
    traces = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), traces)
    settings, outcomes = np.nonzero(measured & (traces > 0))
    tied = measured.any(axis=1).sum() - data.inputs**2 if data.multinomial else 0
    if len(settings) - tied > min(data.dim**2, MAX_RANKED):
        return True
    overlaps = np.ones((len(settings),) * 2)
    places = np.unravel_index(outcomes, [site.shape[1] for site in data.effects])
    for site, setting, outcome in zip(data.effects, picks[:, settings], places, strict=True):
        rows = pack(site[setting, outcome])
        overlaps *= rows @ rows.T
    return bool(np.linalg.matrix_rank(overlaps, hermitian=True) < len(settings) - tied)
