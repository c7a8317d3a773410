"""Exact circuits for small channels, with about as few CNOTs as the channel has parameters for."""

import itertools
import math
from typing import Any

import numpy as np

from ketmix.circuits.ansatz import Ansatz, index_groups, least_squares
from ketmix.core.linalg import dagger, nearest_isometry
from ketmix.core.threads import serial_blas

MAX_PARAMETERS = 1600
"""A chosen limit on the work: each step solves a dense system of about this size."""
EXACT = 1e-19
"""The squared residual of a fit: a distance of 3e-10, well inside `exact.TOLERANCE`."""
SLACKS = 0, 0, 0.02, 0.04, 0.08, 0.15, 0.3
"""Each attempt's extra CNOTs, as a share of the fewest: a CNOT brings four angles."""
TIGHT_UP_TO = 20
"""Larger circuits skip the attempts without slack, and start in single precision."""
STEPS, STALL = 120, 0.01
"""Heuristics for giving up on a layout: the most steps, and the least gain in two of them."""
RIDGE, FIRST_RIDGE, POWER = 1.5e-3, 0.1, 0.75
"""The ridge of `_approach` is c |r|^(2 POWER), and c falls by thirds from FIRST_RIDGE to RIDGE.

By trial on 391 CNOTs: c from 1e-3 to 6e-3 and powers from 0.7 to 1 all take about 25 steps.
"""
LEAST_RIDGE = 2**-23 * 6
"""Of the normal matrix's diagonal: a few of single precision's roundings."""
PATIENCE = 4
"""`_approach` ends after this many steps that fail to take a tenth off the least residual."""
NEAR, REFINEMENTS = 1e-6, 5
"""Below this squared residual the ridge only hinders, so this many solves take its effect out."""
STILL = 1e-12
"""Below this one, steps are too short to change the Jacobian, and it is kept while it serves."""
AIM = EXACT / 1e3
"""Cheap steps go on to here, unless rounding stops them: at `EXACT` a fidelity can be 1e-12 off."""
CHUNK = 64
"""Rows of the Jacobian that are projected together: half a megabyte, to stay in the cache."""


def parameters(count: int, output_dim: int, input_dim: int) -> int:
    """The real parameters of a channel: its isometry's, less those of the free unitary."""
    return 2 * count * output_dim * input_dim - input_dim**2 - count**2


