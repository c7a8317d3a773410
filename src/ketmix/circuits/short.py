"""Encoders and decoders of few CNOTs: the whole curve of fidelity against their number.

A unitary that packs the states onto the latent qubits, with its inverse, comes first. On a few
qubits the two are then optimised apart for the round trip, and some CNOTs are tried on ancillas,
which can recover what the packing lost.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ketmix.circuits.ansatz import Ansatz, Pair, index_groups
from ketmix.circuits.growth import Fitted, Grower
from ketmix.circuits.layouts import Mover
from ketmix.circuits.network import ROUNDING, Chain, Network
from ketmix.circuits.tree import mutual_information, spanning
from ketmix.compression import objective
from ketmix.compression.problem import Problem, project
from ketmix.core.arrays import Device
from ketmix.core.linalg import dagger, eigh_descending
from ketmix.numerics.lbfgs import Lbfgs

MAX_COLUMNS, LEAST_WEIGHT = 64, 1e-10
"""The eigenvectors that steer the search. All of them count in the fidelity."""
SMALL = 6
"""Up to this many wires, ancillas included, the slower moves on whole vectors pay."""
MOVE_WORK, LEAST_SHARE, FULL_LEVEL, SMALL_GROWTH = 3e10, 0.3, 3, 0.25
"""Operations for moving the CNOTs of each length, which rise as its cube from this share up to this
level, and the share of the effort left for growth. All come from benchmarks/circuits.py."""
POLISH_STEPS = 100
NEAR_ENOUGH = 1.002
"""A packing is done when it loses at most this many times the weight that cannot fit."""
ANCILLAS_WITHIN = 4
"""Ancillas at most halve an ideal packing's loss, so they wait until the loss is this near."""


@dataclass(frozen=True, eq=False)
class ShortPair:
    """The decoder is the inverse of `undone`."""

    encoder: Ansatz
    undone: Ansatz
    infidelity: float

    @property
    def cnots(self) -> int:
        return max(len(self.encoder.layout), len(self.undone.layout))

    @property
    def merit(self) -> tuple[float, int, int]:
        """Lower is better: the infidelity but for rounding, then the depth, then the CNOTs."""
        return round(self.infidelity, 12), self.encoder.depth + self.undone.depth, self.cnots


def frontier(pairs: list[ShortPair]) -> list[ShortPair]:
    """Those that beat every pair with no more CNOTs, from the shortest."""
    kept: list[ShortPair] = []
    for pair in sorted(pairs, key=lambda pair: (pair.cnots, pair.merit)):
        if not kept or pair.merit < kept[-1].merit:
            kept.append(pair)
    return kept


