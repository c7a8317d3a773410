"""Optimal compression and Bayesian estimation of quantum states."""

from ketmix import plot, sources
from ketmix.certificates.certificate import Certificate
from ketmix.certificates.certify import certify
from ketmix.certificates.narrowest import Narrowest, Smallest, narrowest, smallest_k
from ketmix.circuits.api import to_circuits
from ketmix.circuits.result import Circuits
from ketmix.compression.api import (
    best_decoder,
    best_encoder,
    compress,
    compress_each_k,
    keep_and_reset,
)
from ketmix.compression.result import Compression, Stop
from ketmix.compression.solver import Solver
from ketmix.compression.training import Training
from ketmix.core.channel import Channel
from ketmix.core.checks import MissingExtraError, TooLargeError
from ketmix.core.ensemble import Ensemble, Source
from ketmix.core.metrics import fidelity
from ketmix.core.version import __version__
from ketmix.estimation import limits
from ketmix.estimation.counts import Counts
from ketmix.estimation.designs import design, frame_potential
from ketmix.estimation.finite import FinitePosterior
from ketmix.estimation.interval import Estimate
from ketmix.estimation.maximum import maximum_likelihood
from ketmix.estimation.posterior import Posterior
from ketmix.estimation.pretty_good import (
    PrettyGoodMeasurement,
    petz_recovery,
    pretty_good_measurement,
)
from ketmix.estimation.study import Study, average_fidelity
from ketmix.estimation.tomography import ConvergenceWarning, estimate
from ketmix.io.counts import read_counts
from ketmix.io.saving import save
from ketmix.io.states import read_state, read_states
from ketmix.io.storage import load
from ketmix.io.summaries import summarize
from ketmix.plot.report import report
from ketmix.studies.reproduce import reproduce
from ketmix.studies.sweep import Sweep, sweep

__all__ = [
    "Certificate",
    "Channel",
    "Circuits",
    "Compression",
    "ConvergenceWarning",
    "Counts",
    "Ensemble",
    "Estimate",
    "FinitePosterior",
    "MissingExtraError",
    "Narrowest",
    "Posterior",
    "PrettyGoodMeasurement",
    "Smallest",
    "Solver",
    "Source",
    "Stop",
    "Study",
    "Sweep",
    "TooLargeError",
    "Training",
    "__version__",
    "average_fidelity",
    "best_decoder",
    "best_encoder",
    "certify",
    "compress",
    "compress_each_k",
    "design",
    "estimate",
    "fidelity",
    "frame_potential",
    "keep_and_reset",
    "limits",
    "load",
    "maximum_likelihood",
    "narrowest",
    "petz_recovery",
    "plot",
    "pretty_good_measurement",
    "read_counts",
    "read_state",
    "read_states",
    "report",
    "reproduce",
    "save",
    "smallest_k",
    "sources",
    "summarize",
    "sweep",
    "to_circuits",
]
