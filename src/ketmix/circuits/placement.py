"""Which physical qubits to use."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ketmix.circuits import device
from ketmix.core import checks

type Edges = dict[tuple[int, int], float]
"""The cost of using each directed pair of physical qubits."""
type Graph = dict[int, dict[int, float]]
type Cost = Callable[[int, int], float]
"""The cost of holding a logical qubit on a physical one."""

BEAM = 2000
"""Partial lines kept at each length: about all there are of ten qubits on 127 in heavy hexagons."""
CNOTS_PER_EDGE, PULSES_PER_QUBIT = 6, 24
"""A typical round trip: three layers each way, and two sx on either qubit of each CNOT."""


class Placement(NamedTuple):
    """Physical qubits in logical order, and the logical (control, target) pairs that they join."""

    qubits: tuple[int, ...]
    pairs: list[tuple[int, int]]


def place(
    backend: Any,
    n: int,
    k: int,
    storage_time: float = 0.0,
    qubits: Sequence[int] | None = None,
    *,
    ancillas: int = 0,
) -> Placement:
    """The `n` connected qubits of a back end on which a typical round trip has the fewest errors.

    They are a line from logical qubit 0 if one is found. The cost is the errors of typical numbers
    of gates, plus the relaxation of the first `k` qubits over `storage_time` seconds.

    qubits: use these, in this order. Any after the first `n` are ancillas.
    ancillas: without `qubits`, add up to this many neighbours.
    """
    target = device.target_of(backend)
    n = checks.integer("n", n, 1)
    k, time = checks.integer("k", k, 0, n), checks.number("storage_time", storage_time)
    edges = {pair: CNOTS_PER_EDGE * error for pair, (error, _) in device.couplings(target).items()}
    if qubits is not None:
        return _given(device.physical_qubits(target, qubits), edges, n)
    everyone = range(target.num_qubits)
    pulses = [PULSES_PER_QUBIT * device.calibration(target, "sx", (q,))[0] for q in everyone]
    decay = [_storage_cost(*device.lifetimes(target, q), time) for q in everyone]
    graph = _graph(edges)
    chosen = _best(graph, n, lambda wire, q: pulses[q] + decay[q] * (wire < k))
    return _placement(_grown(graph, chosen, n + ancillas, lambda _, q: pulses[q])[1], edges)


def longest_lived(backend: Any, n: int, storage_time: float) -> tuple[int, ...]:
    """The `n` working qubits that keep a state best for that time. Storage needs no connections."""
    target = device.target_of(backend)
    working = {qubit for pair in device.couplings(target) for qubit in pair}
    costs = {q: _storage_cost(*device.lifetimes(target, q), storage_time) for q in sorted(working)}
    return tuple(sorted(costs, key=costs.__getitem__)[:n])


def place_on_map(edges: Iterable[Sequence[int]], n: int, *, ancillas: int = 0) -> Placement:
    """`n` connected qubits of a coupling map, and up to `ancillas` of their neighbours.

    They are 0..n-1 if those are connected among themselves, and otherwise a line if one is found.
    """
    n = checks.integer("n", n, 1)
    pairs = checks.nonnegative_array("coupling", list(edges))
    if pairs.shape[1:] != (2,) or (pairs % 1).any() or (pairs[:, 0] == pairs[:, 1]).any():
        raise ValueError("coupling must list pairs of different qubits, such as [(0, 1), (1, 2)]")
    costs = {(int(a), int(b)): 0.0 for a, b in pairs}
    graph, chosen = _graph(costs), tuple(range(n))
    if max(map(max, costs)) < n:
        return _placement(chosen, costs)  # The map is of these qubits alone, joined or not.
    if not _connected(chosen, costs):
        chosen = _best(graph, n, _free)
    return _placement(_grown(graph, chosen, n + ancillas, _free)[1], costs)


def _free(wire: int, qubit: int) -> float:
    return 0.0


def _storage_cost(t1: float, t2: float, time: float) -> float:
    """Minus the logarithm of the average fidelity, (3 + exp(-t/T1) + 2 exp(-t/T2)) / 6."""
    return -math.log((3 + math.exp(-time / t1) + 2 * math.exp(-time / t2)) / 6)


def _given(qubits: tuple[int, ...], edges: Edges, n: int) -> Placement:
    if len(qubits) < n:
        raise ValueError(f"qubits names {len(qubits)} and the states have {n}; give at least {n}")
    if not _connected(qubits[:n], edges):
        raise ValueError(
            f"the qubits {list(qubits[:n])} are not connected by working gates; choose neighbours "
            "on the back end's coupling map, or leave qubits out to have them chosen"
        )
    return _placement(qubits, edges)


def _placement(qubits: tuple[int, ...], edges: Edges) -> Placement:
    wire = {qubit: index for index, qubit in enumerate(qubits)}
    return Placement(qubits, sorted((wire[a], wire[b]) for a, b in edges if {a, b} <= wire.keys()))


def _graph(edges: Edges) -> Graph:
    graph: Graph = defaultdict(dict)
    for (a, b), cost in edges.items():
        graph[a][b] = graph[b][a] = min(cost, graph[a].get(b, math.inf))
    return graph


def _connected(qubits: tuple[int, ...], edges: Edges) -> bool:
    inner = _graph({pair: 0.0 for pair in edges if set(pair) <= set(qubits)})
    return len(_grown(inner, qubits[:1], len(qubits), _free)[1]) == len(qubits)


def _best(graph: Graph, n: int, cost: Cost) -> tuple[int, ...]:
    """The cheapest line that a beam search finds or, if there is none, the cheapest tree."""
    starts: list[tuple[float, tuple[int, ...]]] = [(cost(0, q), (q,)) for q in sorted(graph)]
    lines = starts
    for wire in range(1, n):
        longer = sorted(
            (total + price + cost(wire, q), (*line, q))
            for total, line in lines
            for q, price in graph[line[-1]].items()
            if q not in line
        )
        # Of lines through the same qubits to the same end, only the cheapest can win.
        distinct = {(frozenset(line), line[-1]): (total, line) for total, line in longer[::-1]}
        lines = sorted(distinct.values())[:BEAM]
    if lines:
        return min(lines)[1]
    trees = [(first, *_grown(graph, start, n, cost)) for first, start in starts]
    if (largest := max(len(tree) for _, _, tree in trees)) < n:
        raise ValueError(
            f"the states have {n} qubits and the largest connected set of working qubits has "
            f"{largest}; give a larger device or coupling map"
        )
    return min((first + rest, tree) for first, rest, tree in trees if len(tree) == n)[1]


def _grown(
    graph: Graph, qubits: tuple[int, ...], size: int, cost: Cost
) -> tuple[float, tuple[int, ...]]:
    """The added cost and the qubits, after adding the cheapest neighbour until there are `size`."""
    total = 0.0
    while len(qubits) < size and (
        offers := [
            (price + cost(len(qubits), q), q)
            for member in qubits
            for q, price in graph[member].items()
            if q not in qubits
        ]
    ):
        price, qubit = min(offers)
        total, qubits = total + price, (*qubits, qubit)
    return total, qubits
