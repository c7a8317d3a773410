"""Estimate a process from counts."""

import warnings

from ketmix.core import checks
from ketmix.core.checks import Progress, Seed
from ketmix.core.linalg import unpack
from ketmix.core.origin import seeded
from ketmix.core.threads import blas_threads, serial_blas
from ketmix.measurements.counts import Counts
from ketmix.tomography.api import laid_out
from ketmix.tomography.flaws.fitting import fitted_model
from ketmix.tomography.marginal import preserving
from ketmix.tomography.maximum import ConvergenceWarning
from ketmix.tomography.processes.result import Process
from ketmix.tomography.sampling.default import default_draws

SAMPLED_UP_TO = 64
"""The Choi state's dimension. Beyond three qubits the estimate is the likeliest channel."""


def estimate_process(
    counts: Counts,
    rng: Seed = None,
    *,
    widen: bool = True,
    fit_apparatus: bool = True,
    device: str = "cpu",
    progress: Progress = None,
) -> Process:
    """The channel behind the counts of several preparations, with intervals for its figures.

    Its Choi state is estimated as `estimate` would any state, with its input's marginal held fixed
    unless the process is lossy. The options mean the same.

    >>> flip = {"0": ([50, 50], [50, 50], [2, 98]), "1": ([50, 50], [50, 50], [97, 3]),
    ...         "+": ([98, 2], [50, 50], [50, 50]), "r": ([50, 50], [3, 97], [50, 50])}
    >>> table = {name: dict(zip("XYZ", rows)) for name, rows in flip.items()}
    >>> process = km.estimate_process(km.Counts.from_preparations(table), rng=0)
    >>> round(process.fidelity([[0, 1], [1, 0]]).mean, 2)
    0.96
    """
    require_a_process(counts)
    generator, origin = seeded("process", rng)
    grid, place = laid_out(counts, device)
    threads, diagnostics = blas_threads(), None
    with serial_blas(), place.running():
        if progress:
            progress("fitting")
        likelihood, maximum, fit, flaws = fitted_model(counts, grid, place, fit_apparatus)
        if counts.dim <= SAMPLED_UP_TO:
            _, draws, diagnostics = default_draws(
                likelihood, maximum, generator, threads, progress, counts.dim >= 16
            )
            maximum = unpack(draws.mean(axis=0))
        choi = preserving(maximum[None], grid.inputs)[0]
    widening = fit.dispersion**0.5 if widen else 1.0
    process = Process(counts, choi, fit, diagnostics, widening, flaws, origin=origin)
    if not process.converged:
        warnings.warn(process.notes()[0], ConvergenceWarning, stacklevel=2)
    return process


def require_a_process(counts: Counts) -> None:
    checks.instance("counts", counts, Counts, "a Counts, as from Counts.from_preparations")
    if not counts.apparatus.inputs:
        raise ValueError(
            "these counts are of one state, with no preparations; use estimate (ketmix estimate), "
            "or give the table a column 'preparation'"
        )
