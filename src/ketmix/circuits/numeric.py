"""Exact circuits for small channels, with about as few CNOTs as the channel has parameters for."""

import itertools
import math

import numpy as np

from ketmix.circuits.ansatz import Ansatz, least_squares
from ketmix.core.linalg import dagger, nearest_isometry

MAX_PARAMETERS = 1600
"""A chosen limit on the work: each step solves a dense system of about this size."""
EXACT = 1e-19
"""The squared residual of a fit: a distance of 3e-10, well inside `exact.TOLERANCE`."""
SLACKS = 0, 0, 0.02, 0.04, 0.08, 0.15, 0.3
"""Each attempt's extra CNOTs, as a share of the fewest: a CNOT brings four angles."""
TIGHT_UP_TO = 20
"""Larger circuits skip the attempts without slack."""
STEPS, STALL = 120, 0.01
"""Heuristics for giving up on a layout: the most steps, and the least gain in two of them."""


def parameters(count: int, output_dim: int, input_dim: int) -> int:
    """The real parameters of a channel: its isometry's, less those of the free unitary."""
    return 2 * count * output_dim * input_dim - input_dim**2 - count**2


def fit(kraus: np.ndarray, most: int, rng: np.random.Generator) -> Ansatz | None:
    """A circuit of at most `most` CNOTs for 2^j orthogonal Kraus operators, if one is found.

    It has to match them only up to a unitary on the discarded qubits. That unitary is solved for
    at every step, and the directions along it are projected out of the Jacobian.
    """
    count, output_dim, input_dim = kraus.shape
    width = (count * output_dim).bit_length() - 1
    inputs, target = np.eye(2**width, input_dim, dtype=complex), kraus.reshape(count, -1)
    weights = np.vecdot(target, target).real
    sums = weights[:, None] + weights + 1e-12

    def aligned(ansatz: Ansatz) -> tuple[np.ndarray, np.ndarray]:
        output = ansatz(inputs).reshape(count, -1)
        turn = nearest_isometry(target @ dagger(output))
        return turn, turn @ output - target

    def jacobian(ansatz: Ansatz) -> np.ndarray:
        slopes = aligned(ansatz)[0] @ ansatz.jacobian(inputs).reshape(-1, *target.shape)
        along = slopes @ dagger(target)
        return slopes - ((along - dagger(along)) / sums) @ target

    # A gate between two discarded qubits is wasted near the end, and one between two fresh
    # ancillas near the start.
    pairs = [
        p for p in itertools.combinations(range(width), 2) if 2 ** p[0] < min(input_dim, output_dim)
    ]
    needed = math.ceil(parameters(*kraus.shape) / 4) - 1
    for slack in SLACKS[2 * (needed > TIGHT_UP_TO) :]:
        if (size := math.ceil(needed * (1 + slack))) > most:
            break
        rounds = (rng.permutation(len(pairs)) for _ in itertools.count())
        layout = tuple(
            pairs[i] for i in itertools.islice(itertools.chain.from_iterable(rounds), size)
        )
        start = Ansatz.random(width, layout, rng)
        ansatz, error, _ = least_squares(
            start, lambda a: aligned(a)[1], jacobian, STEPS, EXACT, STALL
        )
        if error <= EXACT:
            return ansatz
    return None
