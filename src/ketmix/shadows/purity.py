"""The purity of k sites, 2^-k sum_P <P>^2, from pairs of different shots.

With V_P = sum v and Q_P = sum v^2 over the shots, V_P^2 - Q_P sums over pairs, and so has no bias.

In Pauli settings it is divided by N_P (N_P - 1), for the N_P shots that measured P. If some strings
on a set of w sites have no pair, the mean over the others stands for all 3^w, since random settings
treat them alike. With scattered axes it is divided by its mean weight: 3^-w for each pair from one
setting, and 9^-w for each other pair. Beyond `DENSE_UP_TO` sites only pairs from one setting serve,
which is the Hamming-distance estimator of Brydges et al. (arXiv:1806.05747).

For independent halves A and B of the data, -(F_A - F)(F_B - F) estimates the variance of F. Unlike
the jackknife, that does not count the pairs' own noise twice (Wang and Lindsay, Statistica Sinica
24, 1117). The halves are the rows of a Hadamard matrix, over groups of the settings.

A large string that no setting measured leaves no trace in that scatter. So, as for a count of zero,
the error allows for one more, of the size sum <P>^4 / sum <P>^2 that the measured ones suggest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.measurements.tally import distinct_rows
from ketmix.shadows.shots import Shots, UnmeasuredError
from ketmix.tomography.intervals.estimate import Estimate, from_cumulants

DENSE_UP_TO, MOST_SITES = 10, 16
GROUPS, MOST_SUMS = 64, 2**25
"""The groups of settings, as far as their sums for every string fit in this many numbers."""
ENTRIES, STRINGS = 2**12, 2**9
"""Taken at a time."""
Cumulants = tuple[float, float, float, int]
"""The first three, and the degrees of freedom of the second."""


def purity(shots: Shots, sites: Sequence[int]) -> Estimate:
    if len(sites) > MOST_SITES:
        raise checks.TooLargeError(
            f"the purity of {len(sites)} sites was asked for; the limit is {MOST_SITES}"
        )
    complete = _complete(shots, list(sites))
    if not (complete or (shots := shots.drawn).are_random(sites)):
        raise _unmeasured(list(sites), _NOT_RANDOM)
    # Where nothing is left to chance but the outcomes, or each shot drew its own setting, the
    # shots are independent.
    by_shot = complete or (not shots.scattered and shots.tally.shots.min() == 1)
    method = partial(_all_pairs, by_shot) if len(sites) <= DENSE_UP_TO else _within_settings
    value, variance, third, freedom = method(shots, list(sites), True)
    variance += shots.calibration_variance_of(lambda s: method(s, list(sites), False)[0], sites)
    return from_cumulants(value, variance, third, freedom)


def _unmeasured(sites: list[int], cause: str) -> UnmeasuredError:
    return UnmeasuredError(f"the purity of the sites {sites} is unmeasured: {cause}")


_NOT_RANDOM = "the settings neither hold every Pauli string there, nor are they random"


def _rows(tables: list[np.ndarray], codes: np.ndarray) -> np.ndarray:
    """For (sites, entries) codes, the (entries, 4^sites) products of the tables' rows."""
    found = np.ones((codes.shape[1], 1), np.float32)
    for table, row in zip(reversed(tables), codes[::-1], strict=True):
        found = (table[row][:, :, None] * found[:, None]).reshape(len(found), -1)
    return found


