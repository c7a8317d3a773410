"""The pretty good measurement, and the Petz recovery map that generalises it."""

from functools import cached_property

import numpy as np

from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.core.ensemble import Ensemble, SourceLike, as_ensemble
from ketmix.core.linalg import dagger, factorize, gram, packed_gram, psd_power, unpack
from ketmix.core.states import StateLike, as_density, as_factors

SUPPORT = 1e-10
"""Singular values below this share of the largest count as zero: a probability of 1e-20."""


def _polar(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """M (M^dagger M)^(-1/2) on M's support, and orthonormal rows that M's rows leave out.

    The singular values keep the result complete to rounding, however ill-conditioned M is.
    """
    left, values, right = np.linalg.svd(matrix, full_matrices=len(matrix) < matrix.shape[1])
    rank = int((values > SUPPORT * values[0]).sum())
    return left[:, :rank] @ right[:rank], right[rank:]


def success(factors: np.ndarray, ensemble: Ensemble) -> float:
    """sum_x p_x tr(E_x rho_x), for elements E_x that are the `gram` of `factors`."""
    overlaps = abs(factors @ dagger(ensemble.factors)) ** 2
    return min(float(ensemble.weights @ overlaps.sum(axis=(1, 2))), 1.0)


class PrettyGoodMeasurement:
    """E_x = p_x rho^(-1/2) rho_x rho^(-1/2), with rho the average state.

    Outside rho's support, where no state of the ensemble lies, the outcome is x with
    probability p_x.

    >>> km.pretty_good_measurement([[1, 0], [0.6, 0.8]]).posterior(0)
    array([0.9, 0.1])
    """

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        weighted = ensemble.factors * np.sqrt(ensemble.weights)[:, None, None]
        rows, self._kernel = _polar(weighted.reshape(-1, ensemble.dim))
        self.factors = rows.reshape(weighted.shape)
        """(outcomes, rank, d) rows whose `gram` is each element on rho's support."""

    def __repr__(self) -> str:
        return f"PrettyGoodMeasurement({self.ensemble!r})"

    @cached_property
    def elements(self) -> np.ndarray:
        """The POVM, (outcomes, d, d)."""
        checks.memory("the measurement's elements", 48 * len(self.factors) * self.ensemble.dim**2)
        return gram(self.factors) + self.ensemble.weights[:, None, None] * gram(self._kernel)

    def probabilities(self, state: StateLike) -> np.ndarray:
        """The probability of each outcome when `state` is measured."""
        rows = as_factors("state", state, self.ensemble.dim)
        outside = (abs(self._kernel @ dagger(rows)) ** 2).sum()
        inside = abs(self.factors.reshape(-1, rows.shape[1]) @ dagger(rows)) ** 2
        return inside.reshape(len(self.factors), -1).sum(axis=1) + outside * self.ensemble.weights

    @property
    def success_probability(self) -> float:
        """How often the outcome names the state that was sent: sum_x p_x tr(E_x rho_x)."""
        return success(self.factors, self.ensemble)

    def naive_estimate(self, outcome: int) -> np.ndarray:
        """The state that the outcome names, (d, d)."""
        index = checks.integer("outcome", outcome, 0, len(self.factors) - 1)
        if not self.ensemble.weights[index]:
            raise ValueError(f"outcome {outcome} cannot occur: its state has weight zero")
        return self.ensemble.block([index])[0]

    def posterior(self, outcome: int) -> np.ndarray:
        """Each state's probability p(a|x) = tr(E_a rho_x), by the estimation paper's Lemma 3."""
        return self.probabilities(self.naive_estimate(outcome))

    def bayes_estimate(self, outcome: int) -> np.ndarray:
        """The posterior mean after `outcome`, (d, d)."""
        return Ensemble.unchecked(self.ensemble.states, self.posterior(outcome)).mean

    def bayes_estimates(self) -> np.ndarray:
        """The posterior mean after every outcome, (outcomes, d, d), in linear time."""
        checks.memory("the estimates", 64 * len(self.factors) * self.ensemble.dim**2)
        states = packed_gram(self.ensemble.factors)
        return unpack(np.linalg.multi_dot([states, packed_gram(self.factors).T, states]))


def pretty_good_measurement(ensemble: SourceLike) -> PrettyGoodMeasurement:
    """The square-root measurement of a finite ensemble.

    For states rho_x with weights p_x and mean rho, E_x = p_x rho^(-1/2) rho_x rho^(-1/2).

    >>> round(km.pretty_good_measurement([[1, 0], [0.6, 0.8]]).success_probability, 6)
    0.9
    """
    return PrettyGoodMeasurement(as_ensemble("ensemble", ensemble))


def petz_recovery(channel: Channel, state: StateLike) -> Channel:
    """The channel X -> s^(1/2) N^dagger(N(s)^(-1/2) X N(s)^(-1/2)) s^(1/2), for N = `channel`.

    It takes N(s) back to s = `state`. What lies outside the support of N(s) is replaced by s.

    >>> decay = km.Channel([[[1, 0], [0, 0.8]], [[0, 0.6], [0, 0]]])
    >>> state = np.diag([0.3, 0.7])
    >>> np.allclose(km.petz_recovery(decay, state)(decay(state)), state)
    True
    """
    channel = channel if isinstance(channel, Channel) else Channel(channel)
    _, output_dim, input_dim = channel.shape
    prior = as_density("state", state, input_dim)
    stacked, kernel = _polar(
        (psd_power(prior, 0.5) @ dagger(channel.kraus)).reshape(-1, output_dim)
    )
    resets = factorize(prior)[:, None, :, None] * kernel[None, :, None, :]
    return Channel(
        np.concatenate([x.reshape(-1, input_dim, output_dim) for x in (stacked, resets)])
    )
