"""The means of Pauli strings, and of their sums.

A shot gives a string P the value v = prod_k m_k (s_k - b) / a and the weight w = prod_k m_k^2, over
the components that P names. The estimate is sum v / sum w. In Pauli settings that is the plain mean
over the shots that measured P, and those are independent. With axes scattered over the sphere it is
the classical shadow (Huang, Kueng and Preskill, arXiv:2002.08953), normalised by its own weights,
and a setting's shots err together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ketmix.measurements.tally import distinct_rows
from ketmix.shadows.shots import Shots

ENTRIES, STRINGS = 2**12, 64
"""Taken at a time, so that their products stay in the cache."""
PAIRS_AT_ONCE = 30
"""A matrix product gives this many pairs in the time that one string takes alone."""


@dataclass(frozen=True, eq=False)
class Means:
    """For each string: its mean, NaN if no shot measured it; sum w; and a shot's mean square."""

    mean: np.ndarray
    shots: np.ndarray
    square: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        """Jeffreys' half count on each side shrinks the mean here, so that no error is zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.square - (self.mean * self.shots / (self.shots + 1)) ** 2) / self.shots


class Strings:
    """(count, sites) indices into IXYZ, as products of the rows of a table of factors.

    The table has a row of ones, and then one for each site and letter that any string has.
    """

    def __init__(self, shots: Shots, letters: np.ndarray) -> None:
        self.shots, self.letters = shots.drawn if shots.scattered else shots, letters
        strings, sites = np.nonzero(letters)
        self._used, rows = np.unique(3 * sites + letters[strings, sites] - 1, return_inverse=True)
        self._lengths = np.bincount(strings, minlength=len(letters))
        self._factors = np.zeros((len(letters), self._lengths.max(initial=2)), int)
        self._factors[strings, np.arange(len(strings)) - np.searchsorted(strings, strings)] = (
            rows + 1
        )

    def _tables(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For each chunk of entries, the factors of v and of w."""
        shots, (sites, first) = self.shots, np.unique(self._used // 3, return_index=True)
        rows = np.split(np.arange(len(self._used)), first[1:])
        lookups = [
            [
                kind(site).T[self._used[own] % 3].astype(np.float32)
                for site, own in zip(sites, rows, strict=False)
            ]
            for kind in (shots.values, shots.weights)
        ]
        for entries in shots.chunks(ENTRIES):
            codes = shots.codes(entries, sites)
            tables = np.ones((2, len(self._used) + 1, codes.shape[1]), np.float32)
            for table, lookup in zip(tables[: 1 + shots.scattered], lookups, strict=False):
                for start, own, row in zip(first + 1, lookup, codes, strict=True):
                    own.take(row, axis=1, out=table[start : start + len(own)], mode="clip")
            if not shots.scattered:
                np.not_equal(tables[0], 0, out=tables[1], casting="unsafe")
            yield entries, tables[0], tables[1]

    def _products(
        self, chosen: np.ndarray, values: np.ndarray, weights: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some of the `chosen` strings at a time, with their (strings, entries) v and w."""
        chosen = chosen[np.argsort(self._lengths[chosen], kind="stable")]
        for start in range(0, len(chosen), STRINGS):
            part = chosen[start : start + STRINGS]
            first, *others = self._factors[part, : max(self._lengths[part[-1]], 1)].T
            # Long products can leave the range of single precision.
            kind = np.float32 if len(others) < 16 else float
            found = [
                t[first].astype(kind, copy=False)
                for t in (values, weights)[: 1 + self.shots.scattered]
            ]
            for product, table in zip(found, (values, weights), strict=False):
                for rows in others:
                    product *= table[rows]
            yield part, found[0], found[1] if self.shots.scattered else (found[0] != 0).astype(kind)

    def _by_setting(self, entries: slice, terms: np.ndarray) -> np.ndarray:
        tally = self.shots.tally
        starts = np.flatnonzero(np.diff(tally.rows[entries], prepend=-1))
        return np.add.reduceat(terms * tally.counts[entries], starts, axis=-1)

    @cached_property
    def means(self) -> Means:
        scattered, sums = self.shots.scattered, np.zeros((5, len(self.letters)))
        paired = (self._lengths <= 2) & (not scattered)
        paired &= PAIRS_AT_ONCE * paired.sum() > len(self._used) ** 2
        grams = np.zeros((3 * paired.any(), *[len(self._used) + 1] * 2))
        exact = all(np.allclose(abs(s), abs(s) > 0.5) for s in self.shots.signs)
        for entries, values, weights in self._tables():
            counts = self.shots.tally.counts[entries].astype(np.float32)
            for gram, power in zip(grams[: 3 - exact], (1, 0, 2), strict=False):
                table = weights if power == 0 else values**2 if power == 2 else values
                gram += (table if (counts == 1).all() else table * counts) @ table.T
            for part, v, w in self._products(np.flatnonzero(~paired), values, weights):
                if scattered:
                    v, w = self._by_setting(entries, v), self._by_setting(entries, w)
                    sums[:, part] += [x.sum(axis=1) for x in (v, w, v * v, v * w, w * w)]
                else:
                    sums[:3, part] += v @ counts, w @ counts, v * v @ counts
        if paired.any():
            sums[:3, paired] = grams[[0, 1, 2 - exact]][:, *self._factors[paired, :2].T]
        total, weight, squares, mixed, spread = sums
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = total / weight
            if not scattered:
                return Means(mean, weight, squares / weight)
            # As many independent shots would give the same scatter.
            settings = weight**2 / spread
            scatter = (
                (squares - 2 * mean * mixed + mean**2 * spread).clip(0)
                * settings
                / (settings - 1).clip(1e-3)
            )
            return Means(mean, weight, mean**2 + scatter / weight)

    @cached_property
    def flip_slopes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each letter of each string: the string, the site, and the mean's slopes for two
        flips.

        They are <P> + <P'> and <P> - <P'>, where P' lacks that letter.
        """
        strings, sites = np.nonzero(self.letters)
        shorter = self.letters[strings]
        shorter[np.arange(len(sites)), sites] = 0
        first, where = distinct_rows(shorter)
        without = Strings(self.shots, shorter[first]).means.mean[where]
        return strings, sites, self.means.mean[strings, None] + without[:, None] * [1, -1]

    def calibration_variances(self) -> np.ndarray:
        variances = np.zeros(len(self.letters))
        if self.shots.tallies is not None and self.letters.any():
            strings, sites, slopes = self.flip_slopes
            for start in range(0, len(variances), step := 2**20 // self.shots.sites):
                own = slice(*np.searchsorted(strings, [start, start + step]))
                table = np.zeros((len(variances[start : start + step]), self.shots.sites, 2))
                table[strings[own] - start, sites[own]] = slopes[own]
                variances[start : start + step] = self.shots.calibration_variance(table)
        return variances

    def sum_of(self, sizes: np.ndarray) -> tuple[float, float, float]:
        """The first three cumulants of sum_P c_P <P>, with the covariance of the terms.

        Its error is the sum over shots of r = sum_P c_P (v - <P> w) / sum w.
        """
        means, every = self.means, np.arange(len(sizes))
        shares, moments = sizes / means.shots, np.zeros(2)
        for entries, values, weights in self._tables():
            r = np.zeros(values.shape[1])
            for part, v, w in self._products(every, values, weights):
                r += shares[part] @ v - (shares * means.mean)[part] @ w
            counts = self.shots.tally.counts[entries]
            if self.shots.scattered:
                r = self._by_setting(entries, r)
                counts = np.ones(len(r))
            moments += r**2 @ counts, 2 * r**3 @ counts
        floors = (means.variance - (means.square - means.mean**2) / means.shots) * (
            self._lengths > 0
        )
        variance = moments[0] + sizes**2 @ floors
        if self.shots.tallies is not None and self.letters.any():
            strings, sites, slopes = self.flip_slopes
            np.add.at(
                table := np.zeros((self.shots.sites, 2)), sites, sizes[strings, None] * slopes
            )
            variance += self.shots.calibration_variance(table)
        return float(sizes @ means.mean), float(variance), float(moments[1])
