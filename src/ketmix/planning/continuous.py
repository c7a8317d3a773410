"""One experiment under a continuous prior, by the tomography sampler."""

import numpy as np

from ketmix.core import metrics
from ketmix.core.arrays import Device
from ketmix.core.linalg import gram, unpack
from ketmix.planning.optimal import best_guess
from ketmix.planning.schemes import Record
from ketmix.tomography.grid import Grid
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.maximum import maximize
from ketmix.tomography.priors.prior import Prior
from ketmix.tomography.sampling.sampler import sample


def sampled_fidelity(
    kind: str,
    records: list[Record],
    experiment: int,
    estimator: str,
    rng: np.random.Generator,
    device: Device,
) -> tuple[float, bool]:
    """An experiment's posterior expected fidelity, and whether the sampler converged."""
    effects = np.concatenate(
        [gram(r.effects[experiment] if r.counts is None else r.effects) for r in records]
    )
    seen = np.concatenate(
        [np.ones(r.effects.shape[1]) if r.counts is None else r.counts[experiment] for r in records]
    )
    effects, seen, d = effects[seen > 0], seen[seen > 0], effects.shape[-1]
    # The outcomes that did not occur matter only through their sum.
    povms = np.stack([effects, np.eye(d) - effects], axis=1)
    counts = np.outer(seen, [1, 0])
    data = Grid((povms,), counts, np.outer(seen, [1, 1]), 0 * counts, True, (d,))
    likelihood = Likelihood(data, device)
    draws, diagnostics = sample(likelihood, Prior(kind), maximize(likelihood, 0.1)[0], rng)

    def value(chains: np.ndarray) -> float:
        states = unpack(chains.reshape(-1, d * d))
        guess = states.mean(axis=0)
        if kind == "haar":
            values = np.linalg.eigvalsh(guess)
            return float(values[-1] if estimator == "optimal" else values @ values)
        if estimator == "optimal":
            guess = best_guess(states, np.full(len(states), 1 / len(states)), 30, 1e-6)
        return float(metrics.fidelities(states, guess).mean())

    # An estimate fits the draws that made it too well, by 1 / draws. The jackknife cancels that.
    return 2 * value(draws) - (value(draws[:2]) + value(draws[2:])) / 2, diagnostics.converged
