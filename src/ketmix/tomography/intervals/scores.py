"""The error of a weighted sum of counts, sum_x a_x n_x, and the interval between two such sums."""

import math
from dataclasses import dataclass

import numpy as np

from ketmix.measurements import readout
from ketmix.numerics.diagnostics import normal_scores
from ketmix.tomography.intervals.linear import HALF_COUNT, LinearModel

SAMPLES = 2**13
MAX_SKEW = 2 / math.sqrt(HALF_COUNT)
"""That of half a count alone, the most that whole counts can give."""


@dataclass(frozen=True)
class End:
    """One end of an interval, as the first three cumulants of a distribution for its value."""

    mean: float
    variance: float
    third: float

    def quantiles(self, z: np.ndarray) -> np.ndarray:
        """Of the gamma distribution with these cumulants, by Wilson and Hilferty's cube."""
        a = np.clip(self.third / (self.variance**1.5 + 1e-300), -MAX_SKEW, MAX_SKEW) / 6
        x = z - a
        # A gamma distribution ends where the cube's base is zero.
        x = np.where(a * x < -1, -1 / (a or 1), x)
        return self.mean + math.sqrt(self.variance) * (x + a * x**2 + a**2 * x**3 / 3)


def end(
    model: LinearModel, value: float, influences: np.ndarray, side: int, share: float = 1.0
) -> End:
    """The lower (`side` = -1) or upper (+1) end for a score with (batch, cells) `influences`.

    Each mean count gets a gamma distribution of shape n_x, so the score's cumulants are
    sum a^2 n and 2 sum a^3 n. As in Jeffreys' interval, half a count goes to the cells that raise
    the score and half to those that lower it, each in proportion to its share of the variance. The
    half that would move this end inwards is left out if no such count was seen, so that a perfect
    run's interval reaches one (Brown, Cai and DasGupta, Statistical Science 16, 101). The score is
    the mean of the batch's, and uses this `share` of the shots.
    """
    data, a = model.likelihood.data, influences
    calibration = 0.0
    if data.tallies is not None:
        signal = model.born.to_table(model.signal)
        tables = map(model.born.to_table, a)
        calibration = sum(readout.variance(data.tallies, signal, x) for x in tables) / len(a)
    if data.multinomial:
        a = a - model.born.by_setting(a * model.expected) / model.totals
    extra = np.zeros(a.shape)
    for sign in side, -side:
        squares = (sign * a > 0) * a**2
        half = (
            HALF_COUNT * squares * model.variances / (squares @ model.variances + 1e-300)[:, None]
        )
        seen = squares @ model.likelihood.counts >= np.vecdot(squares, half)
        extra += half * (seen | (sign == side))[:, None]
    weighted = a**2 * (model.likelihood.counts + extra)
    return End(
        value + float(np.vecdot(a, extra).mean()) / share,
        float(weighted.sum() + ((a @ model.slopes.T) ** 2).sum()) / len(a) / share + calibration,
        2 * float(np.vecdot(weighted, a).mean()) / share**2,
    )


def outermost(lows: list[End], highs: list[End], widening: float) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced quantiles of the lowest of `lows`, and of the highest of `highs`."""
    z = normal_scores(SAMPLES)

    def tail(ends: list[End]) -> list[np.ndarray]:
        return [e.mean + widening * (e.quantiles(z) - e.mean) for e in ends]

    return np.min(tail(lows), axis=0), np.max(tail(highs), axis=0)


def joined(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Quantiles of a confidence distribution, from those of its lower and its upper end.

    Beyond one standard deviation each tail is its own end's, and the middle joins the two.
    """
    return low + np.clip((normal_scores(SAMPLES) + 1) / 2, 0, 1) * (high - low)
