"""Find the tightest bound that can be afforded."""

from itertools import islice

import numpy as np

from ketmix.certificates.certificate import (
    MAX_EXTENDED_SPAN,
    MAX_SPAN,
    Certificate,
    rounded_spectral_bound,
)
from ketmix.certificates.solving import first_level, second_level
from ketmix.compression.api import compress
from ketmix.compression.architecture import choose
from ketmix.compression.problem import pose
from ketmix.compression.targets import Targeted
from ketmix.core import checks
from ketmix.core.checks import Progress
from ketmix.core.ensemble import SourceLike, as_source
from ketmix.core.origin import Origin
from ketmix.core.threads import serial_blas

FILTER_POWERS = (0.0, 0.25, 0.5, 1.0)
"""The powers of the average state that serve as filters."""
NEGLIGIBLE_TAIL = 1e-9
"""The weight w that may lie beyond `MAX_SPAN`. It adds 4 sqrt(w), about 1e-4, to the bound."""
# The rest are heuristics for when to stop. They decide how tight a bound is, never if it holds.
FIRST_ROUNDS, SECOND_ROUNDS = 20, 10
"""The most calls to the solver at each level."""
FIRST_NEEDED, FIRST_ENOUGH = 1e-8, 3e-7
"""The gap above the achieved fidelity at which the first level is tried, and at which it ends."""
STALL_ROUNDS, STALL_RATIO = 5, 0.95
"""A level ends when so many rounds leave this share of its gap."""


def certify(
    source: SourceLike,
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

    The spectral bound is s_m, the sum of the average state's m = 2^k largest eigenvalues (Theorem
    H.2 of the compression paper). The relaxations maximise F = tr(C J) over a convex set that holds
    the Choi matrix J of every round trip: see `relaxation` and `extension`. `source` is as for
    `compress`.

    >>> round(km.certify(km.sources.haar(2), k=1).upper_bound, 5)
    0.4
    """
    source, tolerance = as_source("source", source), checks.number("tolerance", tolerance, 0, 1)
    if isinstance(source, Targeted):
        raise ValueError(
            "the relaxations are derived for states that come back as themselves; with targets, "
            "the result's own upper_bound is the proved one"
        )
    shape = choose(source.dim, k, encoder_ancillas, decoder_ancillas)
    origin = Origin.today("certificate")
    best = Certificate(source, shape, rounded_spectral_bound(source, shape), None, origin=origin)
    problem = pose(source, 2**shape.k)
    if (
        problem.latent >= min(problem.span, MAX_SPAN)
        or problem.spectrum[MAX_SPAN:].sum() > NEGLIGIBLE_TAIL
    ):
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
    levels = [
        (first_level, FIRST_ROUNDS, FIRST_NEEDED, FIRST_ENOUGH),
        (second_level, SECOND_ROUNDS, tolerance, tolerance / 100),
    ]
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
                if gaps[-1] < enough or _stalled(gaps):
                    break
    return best


def _stalled(gaps: list[float]) -> bool:
    return len(gaps) > STALL_ROUNDS and gaps[-1] > STALL_RATIO * gaps[-STALL_ROUNDS]
