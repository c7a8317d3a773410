"""The fidelity with a pure target, by the first of these that the settings allow.

1. GHZ from its populations and parity (Guhne et al., arXiv:0706.2432).
2. The sum of all the target's Pauli strings, if each was measured.
3. For a stabiliser state, the mean over its group, from the elements that random settings measure
   or that were drawn from it (Flammia and Liu, arXiv:1104.4695).
4. The bounds that its generators alone give.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ketmix.core.arrays import Device
from ketmix.core.linalg import projectors
from ketmix.measurements import paulis
from ketmix.measurements.named import target_factors
from ketmix.shadows.shots import ALIGNED, Shots, UnmeasuredError, look_random
from ketmix.shadows.stabilisers import Stabilisers
from ketmix.shadows.strings import Strings
from ketmix.tomography.born import Born
from ketmix.tomography.intervals.estimate import Estimate, from_cumulants

KET_UP_TO, ANY_STATE_UP_TO, SUMMED_UP_TO, RANDOM_UP_TO = 24, 6, 10, 24
"""Qubits: of a target given as a ket; and for method 2 with any ket or a stabiliser state, and
3."""
LEAST_SETTINGS = 15
"""Effective ones, (sum w)^2 / sum w^2. With fewer, the rare settings that matter most are
missing."""
BLINDEST = 0.5
"""The `_blindness` of settings that see a third as much on one side of a subgroup as on the
other."""
FOURIER = 1e-3
"""How far the parity's weights may miss each harmonic: angles are given to 0.001 degrees."""
PRODUCTS = 2**21
"""Of a shot, an element and a site, taken at a time."""


def fidelity(shots: Shots, target: Any) -> Estimate:
    n = shots.sites
    group, ket, phase = pure_target(target, n)
    if phase is not None and (found := _by_parity(shots, phase)):
        return found
    if n <= (SUMMED_UP_TO if group else ANY_STATE_UP_TO):
        letters, sizes = _terms(group, ket, n)
        if (strings := Strings(shots, letters)).means.shots.all():
            return from_cumulants(*strings.sum_of(sizes))
    elif not group and phase is None:
        raise ValueError(
            f"beyond {ANY_STATE_UP_TO} qubits a shadow's target must be GHZ or a stabiliser state"
        )
    if group and (found := _by_elements(shots.drawn, group) or _by_generators(shots, group)):
        return found
    raise UnmeasuredError(
        "the fidelity is unmeasured: the settings miss too many of the target's Pauli strings. "
        f"km.plan({n}, shots, target=...) or ketmix plan chooses settings for it"
    )


def pure_target(target: Any, n: int) -> tuple[Stabilisers | None, np.ndarray | None, float | None]:
    """Its stabilisers, if it has any; its ket, if that was given; and its phase, if it is GHZ."""
    ket = None
    if (group := Stabilisers.of(target, n)) is None:
        if n > KET_UP_TO:
            raise ValueError(
                f"on {n} qubits a target must be 'ghz', stabilisers or a Clifford circuit"
            )
        ket, *others = target_factors(target, (2,) * n)
        if others:
            raise ValueError("a shadow's target must be pure; use estimate for a mixed one")
        group = Stabilisers.of_ket(ket)
    return group, ket, _ghz_phase(group, ket)