@dataclass(frozen=True, eq=False)
class _Groups:
    """Entries, with their (sites, entries) codes, settings and counts, in their groups' order."""

    codes: np.ndarray
    rows: np.ndarray
    counts: np.ndarray
    groups: np.ndarray
    count: int

    @cached_property
    def _pieces(self) -> list[tuple[int, np.ndarray, np.ndarray, Any]]:
        """Chunks of one group: the distinct codes of each half of the sites, and their counts."""
        from scipy.sparse import csr_array

        halves, pieces = np.split(self.codes, [len(self.codes) // 2]), []
        labels = [distinct_rows(half.T)[1] if len(half) else 0 * self.groups for half in halves]
        edges = np.searchsorted(self.groups, np.arange(self.count + 1))
        step = ENTRIES * 4 ** (DENSE_UP_TO // 2 - len(halves[1]))
        for group in range(self.count):
            for start in range(edges[group], edges[group + 1], step):
                own = slice(start, min(start + step, edges[group + 1]))
                (_, i, rows), (_, j, columns) = (np.unique(x[own], True, True) for x in labels)
                table = csr_array((self.counts[own].astype(np.float32), (rows, columns)))
                pieces.append((group, halves[0][:, own][:, i], halves[1][:, own][:, j], table))
        return pieces

    def sums(self, tables: list[np.ndarray]) -> np.ndarray:
        """(groups, 4^k), for each site's (codes, 3) factors of X, Y and Z."""
        tables = [np.insert(table, 0, 1, axis=1).astype(np.float32) for table in tables]
        found, half = np.zeros((self.count, 4 ** len(tables)), np.float32), len(tables) // 2
        for group, left, right, table in self._pieces:
            found[group] += (
                _rows(tables[:half], left).T @ (table @ _rows(tables[half:], right))
            ).ravel()
        return found


def _grouped(shots: Shots, sites: list[int], count: int, by_shot: bool) -> _Groups:
    tally, rng = shots.tally, np.random.default_rng(0)
    entries, counts = np.arange(len(tally.rows)), tally.counts
    groups = (rng.permutation(len(tally.settings)) % count)[tally.rows]
    if by_shot:
        groups, several = rng.integers(count, size=len(counts)), np.flatnonzero(counts >= 2)
        shares = rng.multinomial(counts[several].astype(int) - 1, np.full(count, 1 / count))
        rows, more = np.nonzero(shares)
        counts = np.concatenate([counts, shares[rows, more]])
        counts[several] -= shares.sum(axis=1)
        entries, groups = np.concatenate([entries, several[rows]]), np.concatenate([groups, more])
    order = np.argsort(groups, kind="stable")
    codes = np.hstack([shots.codes(part, sites) for part in shots.chunks(2**16)])
    entries = entries[order]
    return _Groups(codes[:, entries], tally.rows[entries], counts[order], groups[order], count)


def _complete(shots: Shots, sites: list[int]) -> bool:
    """Whether every Pauli string on these sites has a pair of shots."""
    if shots.scattered or len(sites) > DENSE_UP_TO or 3 ** len(sites) > len(shots.tally.settings):
        return False
    tally, k = shots.tally, len(sites)
    letters = np.array([(shots.used_axes[s] ** 2 @ [1, 2, 3])[tally.settings[:, s]] for s in sites])
    whole = letters.all(axis=0)
    strings = 3 ** np.arange(k) @ (letters[:, whole].astype(int) - 1)
    return bool(np.bincount(strings, tally.shots[whole], 3**k).min() >= 2)


def _all_pairs(by_shot: bool, shots: Shots, sites: list[int], spread: bool) -> Cumulants:
    from scipy.linalg import hadamard

    k, tally = len(sites), shots.tally
    count = min(GROUPS, MOST_SUMS // 4**k) if spread else 1
    values, weights = ([kind(site) for site in sites] for kind in (shots.values, shots.weights))
    missed, unseen = 0.0, 0.0
    data = _grouped(shots, sites, count, by_shot)
    signs = hadamard(count)
    parts = np.vstack([signs > 0, signs[1:] < 0]).astype(float)
    totals, squares = data.sums(values), data.sums([table**2 for table in values])
    lengths = np.bitwise_count(np.arange(2**k)).astype(float)
    if shots.scattered:
        (sums,) = _by_sites(k, parts, lambda _, v, q: [v * v - q], totals, squares)
        each = np.bincount(data.groups, data.counts, count) @ parts.T
        alike = np.bincount(data.groups, data.counts * tally.shots[data.rows], count) @ parts.T
        pairs = np.outer(alike - each, 3**-lengths) + np.outer(each**2 - alike, 9**-lengths)
        found = (sums / pairs).sum(axis=1) / 2**k
    else:
        exact = all(np.allclose(v**2, w) for v, w in zip(values, weights, strict=True))
        sizes = squares if exact else data.sums(weights)
        plain, seen, weighted, shares, *moments = _by_sites(
            k, parts, _pauli_terms, totals, squares, sizes
        )
        if not shares[0].all():
            few = "no two shots share a setting there, so take more"
            raise _unmeasured(sites, _NOT_RANDOM if shots.oblique.any() else few)
        means = np.where(seen == 3**lengths, plain, 3**lengths * weighted / shares.clip(1e-300))
        found = means.sum(axis=1) / 2**k
        first, second = np.array(moments)[:, 0, 1:].sum(axis=1)
        missed = 1 - seen[0, -1] / 3**k
        unseen = min(second / (first + 1e-300), 1) / 2**k / (1 - missed)
    if not spread:
        return float(found[0]), 0.0, 0.0, 0
    first, second = (found[1:] - found[0]).reshape(2, -1)
    # The pairs' own noise is a floor, which the difference of two noisy terms could go below.
    variance = max(-np.mean(first * second), np.mean((first + second) ** 2) / 4)
    return float(found[0]), float(variance + missed * unseen**2), 2 * missed * unseen**3, count - 1


def _pauli_terms(
    lengths: np.ndarray, v: np.ndarray, q: np.ndarray, n: np.ndarray
) -> list[np.ndarray]:
    """A string's weight is pairs / (pairs + 2 3^w): the inverse of its noise, 2 / pairs, plus the
    scatter of <P>^2 among the 3^w strings when one of them is near one."""
    pairs = (n * (n - 1)).clip(0)
    sums, damped = (v * v - q) * (pairs > 0), 1 / (pairs + 2 * 3**lengths)
    shrunk = sums * damped
    return [sums / pairs.clip(1e-9), pairs > 0, shrunk, pairs * damped, abs(shrunk), shrunk**2]


def _by_sites(
    k: int, parts: np.ndarray, terms: Callable[..., list[np.ndarray]], *sums: np.ndarray
) -> np.ndarray:
    """(terms, parts, 2^k): functions of each part's `sums`, added over the strings on each set."""
    sets = reduce(np.add.outer, [np.array([0, 1, 1, 1]) << site for site in range(k)]).ravel()
    order, found = np.argsort(sets, kind="stable"), np.zeros((0,))
    for start in range(0, 4**k, STRINGS):
        own, first = np.unique(sets[strings := order[start : start + STRINGS]], True)
        lengths = np.bitwise_count(sets[strings]).astype(float)
        each = np.add.reduceat(
            terms(lengths, *(parts @ x[:, strings] for x in sums)), first, axis=2
        )
        found = found if start else np.zeros((*each.shape[:2], 2**k))
        found[..., own] += each
    return found


def _within_settings(shots: Shots, sites: list[int], spread: bool) -> Cumulants:
    """The mean over settings of prod_k (1 + 3 z_k z'_k) / 2, over each one's pairs of shots."""
    tally, k = shots.tally, len(sites)
    edges = np.searchsorted(tally.rows, np.arange(len(tally.settings) + 1))
    if len(used := np.flatnonzero(tally.shots >= 2)) < len(tally.settings) / 2:
        raise _unmeasured(sites, f"beyond {DENSE_UP_TO} sites each setting needs several shots")
    cells, found = tally.outcomes[:, sites] @ 2 ** np.arange(k)[::-1], []
    for setting in used:
        own = slice(edges[setting], edges[setting + 1])
        table = np.bincount(cells[own], tally.counts[own], 2**k).reshape(2 ** (k // 2), -1)
        signs = [shots.signs[site][tally.settings[setting, site]] for site in sites]
        kernels = [(1 + 3 * np.outer(z, z)) / 2 for z in signs]
        left, right = (reduce(np.kron, half) for half in (kernels[: k // 2], kernels[k // 2 :]))
        pairs = np.vdot(table, left @ table @ right) - np.diag(left) @ table @ np.diag(right)
        found.append(pairs / table.sum() / (table.sum() - 1))
    return float(np.mean(found)), float(np.var(found, ddof=1) / len(found)), 0.0, len(found) - 1
