"""From a compression result to circuits."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ketmix.circuits import analytic, exact
from ketmix.circuits.ansatz import Pair
from ketmix.circuits.result import ROLES, Circuits
from ketmix.circuits.short import shorten
from ketmix.circuits.simulate import Run
from ketmix.compression.objective import average_fidelity
from ketmix.compression.problem import pose
from ketmix.compression.result import Compression, Stop
from ketmix.core import checks
from ketmix.core.arrays import serial_blas
from ketmix.core.channel import Channel
from ketmix.core.checks import Progress, Seed
from ketmix.core.origin import seeded

Coupling: TypeAlias = Iterable[Sequence[int]]
"""(control, target) pairs, which is also what a Qiskit `CouplingMap` iterates over."""

MAX_CNOTS, MAX_SHORT_QUBITS = 50_000, 10
"""Chosen limits on the work of building and simulating an exact circuit, and a short one."""
UNUSED_WEIGHT, PRUNING_LOSS = 1e-7, 1e-8
"""Kraus operators this light are dropped, if the fidelity moves by a tenth of the promised 1e-7."""


def to_circuits(
    result: Compression,
    dynamic: bool = False,
    max_cnots: int | None = None,
    rng: Seed = None,
    *,
    coupling: Coupling | None = None,
    effort: float = 1.0,
    progress: Progress = None,
) -> Circuits:
    """Circuits for a result's encoder and decoder, each simulated before it is returned.

    dynamic: use one ancilla, measured and reused, with gates that depend on the outcomes. Short
        circuits are always static: the result then sets `dynamic_dropped` and has a note.
    max_cnots: the most CNOTs in either circuit. If exact circuits need more, short ones are
        optimised for the round trip's fidelity, with a search that `effort` scales.
    coupling: with `max_cnots`, the (control, target) pairs that may share a CNOT, or a Qiskit
        `CouplingMap`.

    An exact circuit U has tr_discarded U (rho (x) |0><0|) U^dagger = sum_j K_j rho K_j^dagger, for
    the channel's Kraus operators K, (count, d_out, d_in).

    >>> result = km.compress(km.sources.phase(2), k=1, rng=0)
    >>> round(km.to_circuits(result, rng=0).fidelity, 6)
    0.75
    """
    checks.instance("result", result, Compression, "a result of compress")
    checks.extra("qiskit", "circuits")
    rng, origin = seeded("circuits", rng)
    result, effort = replace(result, origin=origin), checks.number("effort", effort, 1e-3)
    if coupling is not None and max_cnots is None:
        raise ValueError("coupling needs max_cnots, since it guides the search for short circuits")
    limit = None if max_cnots is None else checks.integer("max_cnots", max_cnots, 0)
    with serial_blas(result.source.dim <= 8):
        if limit is None:
            return _exact(result, dynamic, rng, progress)
        # Measuring an ancilla rarely saves more than half of a shot's CNOTs.
        needed = max(exact.fewest_cnots(c.shape) for c in (result.encoder, result.decoder))
        if coupling is None and needed <= min(limit * (2 + 2 * dynamic), MAX_CNOTS):
            circuits = _exact(result, dynamic, rng, progress)
            if max(circuits.cnots) <= limit:
                return circuits
        circuits = _short(result, limit, coupling, rng, effort, progress)
        return replace(circuits, dynamic_dropped=bool(dynamic))


def _exact(
    result: Compression, dynamic: bool, rng: np.random.Generator, progress: Progress
) -> Circuits:
    channels = [result.encoder, result.decoder]
    for role, channel in zip(ROLES, channels, strict=True):
        count, output_dim, input_dim = channel.shape
        shape = min(count, output_dim * input_dim), output_dim, input_dim
        if (size := analytic.estimated_cnots(*exact.qubits(shape))) > MAX_CNOTS:
            raise checks.TooLargeError(
                f"the exact {role} would take about {size:,} CNOTs and the limit is {MAX_CNOTS:,}; "
                "ask for a short circuit with max_cnots (--max-cnots on the command line)"
            )
    # What is left of an operator that the solver drove to zero can cost a whole ancilla.
    pruned = [channel.minimal(UNUSED_WEIGHT) for channel in channels]
    if abs(average_fidelity(result.source.terms, *pruned) - result.fidelity) > PRUNING_LOSS:
        pruned = [channel.minimal() for channel in channels]
    circuits = []
    for role, channel in zip(ROLES, pruned, strict=True):
        if progress:
            progress(f"building the {role}")
        circuits.append((exact.dynamic if dynamic else exact.static)(channel, rng))
    return _verified(result, circuits, pruned)


def _short(
    result: Compression,
    cnots: int,
    coupling: Coupling | None,
    rng: np.random.Generator,
    effort: float,
    progress: Progress,
) -> Circuits:
    n, m = result.architecture.n, 2**result.k
    if n > MAX_SHORT_QUBITS:
        raise checks.TooLargeError(
            f"the states have {n} qubits; short circuits go up to {MAX_SHORT_QUBITS}"
        )
    shapes = result.encoder.shape, result.decoder.shape
    pairs = _pairs(coupling, n, max(exact.qubits(shape)[1] for shape in shapes))
    reach = max(map(max, pairs)) + 1
    first, second = (min(exact.qubits(shape)[1], reach) for shape in shapes)
    cnots = min(cnots, 3 * max(map(exact.fewest_cnots, shapes)))
    with serial_blas(n <= 6):
        best = shorten(
            pose(result.source, m),
            (first, second),
            result.fidelity,
            cnots,
            pairs,
            rng,
            effort,
            progress,
        )
    encoder = best.encoder(np.eye(2**best.encoder.width, 2**n)).reshape(-1, m, 2**n)
    decoder = best.undone.inverse(np.eye(2**best.undone.width, m)).reshape(-1, 2**n, m)
    circuits = [exact.tidy(best.encoder.circuit()), exact.tidy(best.undone.circuit().inverse())]
    return _verified(result, circuits, [Channel(encoder), Channel(decoder)])


def _pairs(coupling: Coupling | None, n: int, width: int) -> list[Pair]:
    if coupling is None:
        return list(itertools.combinations(range(width), 2))
    edges = checks.nonnegative_array("coupling", list(coupling))
    if (
        edges.ndim != 2
        or edges.shape[1] != 2
        or (edges % 1).any()
        or (edges[:, 0] == edges[:, 1]).any()
    ):
        raise ValueError("coupling must list pairs of different qubits, such as [(0, 1), (1, 2)]")
    pairs = sorted({(int(a), int(b)) for a, b in edges if max(a, b) < width})
    if not any(max(pair) < n for pair in pairs):
        raise ValueError(f"coupling joins none of the qubits 0 to {n - 1}, which hold the states")
    return pairs


def _verified(result: Compression, circuits: list[Any], channels: list[Channel]) -> Circuits:
    runs: list[Run] = []
    for role, circuit, channel in zip(ROLES, circuits, channels, strict=True):
        if not (run := exact.checked(circuit, channel)):
            raise RuntimeError(
                f"the {role}'s circuit does not match its channel; please report this"
            )
        circuit.name = role
        runs.append(run)
    encoder, decoder = (run.channel for run in runs)
    fidelity = average_fidelity(result.source.terms, encoder, decoder)
    built = replace(
        result,
        encoder=encoder,
        decoder=decoder,
        fidelity=fidelity,
        stop=Stop.CONSTRUCTED,
        held_out=None,
    )
    return Circuits(circuits[0], circuits[1], tuple(runs), built, result.fidelity)
