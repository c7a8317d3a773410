"""An encoder and decoder of few CNOTs, optimised together for the round trip's fidelity."""

from dataclasses import dataclass

import numpy as np

from ketmix.circuits.ansatz import Ansatz, Pair
from ketmix.circuits.layouts import Packer
from ketmix.compression import objective
from ketmix.compression.problem import Problem
from ketmix.core import checks
from ketmix.core.arrays import Device
from ketmix.core.checks import Progress
from ketmix.core.linalg import dagger
from ketmix.numerics.lbfgs import Lbfgs

WORK = 3e10
"""Operations for the search up to five qubits. Wider ones have more layouts, and get sixfold."""
MAX_STEP_WORK = 2e11
MAX_ANCILLA_WIDTH = 6


@dataclass(frozen=True, eq=False)
class ShortPair:
    """The decoder is the inverse of `undone`."""

    encoder: Ansatz
    undone: Ansatz
    infidelity: float


def shorten(
    problem: Problem,
    widths: tuple[int, int],
    optimum: float,
    cnots: int,
    pairs: list[Pair],
    rng: np.random.Generator,
    effort: float,
    progress: Progress,
) -> ShortPair:
    """The best pair found with `cnots` on `pairs` of qubits in each circuit, at most `widths` wide.

    A unitary that packs the states onto the latent qubits, and its inverse, come first. Then some
    of the CNOTs are tried on ancillas, which can recover what the packing lost.
    """
    n = len(problem.basis).bit_length() - 1
    packer = Packer(problem, [pair for pair in pairs if max(pair) < n], rng)
    packing = min(cnots, packer.most_cnots)
    if packer.step_work(packing) > MAX_STEP_WORK:
        raise checks.TooLargeError(
            f"optimising {cnots} CNOTs on {n} qubits is past the limit; lower max_cnots"
        )
    packed = packer.search(packing, WORK * effort * (6 if n > 5 else 1), progress)
    best = _polish(problem, packed, packed, 200 * effort)
    # Ancillas at most halve the loss of an ideal packing, so they pay only once that is near.
    if max(widths) > MAX_ANCILLA_WIDTH or not 1 - optimum + 1e-9 < best.infidelity < 4 * (
        1 - optimum
    ):
        return best
    for share in 0.8, 0.6, 0.4, 0.0:
        count = min(int(share * cnots), packing)
        if progress:
            progress(f"trying {cnots - count} CNOTs on ancillas: infidelity {best.infidelity:.6g}")
        start = packed if count == packing else packer.search(count, WORK * effort / 30, None)
        for _ in range(int(np.clip(effort * 20 // (cnots + 1), 1, 8 * effort + 1))):
            encoder, undone = (_extended(start, width, cnots, pairs, rng) for width in widths)
            best = min(
                best,
                _polish(problem, encoder, undone, 150 * effort),
                key=lambda pair: pair.infidelity,
            )
    return _polish(problem, best.encoder, best.undone, 400 * effort)


def _extended(
    ansatz: Ansatz, width: int, cnots: int, pairs: list[Pair], rng: np.random.Generator
) -> Ansatz:
    """With CNOTs added at the end, where the qubits beside the latent ones are nearly in |0>."""
    ansatz, allowed = ansatz.widened(width), [pair for pair in pairs if max(pair) < width]
    while len(ansatz.layout) < cnots:
        pair = allowed[rng.integers(len(allowed))]
        ansatz = ansatz.inserted(len(ansatz.layout), pair, rng.normal(0, 0.5, 4))
    return ansatz


def _polish(problem: Problem, encoder: Ansatz, undone: Ansatz, steps: float) -> ShortPair:
    basis, m = problem.basis, problem.latent
    d, s = basis.shape
    inputs = np.pad(basis, ((0, 2**encoder.width - d), (0, 0)))
    latent = np.eye(2**undone.width, m, dtype=complex)
    blocks, decoders = ((len(inputs) // m, m),), len(latent) // d
    gradients = objective.gradients(problem.terms, blocks, decoders, Device(), complex)

    def pair(point: np.ndarray) -> tuple[Ansatz, Ansatz]:
        return encoder.moved(point[0, : len(encoder.angles)]), undone.moved(
            point[0, len(encoder.angles) :]
        )

    def infidelity(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, second = pair(point)
        sent = first(inputs)
        decoder = dagger(basis) @ second.inverse(latent).reshape(-1, d, m)
        for_sent, for_decoder = gradients(sent[None], decoder.reshape(1, -1, m))
        lifted = (basis @ for_decoder.reshape(-1, s, m)).reshape(-1, m)
        slopes = [first.pull_back(sent, for_sent[0]), second.pull_back(second(lifted), latent)]
        return 1 - np.vdot(sent, for_sent).real[None], -np.concatenate(slopes)[None]

    run = Lbfgs(infidelity, np.concatenate([encoder.angles, undone.angles])[None], memory=30)
    run.settle(20, steps, 1e-15, 1e-5)
    return ShortPair(*pair(run.point), float(run.value[0]))
