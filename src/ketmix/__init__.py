"""Optimal compression and Bayesian estimation of quantum states."""

from ketmix import plot, sources
from ketmix.certificates.certificate import Certificate
from ketmix.certificates.certify import certify
from ketmix.circuits.api import to_circuits
from ketmix.circuits.result import Circuits
from ketmix.compression.api import (
    best_decoder,
    best_encoder,
    compress,
    compress_each_k,
    keep_and_reset,
)
from ketmix.compression.architecture import Architecture
from ketmix.compression.recovery import Recovery
from ketmix.compression.result import Compression, HeldOut, Stop
from ketmix.compression.solver import Solver
from ketmix.compression.training import Training
from ketmix.core.channel import Channel
from ketmix.core.checks import MissingExtraError, TooLargeError
from ketmix.core.ensemble import Ensemble, Source
from ketmix.core.metrics import fidelity
from ketmix.core.origin import Origin
from ketmix.core.reading import Reading
from ketmix.core.results import Summary
from ketmix.core.states import FactoredState
from ketmix.core.version import __version__
from ketmix.io.counts.reader import read_counts
from ketmix.io.states import read_state, read_states
from ketmix.io.storage import load
from ketmix.jobs.sweep import Sweep, sweep
from ketmix.measurements.best import BestMeasurement, best_measurement
from ketmix.measurements.counts import Counts
from ketmix.measurements.designs import design, frame_potential
from ketmix.measurements.pretty_good import (
    PrettyGoodMeasurement,
    petz_recovery,
    pretty_good_measurement,
)
from ketmix.measurements.sic import sic_povm
from ketmix.papers.reproduce import Reproduction, reproduce
from ketmix.planning import limits
from ketmix.planning.finite import FinitePosterior
from ketmix.planning.plan import plan
from ketmix.planning.result import Plan
from ketmix.planning.study import Study, average_fidelity
from ketmix.reporting.page import report
from ketmix.reporting.saving import save
from ketmix.reporting.summaries import summarize
from ketmix.shadows.expectations import Expectations
from ketmix.shadows.result import Shadow, shadow
from ketmix.sizing.narrowest import Narrowest, Smallest, narrowest, smallest_k
from ketmix.sources import noise
from ketmix.tomography.api import ConvergenceWarning, estimate, maximum_likelihood
from ketmix.tomography.entanglement import Entanglement
from ketmix.tomography.fit import Fit
from ketmix.tomography.flaws.result import Flaws
from ketmix.tomography.intervals.estimate import Estimate
from ketmix.tomography.posterior import Posterior
from ketmix.tomography.priors.prior import Prior
from ketmix.tomography.processes.api import estimate_process
from ketmix.tomography.processes.result import Process
from ketmix.tomography.sampling.sampler import Diagnostics

__all__ = [
    "Architecture",
    "BestMeasurement",
    "Certificate",
    "Channel",
    "Circuits",
    "Compression",
    "ConvergenceWarning",
    "Counts",
    "Diagnostics",
    "Ensemble",
    "Entanglement",
    "Estimate",
    "Expectations",
    "FactoredState",
    "FinitePosterior",
    "Fit",
    "Flaws",
    "HeldOut",
    "MissingExtraError",
    "Narrowest",
    "Origin",
    "Plan",
    "Posterior",
    "PrettyGoodMeasurement",
    "Prior",
    "Process",
    "Reading",
    "Recovery",
    "Reproduction",
    "Shadow",
    "Smallest",
    "Solver",
    "Source",
    "Stop",
    "Study",
    "Summary",
    "Sweep",
    "TooLargeError",
    "Training",
    "__version__",
    "average_fidelity",
    "best_decoder",
    "best_encoder",
    "best_measurement",
    "certify",
    "compress",
    "compress_each_k",
    "design",
    "estimate",
    "estimate_process",
    "fidelity",
    "frame_potential",
    "keep_and_reset",
    "limits",
    "load",
    "maximum_likelihood",
    "narrowest",
    "noise",
    "petz_recovery",
    "plan",
    "plot",
    "pretty_good_measurement",
    "read_counts",
    "read_state",
    "read_states",
    "report",
    "reproduce",
    "save",
    "shadow",
    "sic_povm",
    "smallest_k",
    "sources",
    "summarize",
    "sweep",
    "to_circuits",
]