class Search:
    """For CNOTs on `pairs` of wires, in an encoder and a decoder at most `widths` wide."""

    def __init__(
        self,
        problem: Problem,
        widths: tuple[int, int],
        optimum: float,
        pairs: list[Pair],
        rng: np.random.Generator,
        effort: float,
    ) -> None:
        self._problem, self._widths, self._least = problem, widths, 1 - optimum
        self._pairs, self._rng, self._effort = pairs, rng, effort
        self._n, self._k = (size.bit_length() - 1 for size in (len(problem.basis), problem.latent))
        self._roots = np.sqrt(problem.spectrum[problem.spectrum > ROUNDING])
        every = problem.basis[:, : len(self._roots)] * self._roots
        columns = every[:, : min(int((self._roots**2 > LEAST_WEIGHT).sum()), MAX_COLUMNS)]
        strengths = mutual_information(columns, [pair for pair in pairs if max(pair) < self._n])
        tree = spanning(self._n, strengths)
        self._grower = Grower(
            columns, tree, self._k, rng, effort * (SMALL_GROWTH if self._n <= SMALL else 1)
        )
        self._mover = Mover(columns, self._k, strengths, rng.spawn(1)[0])
        self._enough = (
            NEAR_ENOUGH * problem.spectrum[problem.latent : columns.shape[1]].sum() + 1e-14
        )
        self._whole = Chain.of(every, tree.order, exact=True)
        self._terms = project(problem.terms, np.eye(problem.span, len(self._roots)))

    def curves(self, limit: float = np.inf) -> Iterator[tuple[int, list[ShortPair]]]:
        """After each level, a count below which the curve is final, and the curve so far.

        Work that can only serve more than `limit` CNOTs is skipped, which changes nothing below.
        """
        packed: list[Fitted] = []
        curve: list[ShortPair] = []
        levels, stride = self._grower.levels(), self._grower.stride
        for top in range(0, 2**62, stride):
            counts = range(max(top - stride, 0) + 1, int(min(top, limit)) + 1)
            known = len(packed)
            if not packed or min(fitted.lost for fitted in packed) > self._enough:
                packed += next(levels)
                for count in counts if self._n <= SMALL else ():
                    share = np.clip((count / stride / FULL_LEVEL) ** 3, LEAST_SHARE, 1)
                    work = MOVE_WORK * self._effort * share
                    packed.append(
                        self._mover.improved(_within(packed, count), count, work, self._enough)
                    )
            leaders = {_within(packed, count) for count in range(top + 1)}
            new = [fitted for fitted in dict.fromkeys(packed[known:]) if fitted in leaders]
            curve = frontier(curve + [self._scored(fitted.ansatz) for fitted in new])
            if self._n < max(self._widths) <= SMALL:
                for count in counts:
                    curve = frontier(curve + self._with_ancillas(curve, count))
            yield top, curve

    def _upright(self, ansatz: Ansatz) -> Ansatz:
        """With each latent qubit's likeliest state turned to |0>, which does not decay."""
        latent = Network(self._whole, ansatz, self._k).kraus(ansatz)[0]
        first, after = ansatz.rotations()
        for wire in range(self._k):
            rows = latent[index_groups(self._k, (wire,))].reshape(2, -1)
            last = ansatz.last_rotation(wire, len(ansatz.layout), first, after)
            last[:] = dagger(eigh_descending(rows @ dagger(rows))[1]) @ last
        return Ansatz.from_rotations(ansatz.layout, first, after)

    def _scored(self, ansatz: Ansatz) -> ShortPair:
        ansatz = self._upright(ansatz)
        if self._n <= SMALL:
            return _polish(self._problem, ansatz, ansatz, POLISH_STEPS * self._effort)
        kraus = Network(self._whole, ansatz, self._k).kraus(ansatz) / self._roots
        encoder, decoder = kraus.reshape(1, -1, kraus.shape[2]), dagger(kraus[:1])
        slope = objective.state_gradients(self._terms, (kraus.shape[:2],), encoder, decoder)[1]
        return ShortPair(ansatz, ansatz, float(1 - np.vdot(decoder, slope).real))

    def _with_ancillas(self, curve: list[ShortPair], cnots: int) -> list[ShortPair]:
        """Two shorter pairs, each topped up to `cnots` with CNOTs that may reach the ancillas."""
        shorter = [pair for pair in curve if pair.cnots < cnots]
        if not self._least + 1e-9 < shorter[-1].infidelity < ANCILLAS_WITHIN * self._least:
            return []
        found = []
        for start in shorter[-1], shorter[self._rng.integers(len(shorter))]:
            encoder, undone = (
                _extended(ansatz, width, cnots, self._pairs, self._rng)
                for ansatz, width in zip((start.encoder, start.undone), self._widths, strict=True)
            )
            found.append(_polish(self._problem, encoder, undone, 1.5 * POLISH_STEPS * self._effort))
        return found


def _within(packed: list[Fitted], cnots: int) -> Fitted:
    return min((f for f in packed if len(f.ansatz.layout) <= cnots), key=lambda f: f.lost)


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
    run.settle(20, steps, 1e-15, 1e-3)
    return ShortPair(*pair(run.point), float(run.value[0]))
