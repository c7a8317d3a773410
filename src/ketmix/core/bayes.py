"""Bayes' rule over finitely many states: p(a | data) is proportional to p(a) prod_x p(x | a)."""

import math

import numpy as np

from ketmix.core.arrays import Array, namespace

IMPOSSIBLE = 1e-15
"""A probability below this is the rounding error of zero."""


def logarithms(chances: np.ndarray) -> np.ndarray:
    """Of probabilities, with minus infinity for zero."""
    with np.errstate(divide="ignore"):
        return np.log(chances)


def possible(chances: np.ndarray) -> np.ndarray:
    """Probabilities from Born's rule, with rounding errors of zero put at zero."""
    return np.where(chances > IMPOSSIBLE, chances, 0)


def normalized(logs: Array, negligible: float = -math.inf) -> Array:
    """Probabilities along the last axis, from their logarithms up to a constant.

    One whose logarithm is `negligible` beside the greatest becomes zero.
    """
    xp = namespace(logs)
    logs = logs - xp.max(logs, axis=-1, keepdims=True)
    weights = xp.exp(logs)
    weights *= logs > negligible
    weights /= xp.sum(weights, axis=-1, keepdims=True)
    return weights


def updated(prior: np.ndarray, log_likelihoods: np.ndarray, evidence: str) -> np.ndarray:
    """The posterior's weights. `evidence` names the data, for the error if they are impossible."""
    logs = logarithms(prior) + log_likelihoods
    if logs.max() == -np.inf:
        raise ValueError(f"every state of the prior rules out {evidence}")
    return normalized(logs)
