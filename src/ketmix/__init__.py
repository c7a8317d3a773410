"""Optimal compression and Bayesian estimation of quantum states."""

from ketmix import sources
from ketmix.compression.api import best_decoder, best_encoder, compress, keep_and_reset
from ketmix.compression.result import Compression
from ketmix.compression.solver import Solver
from ketmix.compression.training import Training
from ketmix.core.channel import Channel
from ketmix.core.ensemble import Ensemble, Source
from ketmix.core.metrics import fidelity
from ketmix.core.version import __version__
from ketmix.estimation.counts import Counts
from ketmix.estimation.maximum import maximum_likelihood
from ketmix.estimation.tomography import estimate
from ketmix.estimation.study import average_fidelity
from ketmix.circuits.api import to_circuits
from ketmix.certificates.narrowest import narrowest, smallest_k
from ketmix.certificates.certify import certify