def _terms(group: Stabilisers | None, ket: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    if group:
        letters, signs = group.elements(np.indices((2,) * n).reshape(n, -1).T)
        return letters, signs / 2**n
    site = paulis.matrices(np.arange(4)[:, None])[None]
    sizes = Born((site,) * n, Device())(projectors(ket)[None])[0]
    kept = abs(sizes) > 1e-10
    return np.indices((4,) * n).reshape(n, -1).T[kept], sizes[kept] / 2**n


def _ghz_phase(group: Stabilisers | None, ket: np.ndarray | None) -> float | None:
    """The t of |0...0> + exp(i t) |1...1>, if that is the target."""
    if ket is not None:
        return float(np.angle(ket[-1] / ket[0])) if abs(ket[0] * ket[-1]) > 0.5 - 1e-9 else None
    assert group
    letters = Stabilisers.ghz(len(group.letters)).letters
    if (powers := group.powers(letters)) is None:
        return None
    signs = group.elements(powers)[1]
    return float(np.angle(signs[-1])) if (signs[:-1] == 1).all() else None


def _by_parity(shots: Shots, phase: float) -> Estimate | None:
    """F = (P_0...0 + P_1...1 + C) / 2.

    Turning every qubit's axis to the angle phi on the equator gives a parity with the harmonics
    n, n - 2, ... of phi. Weights that keep cos(n phi - t) and cancel the others give C.
    """
    tally, n = shots.tally, shots.sites
    axes = shots.axes[0][tally.settings[:, 0]]
    for site in range(1, n):
        axes = (
            axes
            * (np.vecdot(shots.axes[site][tally.settings[:, site]], axes) > 1 - ALIGNED)[:, None]
        )
    polar, level = axes[:, 2] > 1 - ALIGNED, np.hypot(*axes.T[:2]) > 1 - ALIGNED
    polar, level = (kind & (tally.shots > 0) for kind in (polar, level))
    if not (polar.any() and level.any()):
        return None
    harmonics = np.exp(
        1j * np.outer(np.arange(-n, n + 1, 2), np.arctan2(axes[level, 1], axes[level, 0]))
    )
    wanted = np.zeros(n + 1, complex)
    wanted[[0, -1]] = np.exp([-1j * phase, 1j * phase])
    roots = np.sqrt(tally.shots[level])
    weights = roots * np.linalg.lstsq(harmonics * roots, wanted, FOURIER)[0].real
    if abs(harmonics @ weights - wanted).max() > FOURIER * n:
        return None
    shares = polar / tally.shots[polar].sum() / 2
    shares[level] = weights / roots**2 / 2
    entries = np.flatnonzero(shares[tally.rows])
    rows, counts = tally.rows[entries], tally.counts[entries]

    def values(moved: Shots) -> np.ndarray:
        found = []
        for part in np.array_split(entries, -(-len(entries) * n // PRODUCTS)):
            z, on_pole = moved.signed(part), polar[tally.rows[part]]
            found.append(
                np.where(on_pole, ((1 + z) / 2).prod(0) + ((1 - z) / 2).prod(0), z.prod(0))
            )
        return shares[rows] * np.concatenate(found)

    each, sizes = values(shots), tally.shots.clip(1)
    r = each - (np.bincount(rows, each * counts, len(sizes)) / sizes)[rows]
    # Half a count at each extreme of every setting keeps a perfect run's error above zero.
    variance = r**2 @ counts + (shares**2 * np.where(polar, 0.5, 2 / level.sum())).sum()
    variance += shots.calibration_variance_of(lambda moved: values(moved) @ counts, range(n))
    return from_cumulants(each @ counts, variance, 2 * r**3 @ counts)


def _by_elements(shots: Shots, group: Stabilisers) -> Estimate | None:
    """sum v / sum w over the settings, where an element's w is the inverse of its chance."""
    tally, n = shots.tally, shots.sites
    if shots.scattered:
        return None
    letters, flipped = np.empty((2, *tally.settings.shape), np.uint8)
    for site, axes in enumerate(shots.used_axes):
        letters[:, site], flipped[:, site] = (
            x[tally.settings[:, site]] for x in (abs(axes) @ [1, 2, 3], axes.sum(axis=1) < 0)
        )
    drawn = group.powers(letters[:: -(-len(letters) // 64)]) is not None and group.powers(letters)
    if isinstance(drawn, np.ndarray) and look_random(list(drawn.T[..., None] - 0.5)):
        # Unless most of the group was drawn, all n generators are there only by choice.
        lone = drawn.sum(axis=1) == 1
        if drawn[lone].any(axis=0).all() and len(drawn) < 2 ** (n - 1):
            return _by_elements(shots.only(~lone), group)
        sums = partial(
            _sums, group, flipped, 1.0, lambda: [(np.arange(len(drawn)), drawn[:, None])]
        )
    elif n <= RANDOM_UP_TO and shots.are_random(range(n)):
        elements = partial(_subgroups, group.measured_by(letters))
        if _blindness(group, elements(), tally.shots) > BLINDEST:
            return None
        sums = partial(_sums, group, flipped, 3.0, elements)
    else:
        return None
    totals, weights = sums(shots)
    if not weights.any() or (settings := weights.sum() ** 2 / (weights @ weights)) < LEAST_SETTINGS:
        return None
    mean = totals.sum() / weights.sum()
    r = (totals - mean * weights) / weights.sum()
    variance = (
        r @ r * settings / (settings - 1)
        + 2 * (weights / tally.shots.clip(1)).max() ** 2 / weights.sum() ** 2
    )
    variance += shots.calibration_variance_of(lambda s: sums(s)[0].sum() / weights.sum(), range(n))
    found = from_cumulants(mean, variance, 2 * (r**3).sum())
    return found.mapped(lambda values: (1 - 0.5**n) * values + 0.5**n)  # The identity is known.


def _subgroups(masks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some settings, and the (settings, elements, n) powers of all but the identity that they
    see."""
    n, sizes = masks.shape[1], np.count_nonzero(masks, axis=1)
    for size in np.unique(sizes[sizes > 0]):
        own = np.flatnonzero(sizes == size)
        for settings in np.array_split(own, min(-(-(len(own) * n << size) // PRODUCTS), len(own))):
            products = np.zeros((len(settings), 1), masks.dtype)
            for mask in masks[settings, :size].T:
                products = np.hstack([products, products ^ mask[:, None]])
            yield settings, (products[:, 1:, None] >> np.arange(n) & 1).astype(np.uint8)


def _blindness(
    group: Stabilisers, elements: Iterator[tuple[np.ndarray, np.ndarray]], shots: np.ndarray
) -> float:
    """The most fidelity that these weights would give any orthogonal state of the same group.

    Such a state flips the elements' signs by a character, so this is a Walsh-Hadamard transform.
    """
    n = len(group.letters)
    table = np.zeros(2**n, np.float32)
    for settings, powers in elements:
        flat = powers.reshape(-1, n)
        weights = 3.0 ** np.count_nonzero(group.elements(flat)[0], axis=1)
        np.add.at(
            table, flat @ (1 << np.arange(n)), weights * shots[settings].repeat(powers.shape[1])
        )
    for _ in range(n):
        table = np.concatenate([table[::2] + table[1::2], table[::2] - table[1::2]])
    return float(table[1:].max() / table[0]) if table[0] else 1.0


def _sums(
    group: Stabilisers, flipped: np.ndarray, base: float, elements: Any, shots: Shots
) -> tuple[np.ndarray, np.ndarray]:
    """Each setting's sum v and sum w, where an element on k sites has the weight base^k."""
    tally, n = shots.tally, shots.sites
    totals, weights = np.zeros((2, len(tally.settings)))
    for settings, powers in elements():
        letters, signs = group.elements(powers.reshape(-1, n))
        on = (letters > 0).reshape(powers.shape)
        each = base ** on.sum(axis=2)
        weights[settings] = each.sum(axis=1) * tally.shots[settings]
        each = each * signs.reshape(each.shape)
        entries = np.flatnonzero(np.isin(tally.rows, settings))
        for part in np.array_split(
            entries, max(min(len(entries) * on[0].size // PRODUCTS, len(entries)), 1)
        ):
            rows = tally.rows[part]
            own, z = (
                np.searchsorted(settings, rows),
                shots.signed(part).T * (1 - 2.0 * flipped[rows]),
            )
            values = np.vecdot(np.where(on[own], z[:, None], 1).prod(axis=2), each[own])
            totals += np.bincount(rows, values * tally.counts[part], len(totals))
    return totals, weights


def _by_generators(shots: Shots, group: Stabilisers) -> Estimate | None:
    """1 - sum_j (1 - <g_j>) / 2 <= F <= min_j (1 + <g_j>) / 2."""
    strings = Strings(shots, group.letters)
    if not strings.means.shots.all():
        return None
    worst = np.argmin(group.signs * strings.means.mean) == np.arange(shots.sites)
    low, high = (from_cumulants(*strings.sum_of(group.signs * own / 2)) for own in (1, worst))
    return replace((low - (shots.sites / 2 - 1)).up_to(high - -0.5), limits=(0, 1))
