"""Which pairs of qubits to join: a spanning tree of those that the states correlate most."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ketmix.circuits.ansatz import Pair
from ketmix.core.linalg import dagger
from ketmix.core.metrics import entropies

COMPARABLE = 0.8
"""A further pair, such as the one that closes a ring, is used if its mutual information is at least
this share of the tree's median."""


@dataclass(frozen=True)
class Tree:
    """order: the wires with each after those beyond it, so that the root, wire 0, is last.
    staircase: each wire's pair with the next towards the root, in that order.
    bricks: the same pairs in two halves, by the parity of their distance from the root.
    loops: pairs outside the tree that are as correlated.
    """

    order: list[int]
    staircase: list[Pair]
    bricks: tuple[list[Pair], list[Pair]]
    loops: list[Pair]


def mutual_information(columns: np.ndarray, pairs: list[Pair]) -> dict[Pair, float]:
    """S(a) + S(b) - S(ab) for each pair of wires, in the state whose factor has these columns."""
    n = len(columns).bit_length() - 1
    tensor = columns.reshape(*(2,) * n, -1)

    @cache
    def entropy(*wires: int) -> float:
        front = np.moveaxis(tensor, [n - 1 - wire for wire in wires], range(len(wires)))
        rows = front.reshape(2 ** len(wires), -1)
        return float(entropies(rows @ dagger(rows)))

    return {(a, b): entropy(a) + entropy(b) - entropy(*sorted((a, b))) for a, b in pairs}


def spanning(n: int, strengths: dict[Pair, float]) -> Tree:
    """By Prim's algorithm from wire 0. Of equals it takes the nearest, so that a line stays one."""
    links: dict[int, list[tuple[int, Pair]]] = {wire: [] for wire in range(n)}
    depths, roots = {0: 0}, [0]
    while len(depths) < n:
        leaving = [p for p in strengths if (p[0] in depths) != (p[1] in depths)]
        if not leaving:
            roots.append(min(set(range(n)) - set(depths)))
            depths[roots[-1]] = 0
            continue
        pair = max(leaving, key=lambda p: (round(strengths[p], 6), -abs(p[0] - p[1]), -max(p)))
        parent, child = pair if pair[0] in depths else pair[::-1]
        depths[child] = depths[parent] + 1
        links[parent].append((child, pair))
    order: list[int] = []
    steps: list[tuple[Pair, int]] = []

    def visit(wire: int) -> None:
        for child, pair in links[wire]:
            visit(child)
            steps.append((pair, depths[child]))
        order.append(wire)

    for root in reversed(roots):
        visit(root)
    staircase, far = [pair for pair, _ in steps], max(depths.values())
    even, odd = ([p for p, depth in steps if (far - depth) % 2 == half] for half in (0, 1))
    least = COMPARABLE * np.median([strengths[pair] for pair in staircase]) + 1e-6
    others = {frozenset(p): p for p in strengths if strengths[p] > least}
    loops = [p for key, p in others.items() if key not in map(frozenset, staircase)]
    return Tree(order, staircase, (even, odd), sorted(loops, key=strengths.__getitem__)[-2:])
