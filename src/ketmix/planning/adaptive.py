"""Measurement in rounds, whose bases are chosen from the posterior that the earlier rounds left.

The rules here decide only which outcomes are seen. An experiment is scored by the posterior from
all of them, as under any other measurement, so a rough rule can cost fidelity but cannot bias it.
"""

from dataclasses import dataclass

import numpy as np

from ketmix.core import checks
from ketmix.core.arrays import Array, to_numpy
from ketmix.core.linalg import (
    dagger,
    eigh_descending,
    ginibre,
    haar_isometries,
    pack,
    projectors,
    trace,
)
from ketmix.planning.likeliest import ROUGH, likelihood_of
from ketmix.planning.particles import Particles, effective_states
from ketmix.planning.schemes import Record, groups
from ketmix.tomography.maximum import maximize

MAX_DIM = 32
"""An experiment's likelihood holds at least 40 d^4 complex numbers, which here is 0.7 GB."""
BASES = 20
"""The copies share about this many times d + 1 bases, and each round has d + 1 or more if it can.

By the Marchenko-Pastur law, m (d + 1) random bases leave m / (m - 1) times the variance that
endlessly many would: here 5% more.
"""
FINITE_GROWTH, CONTINUOUS_GROWTH = 0.25, 1.0
"""A round's copies, as a share of all before it: 1e6 copies take 61 rounds, or 21.

A finite prior's rounds may have a single basis, so they are shorter. Both are choices.
"""
CONTENDERS, CANDIDATES = 64, 32
"""Once this many states hold half of the posterior, one of this many bases separates them."""


