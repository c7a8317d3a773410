"""Closed forms for the average fidelity from N copies of a Haar-random ket in dimension d."""

import math

__all__ = ["collective_limit", "lemma_1", "lemma_2"]


def lemma_1(d: int, shots: int) -> float:
    """The estimation paper's Lemma 1: a lower bound for the posterior mean, with Haar bases.

    F >= (d + 3) / (d + 1)^2 * binomial(N + d - 1, N) / d^N, with N = `shots`.

    >>> round(km.limits.lemma_1(2, 2), 4)
    0.4167
    """
    log_ratio = (
        math.lgamma(shots + d) - math.lgamma(shots + 1) - math.lgamma(d) - shots * math.log(d)
    )
    return lemma_2(d) * math.exp(log_ratio)


def lemma_2(d: int) -> float:
    """The estimation paper's Lemma 2: the posterior mean after one measurement in any basis.

    F = (d + 3) / (d + 1)^2, exactly.

    >>> km.limits.lemma_2(3)
    0.375
    """
    return (d + 3) / (d + 1) ** 2


def collective_limit(d: int, shots: int) -> float:
    """What the best joint measurement of all the copies, with the best estimate, reaches.

    F = (N + 1) / (N + d), with N = `shots`.

    >>> km.limits.collective_limit(2, 8)
    0.9
    """
    return (shots + 1) / (shots + d)
