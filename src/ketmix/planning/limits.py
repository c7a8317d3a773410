"""Closed forms for the average fidelity from N copies of a Haar-random ket in dimension d."""

import math


def lemma_1(d: int, shots: int) -> float:
    """A lower bound for the posterior mean, with Haar-random bases."""
    log_ratio = (
        math.lgamma(shots + d) - math.lgamma(shots + 1) - math.lgamma(d) - shots * math.log(d)
    )
    return lemma_2(d) * math.exp(log_ratio)


def lemma_2(d: int) -> float:
    """The posterior mean's exact value after one measurement in any basis."""
    return (d + 3) / (d + 1) ** 2


def collective_limit(d: int, shots: int) -> float:
    """What the best joint measurement of all the copies, with the best estimate, reaches."""
    return (shots + 1) / (shots + d)
