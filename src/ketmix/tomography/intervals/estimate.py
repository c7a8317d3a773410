"""One estimated figure."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ketmix.core import checks
from ketmix.core.printing import plus_minus
from ketmix.core.results import Summary, attributes
from ketmix.numerics.diagnostics import normal_scores
from ketmix.tomography.intervals.scores import SAMPLES, End, joined

RESOLUTION = 0.25
"""In spreads: an end this near a limit is put at it. That cures the dip of Jeffreys' interval at
one count (Brown, Cai and DasGupta), and a search over the states that fit stalls there. A fixed
figure's end near zero stays, since it is the evidence of entanglement."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A figure's distribution, as weighted `samples`, and the `limits` that physics puts on it.

    fixed: False if the measurements leave it open, and its interval spans the states that fit.
    core: the values about which the lower and the upper end scatter, if not the median.

    `first - second` is the difference between two independent runs' figures.

    >>> km.Estimate(np.linspace(0, 1, 101)).interval(0.8)
    (0.1, 0.9)
    """

    samples: np.ndarray
    weights: np.ndarray | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)
    fixed: bool = True
    core: tuple[float, float] | None = None

    @property
    def _centre(self) -> float:
        return float(np.average(self.samples, weights=self.weights))

    @property
    def mean(self) -> float:
        """The samples' mean, or the limit that it has passed."""
        return float(np.clip(self._centre, *self.limits))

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
        near, (least, most) = RESOLUTION * self.std, self.limits
        return (
            float(least if low - least < near and (least or not self.fixed) else low),
            float(most if most - high < near else high),
        )

    def chance_at_most(self, value: float) -> float:
        """One minus the confidence that the figure is above `value`."""
        return float(np.average(self.allowed_samples <= value, weights=self.weights))

    def mapped(self, rising: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """A function of the figure that never falls."""
        limits, core = (rising(np.array(pair, float)) for pair in (self.limits, self._core))
        return Estimate(rising(self._moved), self.weights, tuple(limits), self.fixed, tuple(core))

    @property
    def _core(self) -> np.ndarray:
        if self.core is None:
            return np.repeat(self._quantiles(np.array([0.5])), 2)
        return np.array(self.core) + (np.clip(self._centre, *self.limits) - self._centre)

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        return np.quantile(self._moved, levels, method="inverted_cdf", weights=self.weights)

    def up_to(self, high: Estimate) -> Estimate:
        """A figure that is only known to lie between this bound and another."""
        levels = (np.arange(SAMPLES) + 0.5) / SAMPLES
        samples = np.sort(joined(self._quantiles(levels), high._quantiles(levels)))
        return Estimate(samples, fixed=False, core=(self._core[0], high._core[1]))

    def __neg__(self) -> Estimate:
        (least, most), core = self.limits, self.core and (-self.core[1], -self.core[0])
        return Estimate(-self.samples, self.weights, (-most, -least), self.fixed, core)

    def __sub__(self, other: Estimate | float) -> Estimate:
        """Each end's distances from its cores add in quadrature, and the cores themselves add.

        That is the method of Zou and Donner (Statistics in Medicine 27, 1693), with a core for
        each end, so that an allowance for bias is never averaged away.
        """
        if not isinstance(other, Estimate):
            shift = checks.number("what is subtracted", other, -math.inf)
            return self.mapped(lambda values: values - shift)
        levels, pair = (np.arange(SAMPLES) + 0.5) / SAMPLES, (self, -other)
        z, cores = normal_scores(SAMPLES), np.array([e._core for e in pair])
        outer = np.array([e._quantiles(levels) for e in pair]) - np.where(
            z < 0, *cores.T[..., None]
        )
        # Within one deviation the samples join the two tails, so each tail is continued there.
        edge = np.searchsorted(z, [-1, 1])
        inner = np.where(z < 0, *outer[:, edge].T[..., None]) * z
        reach = np.sign(z) * np.hypot(*np.where(abs(z) < 1, inner, outer))
        low, high = cores.sum(axis=0)
        limits = np.add(self.limits, pair[1].limits)
        samples = joined(low + reach, high + reach)
        return Estimate(samples, None, tuple(limits), self.fixed and other.fixed, (low, high))

    def describe(self, level: float = 0.9) -> str:
        low, high = (plus_minus(end, self.std).split()[0] for end in self.interval(level))
        return f"{plus_minus(self.mean, self.std)}  ({100 * level:g}%: {low} to {high})"

    def __repr__(self) -> str:
        return self.describe()


def from_cumulants(
    mean: float, variance: float, third: float, freedom: float = math.inf
) -> Estimate:
    """With exactly this mean. A variance with few degrees of `freedom` gives Student's tails."""
    z = normal_scores(SAMPLES)
    z = z + (z**3 + z) / (4 * freedom)  # Fisher's expansion of Student's t.
    samples = End(0.0, variance, third).quantiles(z)
    return Estimate(mean + samples - samples.mean())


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
    summary = summary.after(rows, [note] * bool(unfixed), **figures, level=level)
    return replace(summary, sentence=f"{verdict}The {subject} is {rows[0][1].replace('  ', ' ')}.")