def tuned_bases(
    estimate: np.ndarray, pure: bool, copies: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(count, d, d) random bases that suit the states near an `estimate` from that many `copies`.

    In the estimate's eigenbasis, with eigenvalues l_i, a small error D costs the infidelity
    sum_ij |D_ij|^2 / 2 (l_i + l_j). So D_ij = G_ij sqrt(l_i + l_j), for Hermitian Gaussian G, is a
    uniformly random direction. The basis that learns most about it is the eigenbasis of its
    symmetric logarithmic derivative, L_ij = 2 D_ij / (l_i + l_j). At I / d that is Haar-random.
    Each l_i is raised by d^2 / copies, its share of an infidelity that is of order d^3 / copies.

    If the prior is `pure`, two bases in three instead give each vector the overlap 1 / d with the
    leading eigenvector, so that its probability changes to first order with the ket. Those say
    nothing of the purity, which the third measures for an estimator that does not know it.
    """
    levels, frame = eigh_descending(estimate)
    d = len(levels)
    levels, noise = levels.clip(0) + d * d / (copies + 1), ginibre(rng, count, d, d)
    bases = np.linalg.eigh((noise + dagger(noise)) / np.sqrt(levels[:, None] + levels))[1]
    if pure:
        unbiased, fourier = np.arange(count) % 3 < 2, np.fft.fft(np.eye(d), norm="ortho")
        bases[unbiased, 0] = fourier[0]
        bases[unbiased, 1:] = haar_isometries(rng, int(unbiased.sum()), d - 1, d - 1) @ fourier[1:]
    return frame @ bases


def separating_basis(
    states: np.ndarray, weights: np.ndarray, others: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The candidate basis whose outcome x tells most about which of a few states a was sent.

    That is the greatest mutual information H(x) - sum_a w_a H(x|a), the criterion of Huszar and
    Houlsby. The candidates are `others`, and the eigenbases of sum_a r_a w_a rho_a for r_a that
    are Gaussian, or random signs. For two states the signs give Helstrom's measurement.
    """
    from scipy.special import entr

    weights, shares = weights / weights.sum(), rng.normal(size=(CANDIDATES, len(weights)))
    shares[::2] = np.sign(shares[::2])
    bases = np.concatenate([np.linalg.eigh(np.tensordot(shares * weights, states, 1))[1], others])
    chances = (pack(projectors(bases.mT)) @ pack(states).T).clip(0)
    return bases[(entr(chances @ weights) - entr(chances) @ weights).sum(axis=1).argmax()]


def _outcomes(
    truth: np.ndarray, bases: np.ndarray, copies: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The kets seen, and how often, when `bases` share the copies. Only this sees the truth."""
    chances = (abs(truth.conj() @ bases) ** 2).sum(axis=1)
    shares = (copies + np.arange(len(bases))) // len(bases)
    counts = rng.multinomial(shares, chances / chances.sum(axis=1, keepdims=True))
    return bases.mT[counts > 0], counts[counts > 0]


def _records(outcomes: list[tuple[np.ndarray, np.ndarray]]) -> list[Record]:
    """The experiments' kets and counts side by side, filled up with counts of zero."""
    width, d = max(len(seen) for _, seen in outcomes), outcomes[0][0].shape[1]
    effects = np.zeros((len(outcomes), width, 1, d), dtype=complex)
    counts = np.zeros((len(outcomes), width))
    for index, (kets, seen) in enumerate(outcomes):
        effects[index, : len(seen), 0], counts[index, : len(seen)] = kets, seen
    return [Record(effects[:, group], counts[:, group]) for group in groups(width)]


@dataclass(frozen=True)
class Adaptive:
    """enough: for a continuous prior, the effective stand-ins that make a posterior; else zero.

    With fewer, the likelihood's maximum stands for the posterior in the choice of bases.
    """

    dim: int
    enough: float
    label = "adaptive"
    rank = 1

    def __post_init__(self) -> None:
        if self.dim > MAX_DIM:
            raise checks.TooLargeError(
                f"adaptive measurement goes up to dimension {MAX_DIM}, and this is {self.dim}"
            )

    def measure(
        self, particles: Particles, truths: np.ndarray, shots: int, rng: np.random.Generator
    ) -> tuple[list[Record], Array]:
        """The outcomes for each true state, and the posterior's (experiments, states) weights.

        The weights are left as they are once no experiment has `enough` effective states.
        """
        growth = CONTINUOUS_GROWTH if self.enough else FINITE_GROWTH
        records: list[Record] = []
        logs, done = particles.log_prior(len(truths)), 0
        weights = particles.normalize(particles.log_prior(len(truths)))
        while done < shots:
            copies = min(max(int(growth * done), 1), shots - done)
            count = min(copies, (self.dim + 1) * max(round(BASES * copies / shots), 1))
            chosen = self._choose(particles, weights, records, done, count, rng)
            new = _records(
                [_outcomes(*pair, copies, rng) for pair in zip(truths, chosen, strict=True)]
            )
            if effective_states(weights).max() >= self.enough:
                weights[...] = particles.updated(logs, truths, new)
                particles.normalize(weights)
            records, done = records + new, done + copies
        return records, weights

    def _choose(
        self,
        particles: Particles,
        weights: Array,
        records: list[Record],
        done: int,
        count: int,
        rng: np.random.Generator,
    ) -> list[np.ndarray]:
        """Each experiment's next bases, `count` or one, from the `done` outcomes so far."""
        chosen, effective = [], effective_states(weights)
        for index, estimate in enumerate(to_numpy(particles.means(weights))):
            if effective[index] < self.enough:
                likeliest = maximize(likelihood_of(records, [index], particles.device), ROUGH)[0]
                estimate = likeliest / trace(likeliest)
            bases = tuned_bases(estimate, particles.pure, done, count, rng)
            # With half of the weight on n states, at most 4 n are effective.
            if not self.enough and effective[index] <= 4 * CONTENDERS:
                states, shares = particles.likeliest(weights[index], CONTENDERS)
                if shares.sum() >= 0.5:
                    bases = separating_basis(states, shares, bases[:CANDIDATES], rng)[None]
            chosen.append(bases)
        return chosen
