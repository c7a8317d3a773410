"""The draws behind the default mean state.

Many counts in few settings confine the posterior to a thin curved shell, which Hamiltonian Monte
Carlo crosses in a time that grows as the root of the counts. A small state then gets the weighted
likelihood bootstrap instead (Newton and Raftery, J. R. Statist. Soc. B 56, 3). Each draw is a
random state, moved until it best fits counts that were redrawn as Gamma(n_x + a_x). So the measured
directions have the likelihood's spread, the others keep the start's, and the draws are independent.
The a_x are the counts of the maximally mixed state, half of one for each parameter, as in Jeffreys'
prior.
"""

from contextlib import suppress

import numpy as np

from ketmix.core.checks import Progress
from ketmix.core.linalg import ginibre, pack, trace
from ketmix.numerics.hmc import OverBudgetError
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.maximum import maximize
from ketmix.tomography.priors.prior import Prior, fitted
from ketmix.tomography.sampling.sampler import EFFECTIVE_DRAWS, FOR_A_MEAN, Diagnostics, sample

PATIENCE = {8: 8_000, 16: 20_000}
"""Up to each dimension, the gradients that the sampler may take. Most data needs 1,000 to 5,000."""
STEPS = 150
"""Of each draw's fit. Only eigenvalues on their way to zero move after that."""


def default_draws(
    likelihood: Likelihood,
    maximum: np.ndarray,
    rng: np.random.Generator,
    threads: int,
    progress: Progress,
    mean_only: bool,
) -> tuple[Prior, np.ndarray, Diagnostics]:
    """The prior that was used, the (count, d^2) packed draws, and their diagnostics."""
    d, prior = len(maximum), fitted(likelihood, maximum)
    patience = min((most for size, most in PATIENCE.items() if d <= size), default=np.inf)
    wanted = FOR_A_MEAN if mean_only else EFFECTIVE_DRAWS
    with suppress(OverBudgetError):
        chains, diagnostics = sample(
            likelihood, prior, maximum, rng, threads, progress, patience, wanted
        )
        if diagnostics.converged or patience == np.inf:
            return prior, chains.reshape(-1, d * d), diagnostics
    blind = likelihood.exposure * likelihood.born(np.eye(d, dtype=complex)[None])[0].clip(0)
    shapes = likelihood.counts + d**2 / 2 * blind / blind.sum()
    replicas = rng.gamma(shapes, size=(EFFECTIVE_DRAWS, len(shapes)))
    starts = ginibre(rng, EFFECTIVE_DRAWS, d, d) / d
    states = maximize(Likelihood(likelihood.data, likelihood.device, replicas), 0.05, starts, STEPS)
    draws = pack(states / trace(states)[:, None, None])
    return Prior("bootstrap"), draws, Diagnostics(1.0, len(draws), 0)
