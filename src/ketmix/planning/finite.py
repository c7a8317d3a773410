"""The posterior over a finite prior, one outcome at a time: the estimation paper's Algorithm 1."""

import numpy as np

from ketmix.core import bayes, checks
from ketmix.core.ensemble import Ensemble, SourceLike, as_ensemble
from ketmix.core.linalg import eigh_descending, projectors
from ketmix.core.measurement import as_povm
from ketmix.core.states import MatrixLike
from ketmix.planning.optimal import best_guess

NEGLIGIBLE = 1e-12
"""The total weight that `optimal` leaves out, and the gain in fidelity at which it stops."""
MAX_STEPS = 200
"""A cap on the time that `optimal` takes. No step lowers the fidelity."""


class FinitePosterior:
    """The posterior over the states of `prior`, starting from no data.

    An outcome with effect E takes the weight p_a of the state rho_a to
    p_a tr(E rho_a) / sum_b p_b tr(E rho_b).

    >>> posterior = km.FinitePosterior([[1, 0], [0.6, 0.8]])
    >>> posterior.update(np.eye(2), 0)
    >>> posterior.weights.round(3)
    array([0.735, 0.265])
    """

    def __init__(self, prior: SourceLike) -> None:
        self.prior = as_ensemble("prior", prior)
        self.shots = 0
        self._logs = np.zeros(len(self.prior))
        self._weights = self.prior.weights

    def __repr__(self) -> str:
        return f"FinitePosterior({self.prior!r}, after {self.shots} outcomes)"

    def update(self, measurement: MatrixLike, outcome: int, repeats: int = 1) -> None:
        """Take in that `measurement` gave `outcome`, `repeats` times.

        A measurement is a unitary whose columns are its basis, or (outcomes, d, d) POVM elements.
        """
        povm = self._povm(measurement)
        effect = povm[checks.integer("outcome", outcome, 0, len(povm) - 1)]
        repeats, states = checks.integer("repeats", repeats, 1), self.prior.states
        if states.ndim == 2:
            chances = np.vecdot(states, states @ effect.T).real
        else:
            chances = (states.reshape(len(states), -1) @ effect.conj().ravel()).real
        logs = self._logs + repeats * bayes.logarithms(bayes.possible(chances))
        self._weights = bayes.updated(self.prior.weights, logs, f"outcome {outcome}")
        self._logs = logs
        self.shots += repeats

    def predict(self, measurement: MatrixLike) -> np.ndarray:
        """The probability tr(E_x mean) of each outcome x of the next measurement."""
        chances = np.einsum("xab,ba->x", self._povm(measurement), self.mean).real.clip(0)
        return chances / chances.sum()

    def _povm(self, measurement: MatrixLike) -> np.ndarray:
        povm = as_povm("measurement", measurement)
        if povm.shape[-1] != self.prior.dim:
            raise ValueError(
                f"measurement has dimension {povm.shape[-1]}; the prior has {self.prior.dim}"
            )
        return povm

    @property
    def weights(self) -> np.ndarray:
        """The probability of each of the prior's states."""
        return self._weights.copy()

    @property
    def ensemble(self) -> Ensemble:
        """The prior's states with the posterior's weights."""
        return Ensemble.unchecked(self.prior.states, self._weights)

    @property
    def mean(self) -> np.ndarray:
        """The Bayesian mean estimate sum_a p_a rho_a, (d, d)."""
        return self.ensemble.mean

    def optimal(self) -> np.ndarray:
        """The (d, d) state with the greatest expected fidelity under the posterior."""
        if self.prior.pure:
            return projectors(eigh_descending(self.mean)[1][:, 0])
        likely = self.ensemble[self._weights > NEGLIGIBLE / len(self.prior)]
        return best_guess(likely.states, likely.weights, MAX_STEPS, NEGLIGIBLE)
