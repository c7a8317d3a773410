"""Estimate a state from counts."""

import warnings

import numpy as np

from ketmix.core import bayes, checks
from ketmix.core.arrays import Device, find_device
from ketmix.core.checks import Progress, Seed
from ketmix.core.ensemble import Ensemble, SourceLike, as_ensemble
from ketmix.core.linalg import pack, trace
from ketmix.core.origin import seeded
from ketmix.core.threads import blas_threads, serial_blas
from ketmix.measurements.counts import Counts
from ketmix.tomography.flaws.fitting import fit_flaws, fitted_model
from ketmix.tomography.flaws.result import corrected
from ketmix.tomography.grid import Grid
from ketmix.tomography.likelihood import Likelihood
from ketmix.tomography.maximum import ConvergenceWarning, maximize
from ketmix.tomography.measured import SERIAL_DIM
from ketmix.tomography.posterior import Posterior
from ketmix.tomography.priors.prior import PRIOR_NAMES, Prior
from ketmix.tomography.sampling.default import default_draws
from ketmix.tomography.sampling.sampler import sample

FULLY_SAMPLED = 64
"""Above this dimension the default draws, which no interval uses, are only enough for a mean."""


def estimate(
    counts: Counts,
    prior: str | SourceLike | None = None,
    rng: Seed = None,
    *,
    widen: bool = True,
    fit_apparatus: bool = True,
    device: str = "cpu",
    progress: Progress = None,
) -> Posterior:
    """The posterior over states, p(rho | n) proportional to p(rho) prod_x tr(E_x rho)^(n_x).

    The default prior, "adaptive", is fitted to the counts and gives the mean state. Its intervals
    come from the counts alone, and do not rest on it. "hilbert-schmidt", "bures", "haar" and an
    `Ensemble` give plain Bayesian figures.

    Under the default prior, drift, unequal detectors and wave-plate errors are fitted where the
    counts show them, unless `fit_apparatus` is false. If the counts still misfit significantly,
    intervals are widened by the excess scatter, unless `widen` is false.

    >>> counts = km.Counts.from_pauli({"X": [52, 48], "Y": [47, 53], "Z": [96, 4]})
    >>> km.estimate(counts, rng=0).fidelity([1, 0])
    0.956 +- 0.021  (90%: 0.917 to 0.985)
    """
    require_a_state(counts)
    prior = "adaptive" if prior is None else prior
    prior = (
        checks.choice("prior", prior, PRIOR_NAMES)
        if isinstance(prior, str)
        else as_ensemble("prior", prior)
    )
    if isinstance(prior, Ensemble) and prior.dim != counts.dim:
        raise ValueError(f"prior has dimension {prior.dim}; the counts have {counts.dim}")
    rng, origin = seeded("estimate", rng)
    grid, place = laid_out(counts, device)
    threads = blas_threads()
    with serial_blas(), place.running():
        if progress:
            progress("fitting")
        likelihood, maximum, fit, flaws = fitted_model(
            counts, grid, place, fit_apparatus and prior == "adaptive"
        )
        widening = fit.dispersion**0.5 if widen else 1.0
        if isinstance(prior, Ensemble):
            used, diagnostics = Prior(repr(prior), prior), None
            draws, weights = _weigh(likelihood, prior, widening**2)
        else:
            weights = None
            if prior == "adaptive":
                used, draws, diagnostics = default_draws(
                    likelihood, maximum, rng, threads, progress, counts.dim > FULLY_SAMPLED
                )
            else:
                used = Prior(prior)
                chains, diagnostics = sample(likelihood, used, maximum, rng, threads, progress)
                draws = chains.reshape(-1, chains.shape[-1])
    plain = prior != "adaptive"
    posterior = Posterior(
        counts, used, draws, weights, fit, diagnostics, widening, plain, flaws, origin=origin
    )
    if not posterior.converged:
        warnings.warn(posterior.notes()[0], ConvergenceWarning, stacklevel=2)
    return posterior


def laid_out(counts: Counts, device: str) -> tuple[Grid, Device]:
    grid, place = Grid.of(counts), find_device(device)
    place.require(f"estimating from {counts!r}", 600 * grid.counts.size + 3e4 * counts.dim**2)
    return grid, place


def require_a_state(counts: Counts) -> None:
    checks.instance("counts", counts, Counts, "a Counts, as from read_counts or Counts.from_pauli")
    if counts.apparatus.inputs:
        raise ValueError(
            "these counts have several preparations, so they are of a process; use "
            "estimate_process (ketmix process). For a state, keep one 'preparation', or "
            'pool them with --column "preparation=ignore"'
        )


def maximum_likelihood(counts: Counts, *, device: str = "cpu") -> np.ndarray:
    """The (d, d) density matrix that maximises sum_x n_x log tr(E_x rho).

    Where the measurements are incomplete many states tie, and this is one of them. A fit that does
    not converge gives a `ConvergenceWarning`. The apparatus is taken as ideal.

    >>> counts = km.Counts.from_pauli({"X": [50, 50], "Y": [70, 30], "Z": [90, 10]})
    >>> km.maximum_likelihood(counts)[0].round(3) + 0
    array([0.9+0.j , 0. -0.2j])
    """
    require_a_state(counts)
    with serial_blas(counts.dim <= SERIAL_DIM), find_device(device).running() as place:
        state = maximize(likelihood := Likelihood(Grid.of(counts), place))[0]
        if rates := fit_flaws(counts, likelihood, state, None):
            state = maximize(Likelihood(corrected(counts, rates), place))[0]
    return state / trace(state)


def _weigh(
    likelihood: Likelihood, prior: Ensemble, dispersion: float
) -> tuple[np.ndarray, np.ndarray]:
    """The packed states that the counts leave possible, and their probabilities."""
    logs = np.empty(len(prior))
    step = max(2**20 // len(likelihood.counts), 1)
    for start in range(0, len(prior), step):
        rows = slice(start, start + step)
        logs[rows] = likelihood.profile(prior.block(rows))
    weights = bayes.updated(prior.weights, logs / dispersion, "these counts")
    kept = np.flatnonzero(weights > 1e-18)
    return pack(prior.block(kept)), weights[kept]
