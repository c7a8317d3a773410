"""Plots of results. Each function returns a Matplotlib `Figure` and touches no global state."""

from ketmix.plot.canvas import save
from ketmix.plot.compression import (
    ancilla_grid,
    fidelity_against_cnots,
    fidelity_against_k,
    learning_curves,
    state_fidelities,
)
from ketmix.plot.estimation import bars, density_matrix, distribution, residuals
from ketmix.plot.processes import transfer_matrix
from ketmix.plot.registry import plots as plots
from ketmix.plot.shadows import correlations, entropy_against_size
from ketmix.plot.studies import fidelity_against_copies

__all__ = [
    "ancilla_grid",
    "bars",
    "correlations",
    "density_matrix",
    "distribution",
    "entropy_against_size",
    "fidelity_against_cnots",
    "fidelity_against_copies",
    "fidelity_against_k",
    "learning_curves",
    "residuals",
    "save",
    "state_fidelities",
    "transfer_matrix",
]
