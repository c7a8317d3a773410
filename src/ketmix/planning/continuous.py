"""One experiment under a continuous prior, by the tomography sampler."""

import numpy as np

from ketmix.core import metrics
from ketmix.core.arrays import Device
from ketmix.core.linalg import unpack
from ketmix.planning.likeliest import ROUGH, likelihood_of
from ketmix.planning.optimal import best_guess
from ketmix.planning.schemes import Record
from ketmix.tomography.maximum import maximize
from ketmix.tomography.priors.prior import Prior
from ketmix.tomography.sampling.sampler import sample


def sampled_fidelity(
    kind: str,
    records: list[Record],
    experiment: int,
    estimator: str | np.ndarray,
    rng: np.random.Generator,
    device: Device,
) -> tuple[float, bool]:
    """An experiment's posterior expected fidelity, and whether the sampler converged.

    `estimator` is "mean", "optimal", or every experiment's (d, d) estimate.
    """
    likelihood, d = likelihood_of(records, [experiment], device), records[0].effects.shape[-1]
    draws, diagnostics = sample(likelihood, Prior(kind), maximize(likelihood, ROUGH)[0], rng)

    def value(chains: np.ndarray) -> float:
        states = unpack(chains.reshape(-1, d * d))
        if not isinstance(estimator, str):
            return float(metrics.fidelities(states, estimator[experiment]).mean())
        guess = states.mean(axis=0)
        if kind == "haar":
            values = np.linalg.eigvalsh(guess)
            return float(values[-1] if estimator == "optimal" else values @ values)
        if estimator == "optimal":
            guess = best_guess(states, np.full(len(states), 1 / len(states)), 30, 1e-6)
        return float(metrics.fidelities(states, guess).mean())

    # An estimate fits the draws that made it too well, by 1 / draws. The jackknife cancels that.
    return 2 * value(draws) - (value(draws[:2]) + value(draws[2:])) / 2, diagnostics.converged
