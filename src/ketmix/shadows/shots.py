"""Shots on qubits, each as a signed Bloch axis for each site.

A measurement with E_0 - E_1 = b + a (m . sigma), for a unit axis m, gives s = +1 or -1. Then
(s - b) / a has the mean <m . sigma>, whatever the readout error.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ketmix.core.linalg import trace
from ketmix.measurements import readout
from ketmix.measurements.counts import Counts
from ketmix.measurements.labels import bloch_axes
from ketmix.measurements.tally import Tally

ALIGNED = 1e-9
"""An axis whose squared overlap with X, Y or Z is this near one is taken to be that."""
LEAST_RANDOM, FALSE_ALARM = 40, 1e-4
"""Fewer settings cannot show that they are random; and the chance that random ones fail the
test."""
TESTED_SETTINGS, TESTED_SITES = 4096, 64
"""The test of randomness takes this many settings, and this many sites at a time."""
HEAVY = 4
"""A setting with over this many times the shots of the `LEAST_RANDOM`-th largest was chosen. That
leaves room for one that was drawn a few times over."""
STEP = 0.01
"""Of a flip's probability, for a finite difference."""


class UnmeasuredError(ValueError):
    """The settings do not hold what was asked for."""


@dataclass(frozen=True, eq=False)
class Shots:
    """tally: with its entries in the order of their settings.
    axes, signs: for each site, the (measurements, 3) m and the (measurements, 2) (s - b) / a. A
        measurement that tells nothing has zeros.
    tallies: those of a readout calibration.
    """

    tally: Tally
    axes: list[np.ndarray]
    signs: list[np.ndarray]
    tallies: np.ndarray | None

    @classmethod
    def of(cls, counts: Counts) -> Self:
        tally, apparatus = counts.tally, counts.apparatus
        qubits = set(apparatus.dims) == set(apparatus.sizes) == {2} and not apparatus.inputs
        if not (qubits and apparatus.local and tally.multinomial):
            raise ValueError(
                "a shadow needs the shots of a state of qubits, each measured with two outcomes "
                "and misread on its own; use estimate or estimate_process for these counts"
            )
        axes, signs = [], []
        for effects in apparatus.folded().effects:
            difference = (effects[:, 0] - effects[:, 1]) / 2
            lengths = np.linalg.norm(vectors := bloch_axes(difference), axis=1, keepdims=True)
            scale = (lengths > ALIGNED) / lengths.clip(ALIGNED)
            axes.append(vectors * scale)
            signs.append((np.array([1, -1]) - trace(difference)[:, None]) * scale)
        if (np.diff(tally.rows) < 0).any():
            order = np.argsort(tally.rows, kind="stable")
            tally = Tally(
                tally.settings, *(x[order] for x in (tally.rows, tally.outcomes, tally.counts))
            )
        return cls(tally, axes, signs, apparatus.tallies)

    @property
    def sites(self) -> int:
        return len(self.axes)

    @cached_property
    def oblique(self) -> np.ndarray:
        """Which settings have an axis that is not along X, Y or Z."""
        found = np.zeros(len(self.tally.settings), bool)
        for axes, picks in zip(self.axes, self.tally.settings.T, strict=True):
            if (tilted := abs((axes**4).sum(axis=1) - 0.5) < 0.5 - 2 * ALIGNED).any():
                found |= tilted[picks]
        return found

    @cached_property
    def drawn(self) -> Shots:
        """Without the few settings that were plainly chosen: by their shots, or their axes' kind.

        One of those would bias a mean over random settings. The rule treats all random settings
        alike, so leaving out one of them by mistake biases nothing.
        """
        shots, oblique = self.tally.shots, self.oblique
        if len(shots) <= LEAST_RANDOM:
            return self
        common = np.where(oblique, oblique.sum(), (~oblique).sum()) >= LEAST_RANDOM
        return self.only(common & (shots <= HEAVY * np.sort(shots)[-LEAST_RANDOM]))

    def only(self, settings: np.ndarray) -> Shots:
        """Those in a mask of the settings; or all, if it has no shots."""
        tally = self.tally
        if settings.all() or not tally.shots[settings].any():
            return self
        kept = settings[tally.rows]
        rows = (np.cumsum(settings) - 1)[tally.rows[kept]]
        part = Tally(tally.settings[settings], rows, tally.outcomes[kept], tally.counts[kept])
        found = replace(self, tally=part)
        vars(found)["drawn"] = found
        return found

    @cached_property
    def scattered(self) -> bool:
        """Whether the `drawn` axes are random over the sphere. If not, X, Y and Z alone serve."""
        return bool(self.drawn.oblique.any()) and self.drawn.are_random(range(self.sites))

    @cached_property
    def used_axes(self) -> list[np.ndarray]:
        if self.scattered:
            return self.axes
        return [np.sign(axes) * (axes**2 > 1 - ALIGNED) for axes in self.axes]

    def are_random(self, sites: Sequence[int]) -> bool:
        """Whether <m m^T> = I / 3 on each of these sites, independently, as far as pairs show."""
        settings = self.tally.settings[:: -(-len(self.tally.settings) // TESTED_SETTINGS)]
        upper = np.triu_indices(3)
        for start in range(0, len(sites), TESTED_SITES - 1):
            block = sites[start : start + TESTED_SITES]
            axes = [self.axes[site][settings[:, site]] for site in block]
            moments = [(m[:, :, None] * m[:, None] - np.eye(3) / 3)[:, *upper] for m in axes]
            if not all(m.any(axis=1).all() for m in axes) or not look_random(moments):
                return False
        return True

    def values(self, site: int) -> np.ndarray:
        """(2 measurements, 3): for each measurement and outcome, m (s - b) / a."""
        return (self.used_axes[site][:, None] * self.signs[site][..., None]).reshape(-1, 3)

    def weights(self, site: int) -> np.ndarray:
        """The same shape: how much of X, Y and Z each measurement sees, m^2."""
        return np.repeat(self.used_axes[site] ** 2, 2, axis=0)

    def codes(self, entries: slice | np.ndarray, sites: Sequence[int] | np.ndarray) -> np.ndarray:
        """The (sites, entries) rows of `values`."""
        tally = self.tally
        settings = tally.settings[tally.rows[entries]].T[sites]
        kind = np.min_scalar_type(2 * max(map(len, self.axes)))
        return 2 * settings.astype(kind) + tally.outcomes[entries].T[sites].astype(kind)

    def chunks(self, size: int) -> Iterator[slice]:
        """Of about `size` entries. With scattered axes no setting is cut, as its shots go
        together."""
        rows = self.tally.rows
        starts = np.arange(0, len(rows), size)
        starts = np.unique(np.searchsorted(rows, rows[starts])) if self.scattered else starts
        return map(slice, starts, [*starts[1:], len(rows)], strict=True)

    def signed(self, entries: slice | np.ndarray) -> np.ndarray:
        """The (sites, entries) (s - b) / a."""
        codes = self.codes(entries, range(self.sites))
        return np.array([signs.ravel()[row] for signs, row in zip(self.signs, codes, strict=True)])

    @cached_property
    def _contrasts(self) -> np.ndarray:
        """Each site's a = 1 - e_0 - e_1, where e_y is the chance that y is misread."""
        assert self.tallies is not None
        return np.broadcast_to(
            np.linalg.det(self.tallies / self.tallies.sum(1, keepdims=True)), self.sites
        )

    def calibration_variance(self, slopes: np.ndarray) -> np.ndarray:
        """From (..., sites, 2) derivatives for a flip's chance times a, by the delta method.

        A value z = (s - b) / a has dz / de_0 = (z + 1) / a, and dz / de_1 = (z - 1) / a.
        """
        assert self.tallies is not None
        slopes = slopes / self._contrasts[:, None]
        slopes = slopes.sum(axis=-2, keepdims=True) if len(self.tallies) == 1 else slopes
        shots = self.tallies.sum(axis=1)
        flips = (self.tallies[:, [1, 0], [0, 1]] + readout.PRIOR_COUNT) / (shots + 1)
        return (slopes**2 * flips * (1 - flips) / shots).sum(axis=(-2, -1))

    def calibration_variance_of(
        self, figure: Callable[[Shots], float], sites: Sequence[int]
    ) -> float:
        """That of a figure which is linear or quadratic in each site's values."""
        if self.tallies is None:
            return 0.0
        slopes, centre = np.zeros((self.sites, 2)), figure(self)
        for site, (y, sign) in ((site, pair) for site in sites for pair in enumerate((1, -1))):
            signs = list(self.signs)
            signs[site] = signs[site] + STEP * (signs[site] + sign)
            moved = replace(self, signs=signs)
            vars(moved)["scattered"] = self.scattered
            slopes[site, y] = (figure(moved) - centre) / STEP
        return float(self.calibration_variance(slopes))


def look_random(features: list[np.ndarray]) -> bool:
    """Whether (settings, k) features of mean zero, a list of them by site, show no pattern.

    Each one's sum, and that of each product from two sites, is compared with its own scatter. So
    are the sums over all the sites, and over all neighbours, where a fault that they share adds up.
    """
    table = np.hstack([np.ones((len(features[0]), 1)), *features])
    owners = np.repeat(np.arange(len(features) + 1), [1, *(part.shape[1] for part in features)])
    scores = (table.T @ table) ** 2 / ((table**2).T @ table**2 + 1e-12)
    singles = np.vstack(features)
    neighbours = np.vecdot(singles[len(table) :], singles[: -len(table)])[:, None]
    pooled = max((x.sum(0) ** 2 / ((x**2).sum(0) + 1e-12)).max() for x in (singles, neighbours))
    limit = min(2 * math.log(len(owners) ** 2 / FALSE_ALARM), 0.9 * len(table))
    apart = scores[owners[:, None] != owners].max() < limit
    return len(table) >= LEAST_RANDOM and apart and pooled < 2 * math.log(1 / FALSE_ALARM)
