"""Grow circuits a layer at a time, and prune each to fill in the lengths between.

The circuit U should leave the trash qubits in |0>. With w the weight that it keeps there, L-BFGS
minimises log((1 - w) / w), which stays well scaled from w = 2^-n to 1 - 1e-12. Local optima are
deep, so no circuit starts from nothing: it is a shorter one with a layer added, or a longer one
with its least useful CNOT removed. The steps taken never depend on the budget, only their number.

The constants were chosen on the Ising and XXZ chains of benchmarks/short.py.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ketmix.circuits.ansatz import Ansatz, Pair
from ketmix.circuits.network import Chain, Network
from ketmix.circuits.tree import Tree
from ketmix.core.linalg import nearest_isometry, normalize
from ketmix.numerics.lbfgs import Lbfgs

BEAM = 2
"""The circuits of each level that are optimised in full, and grown further."""
TRIAL_STEPS, FULL_STEPS, PRUNING_STEPS = 200, 1000, 50
WINDOW, GAIN = 25, 5e-4
"""An optimisation stops when this many steps lower the lost weight by less than this share."""
MEMORY = 100
"""Of L-BFGS. The landscape is ill-conditioned, and a step's cost is the circuit's."""
NUDGE = 0.1
"""The size of new angles, in radians. Two CZs with none between them are a saddle."""
FLATTENING = 0.25
"""Some circuits first grow with the top eigenvalues raised to this power. Otherwise the small ones
are given up early, and no later layer can carry them across the whole chain."""


@dataclass(frozen=True, eq=False)
class Fitted:
    ansatz: Ansatz
    lost: float


def _best(found: Iterable[Fitted], count: int = BEAM) -> list[Fitted]:
    return sorted(found, key=lambda fitted: fitted.lost)[:count]


def _twice(pairs: list[Pair]) -> list[Pair]:
    """Two CZs on each pair, which start as the identity."""
    return [pair for pair in pairs for _ in range(2)]


class Grower:
    """Circuits for the (2^n, rank) weighted eigenvectors `columns`, with `k` latent wires."""

    def __init__(
        self, columns: np.ndarray, tree: Tree, k: int, rng: np.random.Generator, effort: float
    ) -> None:
        self._tree, self._k, self._rng, self._effort = tree, k, rng, effort
        self._chain = Chain.of(columns, tree.order)
        top = columns[:, : 2**k]
        sizes = np.linalg.norm(top, axis=0)
        self._flat = Chain.of(top / sizes * normalize(sizes ** (2 * FLATTENING)), tree.order)
        self.stride = len(tree.staircase)
        """The CNOTs that a level adds."""

    def fit(self, ansatz: Ansatz, steps: float, chain: Chain | None = None) -> Fitted:
        chain = chain or self._chain
        network = Network(chain, ansatz, self._k)

        def objective(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            moved = ansatz.moved(point[0])
            kept, *environments = network(moved)
            kept, lost = max(kept, 1e-100), max(chain.weight - kept, 0) + 1e-15
            slopes = [
                np.einsum("gpab,gab->gp", stack[:, 1:], environment).real.ravel()
                for stack, environment in zip(moved.stacks, environments, strict=True)
            ]
            return np.log([lost / kept]), np.concatenate(slopes)[None] * (-2 / lost - 2 / kept)

        run = Lbfgs(objective, ansatz.angles[None], 0.05, MEMORY)
        run.settle(WINDOW, steps * self._effort, GAIN)
        return Fitted(ansatz.moved(run.point[0]), float(1 / (1 + np.exp(-run.value[0]))))

    def _extended(self, ansatz: Ansatz, pairs: list[Pair], front: bool = True) -> Ansatz:
        for pair in reversed(pairs) if front else pairs:
            place = 0 if front else len(ansatz.layout)
            ansatz = ansatz.inserted(place, pair, self._rng.normal(0, NUDGE, 4))
        return ansatz

    def _lineage(
        self, ansatz: Ansatz, layers: Iterable[list[Pair]], chain: Chain
    ) -> Iterator[list[Ansatz]]:
        """For each level, the circuit that has taken on as many `layers` as fit, if it is new."""
        level = 1
        new: list[Ansatz] = []
        for layer in layers:
            while len(ansatz.layout) + len(layer) > level * self.stride:
                yield new
                level, new = level + 1, []
            new = [ansatz := self.fit(self._extended(ansatz, layer), FULL_STEPS / 2, chain).ansatz]

    def levels(self) -> Iterator[list[Fitted]]:
        """Level L has circuits from (L - 1) `stride` CNOTs to L `stride`."""
        stairs, bricks, loops = self._tree.staircase, self._tree.bricks, self._tree.loops
        products = (Ansatz.random(len(self._tree.order), (), self._rng) for _ in range(3))
        beams = [_best((self.fit(ansatz, TRIAL_STEPS) for ansatz in products), 1)]
        yield beams[0]
        start, doubled = beams[0][0].ansatz, itertools.repeat(_twice(stairs))
        lineages = [
            self._lineage(start, itertools.chain([stairs], doubled), self._flat),
            self._lineage(start, itertools.chain([stairs] * 2, doubled), self._flat),
            self._lineage(start, itertools.cycle(map(_twice, filter(None, bricks))), self._chain),
        ]
        for grown in zip(*lineages, strict=True):
            starts = [ansatz for new in grown for ansatz in new]
            for fitted, front in itertools.product(beams[-1], (True, False)):
                starts.append(self._extended(fitted.ansatz, loops + stairs, front))
            for rank, fitted in enumerate(beams[-2] if len(beams) > 1 else []):
                starts.append(self._extended(fitted.ansatz, _twice(loops + stairs)))
                if not rank:
                    starts.append(self._extended(fitted.ansatz, _twice(stairs), False))
                    starts.append(self._extended(fitted.ansatz, _twice(bricks[0] + bricks[1])))
            trials = _best(self.fit(ansatz, TRIAL_STEPS) for ansatz in starts)
            beam = _best(self.fit(trial.ansatz, FULL_STEPS) for trial in trials)
            shorter = self._pruned(beam[0], self.stride * (len(beams) - 1))
            beams[-1] = _best([*beams[-1], *shorter[-1:]])
            beams.append(beam)
            yield beam + shorter

    def _pruned(self, current: Fitted, cnots: int) -> list[Fitted]:
        """Ever shorter circuits, down to `cnots`. The last is optimised in full."""
        found: list[Fitted] = []
        while (count := len(current.ansatz.layout)) > cnots:
            options = [self.fit(ansatz, PRUNING_STEPS) for ansatz in self._cuts(current.ansatz)]
            prices = [
                np.log(f.lost / current.lost) / (count - len(f.ansatz.layout)) for f in options
            ]
            found, current = found + options, options[int(np.argmin(prices))]
        return [*found, self.fit(current.ansatz, FULL_STEPS)]

    def _cuts(self, ansatz: Ansatz) -> Iterator[Ansatz]:
        """The circuit with the gate, or the two in a row on one pair, that it misses least.

        Those are replaced by the product A (x) B that maximises Re sum(E * (A (x) B)) in their
        environment E, found by alternating polar decompositions.
        """
        layout, (first, after) = ansatz.layout, ansatz.rotations()
        kept, _, single = Network(self._chain, ansatz, self._k)(ansatz)
        twins = np.array([i for i, (a, b) in enumerate(itertools.pairwise(layout)) if a == b], int)
        double = single[twins + 1] @ ansatz.stacks[1][twins, 0].conj()
        environments = np.concatenate([single, double]).reshape(-1, 2, 2, 2, 2)
        right = np.concatenate([after[:, 1], after[twins + 1, 1] @ after[twins, 1]])
        for _ in range(6):
            left = nearest_isometry(np.einsum("gabcd,gbd->gac", environments, right).conj())
            pull = np.einsum("gabcd,gac->gbd", environments, left)
            right = nearest_isometry(pull.conj())
        places, sizes = [*range(len(layout)), *twins], np.repeat([1, 2], [len(layout), len(twins)])
        for g in np.argsort((kept - (pull * right).sum(axis=(1, 2)).real) / sizes)[:BEAM]:
            cut, starts, turns = range(places[g], places[g] + sizes[g]), first.copy(), after.copy()
            for wire, local in zip(layout[cut[0]], (left[g], right[g]), strict=True):
                before = ansatz.last_rotation(wire, cut[0], starts, turns)
                before[:] = local @ before
            shorter = layout[: cut[0]] + layout[cut.stop :]
            yield Ansatz.from_rotations(shorter, starts, np.delete(turns, cut, 0))
