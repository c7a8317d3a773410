"""Whether the counts scatter about the model by more than counting noise."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ketmix.core.fields import Fields
from ketmix.core.records import Recordable
from ketmix.estimation.likelihood import Likelihood
from ketmix.estimation.maximum import maximize

SIGNIFICANCE = 0.01
"""The p-value below which a misfit widens the intervals."""


@dataclass(frozen=True)
class Fit(Recordable, kind="fit"):
    """Goodness of fit at the maximum-likelihood state.

    deviance: twice the log-likelihood ratio against a perfect fit; with many counts, chi-square.
    expected: its mean if the model were right; with many counts, the degrees of freedom.
    """

    deviance: float
    expected: float
    p_value: float

    @property
    def dispersion(self) -> float:
        """By how much the scatter exceeds counting noise, in variance, if significantly so."""
        return max(self.deviance / self.expected, 1.0) if self.p_value < SIGNIFICANCE else 1.0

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
            fields.fraction("p_value"),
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
    repeats = int(np.clip(2**13 // len(means), 2, 64))
    if data.multinomial:
        shares = born.to_table(means) + 1e-300
        shares /= shares.sum(axis=1, keepdims=True)
        shots = data.counts.sum(axis=1)
        whole = np.ceil(shots).clip(1)
        tables = rng.multinomial(whole.astype(int), shares, (repeats, len(shots)))
        replicas = np.array([born.to_cells(table * (shots / whole)[:, None]) for table in tables])
    else:
        replicas = rng.poisson(means, (repeats, len(means))).astype(float)
    refitted = maximize(Likelihood(data, likelihood.device, replicas), 0.05 + 1e-4 * len(means))
    expected = max(float(_deviance(replicas, likelihood.expected(refitted)).mean()), 1.0)
    deviance = max(float(_deviance(likelihood.counts, means)), 0.0)
    # Wilson and Hilferty's cube root makes chi-square normal. The simulated mean adds its variance.
    spread = math.sqrt(2 / (9 * expected) * (1 + 1 / repeats))
    z = ((deviance / expected) ** (1 / 3) - 1) / spread + spread
    return Fit(deviance, expected, math.erfc(z / math.sqrt(2)) / 2)
