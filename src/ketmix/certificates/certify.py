"""Find the tightest bound that can be afforded."""

from itertools import islice
from typing import Any

import numpy as np

from ketmix.certificates.certificate import MAX_EXTENDED_SPAN, MAX_SPAN, Certificate, spectral_bound
from ketmix.certificates.solving import first_level, second_level
from ketmix.compression.api import compress
from ketmix.compression.architecture import choose
from ketmix.compression.problem import pose
from ketmix.core import checks
from ketmix.core.arrays import serial_blas
from ketmix.core.checks import Progress
from ketmix.core.ensemble import as_source
from ketmix.core.origin import Origin

FILTER_POWERS = (0.0, 0.25, 0.5, 1.0)
"""The powers of the average state that serve as filters."""


def certify(
    source: Any,
    k: int,
    encoder_ancillas: int | None = None,
    decoder_ancillas: int | None = None,
    *,
    tolerance: float = 1e-3,
    progress: Progress = None,
) -> Certificate:
    """A proved upper bound on the fidelity through `k` qubits.

    It is the least of the spectral bound and, where the states span at most eight dimensions, a
    semidefinite relaxation. For k = 1 and a span of four, a slower second level follows if the
    bound is still more than `tolerance` above what `compress` achieves. With ancillas given, it
    bounds that architecture alone.
    """
    source, tolerance = as_source("source", source), checks.number("tolerance", tolerance, 0, 1)
    shape = choose(source.dim, k, encoder_ancillas, decoder_ancillas)
    origin = Origin.today("certificate")
    best = Certificate(source, shape, spectral_bound(source, shape), None, origin=origin)
    problem = pose(source, 2**shape.k)
    if problem.latent >= min(problem.span, MAX_SPAN) or problem.spectrum[MAX_SPAN:].sum() > 1e-9:
        return best
    checks.extra("scs", "certify")
    achieved = compress(
        source, k, shape.encoder_ancillas, shape.decoder_ancillas, 0, cross_validate=False
    ).fidelity
    filters = (problem.spectrum[:MAX_SPAN] / problem.spectrum[0]) ** np.array(FILTER_POWERS)[
        :, None
    ]
    # The second level knows nothing of ancillas, so it serves only where they are no limit.
    widest = shape.encoder_operators >= problem.span and shape.decoder_operators >= problem.latent
    extend = widest and shape.k == 1 and problem.span <= MAX_EXTENDED_SPAN
    # Each relaxation, its most rounds, the gap that makes it worth trying, and one that will do.
    levels = [(first_level, 20, 1e-8, 3e-7), (second_level, 10, tolerance, tolerance / 100)]
    with serial_blas():
        for level, rounds, needed, enough in levels[: 1 + extend]:
            if best.upper_bound < achieved + needed:
                break
            gaps: list[float] = []
            for dual in islice(level(source, shape, problem.basis[:, :MAX_SPAN], filters), rounds):
                if (bound := dual.bound(source, shape)) < best.upper_bound:
                    best = Certificate(source, shape, bound, dual, origin=origin)
                if progress:
                    progress(f"bound {best.upper_bound:.8f}, achieved {achieved:.8f}")
                gaps.append(min([bound - achieved, *gaps]))
                if gaps[-1] < enough or (len(gaps) > 5 and gaps[-1] > 0.95 * gaps[-5]):
                    break
    return best