class Match:
    """The residual W V - K between a circuit's Kraus operators V and 2^j orthogonal ones K.

    They have to match only up to a unitary W on the discarded qubits, which is solved for.
    """

    def __init__(self, kraus: np.ndarray) -> None:
        count, output_dim, input_dim = kraus.shape
        self._inputs = np.eye(count * output_dim, input_dim, dtype=complex)
        self._target = kraus.reshape(count, -1)

    def aligned(self, ansatz: Ansatz) -> tuple[np.ndarray, np.ndarray]:
        """W, and the residual as real numbers."""
        output = ansatz(self._inputs).reshape(self._target.shape)
        turn = nearest_isometry(self._target @ dagger(output))
        return turn, (turn @ output - self._target).ravel().view(float)

    def jacobian(self, ansatz: Ansatz, turn: np.ndarray, dtype: Any = complex) -> np.ndarray:
        """The residual's derivative for each angle, less its part along the changes of W.

        That part of X is A K, with A_ij = (X K^dagger - K X^dagger)_ij / (|K_i|^2 + |K_j|^2).
        Unlike `Ansatz.jacobian`, this works in place, in any precision, and takes W in for free.
        """
        columns, target = self._inputs.astype(dtype), self._target.astype(dtype)
        slopes = np.empty((len(ansatz.angles), *columns.shape), dtype)
        gates, start = [], 0
        for wires, stack in ansatz.gates:
            order, stack = index_groups(ansatz.width, wires).ravel(), stack.astype(dtype)
            moved = stack @ columns[order].reshape(stack.shape[1], -1)
            moved = moved.reshape(-1, *columns.shape)
            own = slopes[start : (start := start + len(stack) - 1)]
            columns[order], own[:] = moved[0], moved[1:]
            gates.append((order, stack[0], own))
        rest = np.kron(turn.T, np.eye(len(columns) // len(turn))).astype(dtype, order="C")
        for order, gate, own in reversed(gates):
            rows = rest[order]
            own[:] = rows.T @ own
            rest[order] = (gate.T @ rows.reshape(len(gate), -1)).reshape(rows.shape)
        weights = np.vecdot(target, target).real
        scales = 1 / (weights[:, None] + weights + 1e-12)
        for start in range(0, len(slopes), CHUNK):
            part = slopes[start : start + CHUNK].reshape(-1, target.shape[1])
            along = (part @ dagger(target)).reshape(-1, *scales.shape)
            part -= ((along - dagger(along)) * scales).reshape(len(part), -1) @ target
        return slopes.reshape(len(slopes), -1).view(weights.dtype)


def _approach(match: Match, ansatz: Ansatz) -> Ansatz:
    """The best ansatz on a path of steps -(J J^T + ridge)^-1 J r, with J in single precision.

    The residual r stays in double precision, so the path can reach `EXACT`. Steps uphill are taken
    too: their error lies mostly in directions that the next step corrects with ease.
    """
    from scipy.linalg.blas import ssyrk
    from scipy.linalg.lapack import spotrf, spotrs

    turn, residual = match.aligned(ansatz)
    best, least, idle = ansatz, residual @ residual, 0
    # NumPy and SciPy each have their own pool of threads, and the two would fight over the cores.
    with serial_blas():
        for step in range(STEPS):
            if idle or not step or least > STILL:
                slopes = match.jacobian(ansatz, turn, np.complex64)
                normal = ssyrk(1, slopes.T, trans=True, lower=True)
                diagonal = np.einsum("ii->i", normal)
                ridge = max(RIDGE * 2**idle, FIRST_RIDGE / 3**step) * (residual @ residual) ** POWER
                diagonal += max(ridge, LEAST_RIDGE * 4**idle * diagonal.max())
                factor, failed = spotrf(normal, lower=True, clean=False, overwrite_a=True)
            before, idle = least, idle + 1
            if not failed:
                wanted, move = residual.astype(np.float32), np.zeros(len(slopes), np.float32)
                for _ in range(REFINEMENTS if least < NEAR else 1):
                    move += spotrs(factor, slopes @ (wanted - move @ slopes), lower=True)[0]
                ansatz = ansatz.moved(ansatz.angles - move)
                turn, residual = match.aligned(ansatz)
                if (error := residual @ residual) < least:
                    best, least, idle = ansatz, error, 0 if error < 0.9 * least else idle
            if least <= AIM or (least <= EXACT and least > before / 10) or idle == PATIENCE:
                break
    return best


def fit(kraus: np.ndarray, most: int, rng: np.random.Generator) -> Ansatz | None:
    """A circuit of at most `most` CNOTs for 2^j orthogonal Kraus operators, if one is found.

    Levenberg-Marquardt in double precision finishes whatever `_approach` leaves.
    """
    count, output_dim, input_dim = kraus.shape
    width, match = (count * output_dim).bit_length() - 1, Match(kraus)
    # A gate between two discarded qubits is wasted near the end, and one between two fresh
    # ancillas near the start.
    pairs = [
        p for p in itertools.combinations(range(width), 2) if 2 ** p[0] < min(input_dim, output_dim)
    ]
    needed = math.ceil(parameters(*kraus.shape) / 4) - 1
    large = needed > TIGHT_UP_TO
    for slack in SLACKS[2 * large :]:
        if (size := math.ceil(needed * (1 + slack))) > most:
            break
        rounds = (rng.permutation(len(pairs)) for _ in itertools.count())
        layout = tuple(
            pairs[i] for i in itertools.islice(itertools.chain.from_iterable(rounds), size)
        )
        start = Ansatz.random(width, layout, rng)
        ansatz, error, _ = least_squares(
            _approach(match, start) if large else start,
            lambda a: match.aligned(a)[1],
            lambda a: match.jacobian(a, match.aligned(a)[0]),
            STEPS,
            EXACT if large else AIM,
            STALL,
        )
        if error <= EXACT:
            return ansatz
    return None
