"""Share shots among settings, and foresee the error that they will give.

The best linear estimate of a figure is sum_x a_x n_x. If setting s has N_s shots and adds the
variance v_s, then for the same estimator N_s proportional to sqrt(N_s v_s) is best (Neyman's
allocation). The a_x are then found afresh, and each round lowers the variance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ketmix.core import checks
from ketmix.core.arrays import Device
from ketmix.core.linalg import projectors
from ketmix.measurements.apparatus import Apparatus
from ketmix.measurements.counts import Counts
from ketmix.measurements.preparations import prepared
from ketmix.measurements.tally import Tally
from ketmix.planning.settings import Settings
from ketmix.tomography.grid import Grid
from ketmix.tomography.intervals.linear import LinearModel
from ketmix.tomography.likelihood import Likelihood

KEPT = 0.1
"""Every setting keeps this much of an equal share, since the guess may be wrong."""
LEAST_NOISE = 0.02
"""The white noise that the shares allow for, so that they do not rest on a perfect guess."""
MAX_ROUNDS, GAIN = 40, 1e-3
"""The rounds end when one lowers the variance by less than this share."""
MAX_SHOTS = 10**13


@dataclass(frozen=True, eq=False)
class Forecast:
    """What the settings of `template` would show of `state`."""

    template: Grid
    state: np.ndarray

    @classmethod
    def of(cls, settings: Settings, preparations: list[str], state: np.ndarray) -> Self:
        """Each of the `settings`, after each of any `preparations`."""
        povms = {name: projectors(basis.T) for name, basis in settings.bases.items()}
        picks, apparatus = Apparatus.named(list(settings.shares), povms)
        names = [name for name in preparations for _ in picks]
        picks = np.tile(picks, (len(preparations) or 1, 1))
        run = Tally(picks, np.arange(len(picks)), 0 * picks, np.ones(len(picks))), apparatus
        return cls(Grid.of(Counts(*(prepared(run, names, None) if names else run))), state)

    @property
    def count(self) -> int:
        return len(self.template.places)

    @cached_property
    def _chances(self) -> np.ndarray:
        born = self.template.born
        return born.to_table(born(self.state[None])[0]).clip(0)

    def grid(self, shots: np.ndarray) -> Grid:
        """With exactly the mean counts."""
        exposure = self.template.spread(shots[:, None])
        return replace(self.template, counts=exposure * self._chances, exposure=exposure)

    def shares(self, operator: np.ndarray, total: int) -> np.ndarray:
        """Of `total` shots, for the least error of tr(operator rho)."""
        d = len(self.state)
        noise = max(LEAST_NOISE - 1 + np.linalg.eigvalsh(self.state)[-1], 0)
        noisy = replace(self, state=(1 - noise) * self.state + noise * np.eye(d) / d)
        shots, last = np.full(self.count, total / self.count), math.inf
        for _ in range(MAX_ROUNDS):
            model = LinearModel(Likelihood(noisy.grid(shots), Device()), noisy.state)
            terms = model.influences(operator[None], 1e-3) ** 2 * model.variances
            variances = model.born.to_table(terms[0]).sum(axis=1)[self.template.places]
            if not variances.sum() < (1 - GAIN) * last:
                break
            shots, last = _with_floor(np.sqrt(shots * variances), total), variances.sum()
        return shots / total


def _with_floor(weights: np.ndarray, total: int) -> np.ndarray:
    """max(floor, c * weights), with the c that makes the sum `total`."""
    floor, largest = max(KEPT * total / len(weights), 1), np.sort(weights)[::-1] + 1e-300
    others = np.arange(len(weights))[::-1]
    return np.maximum(weights * ((total - floor * others) / np.cumsum(largest)).min(), floor)


def check_shots(shots: int | None, settings: int) -> None:
    if checks.integer("shots", shots, 1, MAX_SHOTS) < settings:
        raise ValueError(f"shots was {shots}; the {settings} settings need at least one each")


def whole(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers of shots, at least one each, that add up to `total`."""
    spare = (shares * total - 1).clip(0) + 1e-9
    ends = np.round(np.cumsum(spare) / spare.sum() * (total - len(shares)))
    return 1 + np.diff(ends, prepend=0).astype(int)


def shots_for(std: float, spread: Callable[[int], float], least: int, start: int) -> int:
    """To 1%, the fewest shots whose `spread` is at most `std`: by 1 / sqrt(N), then bisection."""
    short, enough, total = least - 1, math.inf, start
    while enough > max(1.01 * short, short + 1):
        if total > MAX_SHOTS:
            raise checks.TooLargeError(f"std was {std:g}, which needs over {MAX_SHOTS:g} shots")
        ratio = spread(total) / std
        if 0.995 <= ratio <= 1:
            return total
        short, enough = (total, enough) if ratio > 1 else (short, total)
        total = math.ceil(total * (ratio / 0.9975) ** 2)
        if not short < total < enough or (short >= least and enough < math.inf):
            total = max(math.isqrt(int(short * enough)), short + 1)
    return int(enough)
