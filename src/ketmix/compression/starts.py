"""Keep and reset (Appendix H of the compression paper), which is also where the solver starts."""

import numpy as np

from ketmix.compression.objective import Blocks, row_ranges
from ketmix.compression.problem import Problem
from ketmix.core.channel import minimal_kraus
from ketmix.core.linalg import dagger, eigh_descending, ginibre, nearest_isometry

TIE_BREAK = 1e-14
"""Just above the rounding in Y_P, so that it decides only where Y_P cannot."""


def reset_states(problem: Problem) -> np.ndarray:
    """The eigenvectors of Y_P, as columns: the kept states, from the best one to reset to.

    Y_P = sum_x p_x <psi_x| (I - P) |psi_x> P psi_x P is (m, m), with P the projector that keeps.
    """
    m = problem.latent
    total = np.zeros((m, m), dtype=complex)
    for term in problem.terms:
        lost = term.before[..., m:]
        if term.after is None:
            kept = term.before[..., :m]
            weighted = (lost @ dagger(lost)).conj() @ kept.conj()
        else:
            kept = term.after[..., :m]
            weighted = (abs(lost) ** 2).sum(axis=(1, 2), keepdims=True) * kept.conj()
        weighted *= term.weights[:, None, None]
        total += kept.reshape(-1, m).T @ weighted.reshape(-1, m)
    # Where little is lost, Y_P cannot tell the states apart, and the likeliest should win.
    return eigh_descending(total + TIE_BREAK * np.diag(problem.spectrum[:m]))[1]


def keep_and_reset(
    problem: Problem, blocks: Blocks, decoders: int
) -> tuple[np.ndarray, np.ndarray]:
    """Isometries that keep the top m eigenvectors and reset the others.

    With too few Kraus operators to send them all to the best state, the less likely go to the
    next best.
    """
    s, m = problem.span, problem.latent
    heights = np.concatenate([np.tile(np.arange(h), count) for _, count, h in row_ranges(blocks)])
    encoder = np.zeros((len(heights), s), dtype=complex)
    decoder = np.zeros((decoders * s, m), dtype=complex)
    decoder[:m] = reset_states(problem)
    encoder[:m, :m] = dagger(decoder[:m])
    encoder[m + np.argsort(heights[m:], kind="stable")[: s - m], np.arange(m, s)] = 1
    return encoder, decoder


def stacked(kraus: np.ndarray, count: int) -> np.ndarray:
    """The isometry of `count` operators nearest to these, of which it keeps the largest."""
    kept = minimal_kraus(kraus)[:count]
    padded = np.pad(kept, ((0, count - len(kept)), (0, 0), (0, 0)))
    return nearest_isometry(padded.reshape(-1, kraus.shape[2]))


def scatter(isometry: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy of `isometry` for each size, with noise of that norm added to every column.

    Some noise is essential: a Kraus operator that is exactly zero has no gradient.
    """
    noise = ginibre(rng, len(sizes), *isometry.shape)
    noise *= sizes[:, None, None] / np.sqrt(len(isometry))
    noise += isometry
    return noise
