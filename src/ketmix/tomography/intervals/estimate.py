"""One estimated figure."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ketmix.core import checks
from ketmix.core.printing import plus_minus
from ketmix.core.results import Summary, attributes

RESOLUTION = 0.25
"""In spreads. A search over the states that fit is held back by its penalty, and stalls this near
a limit, where the figure's slope vanishes. Such an end is put at the limit."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A figure's distribution, as weighted `samples`, and the `limits` that physics puts on it.

    fixed: False if the measurements leave it open, and its interval spans the states that fit.

    >>> km.Estimate(np.linspace(0, 1, 101)).interval(0.8)
    (0.1, 0.9)
    """

    samples: np.ndarray
    weights: np.ndarray | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)
    fixed: bool = True

    @property
    def _centre(self) -> float:
        return float(np.average(self.samples, weights=self.weights))

    @property
    def mean(self) -> float:
        """The mean of the samples that physics allows."""
        allowed = abs(self._moved - self.allowed_samples) < 1e-9
        weights = allowed * (1 if self.weights is None else self.weights)
        return float(np.average(self.allowed_samples, weights=weights if weights.any() else None))

    @property
    def std(self) -> float:
        spread = math.sqrt(np.average((self.samples - self._centre) ** 2, weights=self.weights))
        return min(spread, (self.limits[1] - self.limits[0]) / 2)

    @property
    def _moved(self) -> np.ndarray:
        """A centre past a limit is moved back to it, so that no interval shrinks to nothing."""
        return self.samples + (np.clip(self._centre, *self.limits) - self._centre)

    @property
    def allowed_samples(self) -> np.ndarray:
        """The samples, with those past a limit put at it."""
        return self._moved.clip(*self.limits)

    def interval(self, level: float = 0.9) -> tuple[float, float]:
        """The central interval that holds the figure with probability `level`."""
        tail = (1 - checks.number("level", level, 0, 1)) / 2
        low, high = np.quantile(
            self.allowed_samples, [tail, 1 - tail], method="inverted_cdf", weights=self.weights
        )
        near, (least, most) = 0 if self.fixed else RESOLUTION * self.std, self.limits
        return (
            float(least if low - least < near else low),
            float(most if most - high < near else high),
        )

    def describe(self, level: float = 0.9) -> str:
        low, high = (plus_minus(end, self.std).split()[0] for end in self.interval(level))
        return f"{plus_minus(self.mean, self.std)}  ({100 * level:g}%: {low} to {high})"

    def __repr__(self) -> str:
        return self.describe()


def with_estimates(
    summary: Summary, found: dict[str, Estimate], subject: str, level: float
) -> Summary:
    """`summary` led by these figures, the first of which is called `subject` in its sentence."""
    rows = [(name, estimate.describe(level)) for name, estimate in found.items()]
    figures = {
        name: {**attributes(estimate, "mean std fixed"), "interval": list(estimate.interval(level))}
        for name, estimate in found.items()
    }
    unfixed = ", ".join(name for name, estimate in found.items() if not estimate.fixed)
    note = f"The measurements do not fix the {unfixed}. Quote the interval."
    verdict = "" if summary.quotable else "NOT CONVERGED. "
    return replace(
        summary,
        sentence=f"{verdict}The {subject} is {rows[0][1].replace('  ', ' ')}.",
        table=rows + summary.table,
        cautions=summary.cautions + [note] * bool(unfixed),
        figures=figures | {"level": level} | summary.figures,
    )
