"""From a compression result to circuits."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np

from ketmix.circuits import assembly, device, exact, noisy, placement
from ketmix.circuits.noise import Noise
from ketmix.circuits.result import Circuits, UnderNoise
from ketmix.circuits.short import SMALL, Search, ShortPair
from ketmix.compression.problem import pose
from ketmix.compression.recovery import Recovery
from ketmix.compression.result import Compression
from ketmix.core import checks
from ketmix.core.checks import Progress, Seed
from ketmix.core.origin import seeded
from ketmix.core.threads import serial_blas

type Coupling = Iterable[Sequence[int]]
"""(control, target) pairs, which is also what a Qiskit `CouplingMap` iterates over."""

MAX_LEVELS, PATIENCE = 24, 6
"""A search adds at most this many CNOTs for each qubit, times the effort if that is above one, and
stops after this many levels that close less than a hundredth of the gap."""
LEAST_HARM = 0.4
"""A CNOT in both circuits costs at least this share of its error. That in the decoder costs 3/4 if
it merely randomises one qubit."""


def to_circuits(
    result: Compression,
    dynamic: bool = False,
    max_cnots: int | None = None,
    rng: Seed = None,
    *,
    tolerance: float | None = None,
    coupling: Coupling | None = None,
    cnot_error: float | None = None,
    backend: object = None,
    qubits: Sequence[int] | None = None,
    storage_time: float = 0.0,
    effort: float = 1.0,
    progress: Progress = None,
) -> Circuits:
    """Circuits for a result's encoder and decoder, each simulated before it is returned.

    With no options they are exact: tr_discarded U (rho (x) |0><0|) U^dagger is the channel, on
    every input. Any option but `dynamic` asks for short ones, from a search that `effort` scales.

    dynamic: use one ancilla, measured and reused. Short circuits are always static: the result then
        sets `dynamic_dropped` and has a note.
    max_cnots: the most CNOTs in either circuit. For one seed, a larger number is never worse.
    tolerance: the fewest CNOTs that come this close to the result's fidelity.
    coupling: the (control, target) pairs that may share a CNOT, or a Qiskit `CouplingMap`. The
        result's `qubits` are those that were chosen.
    cnot_error: p in (1 - p) rho + p I/4, on the pair, after each CNOT. The number of CNOTs is then
        chosen for the best `noisy_fidelity`.
    backend: the same under a Qiskit back end's gate errors, lifetimes and durations, on its best
        qubits or on `qubits`. The latent ones are kept for `storage_time` seconds.

    >>> result = km.compress(km.sources.phase(2), k=1, rng=0)
    >>> round(km.to_circuits(result, rng=0).fidelity, 6)
    0.75
    """
    checks.instance("result", result, Compression, "a result of compress")
    checks.extra("qiskit", "circuits")
    result = result.as_compression() if isinstance(result, Recovery) else result
    if not result.plain:
        _check_exact(result, (max_cnots, tolerance, coupling, cnot_error, backend))
    rng, origin = seeded("circuits", rng)
    result, effort = replace(result, origin=origin), checks.number("effort", effort, 1e-3)
    limit = math.inf if max_cnots is None else checks.integer("max_cnots", max_cnots, 0)
    slack = 0.0 if tolerance is None else checks.number("tolerance", tolerance, 0, 1)
    hardware = _hardware(result, coupling, cnot_error, backend, qubits, storage_time)
    import_module("scipy.linalg")  # Its BLAS must be loaded before the limit on threads is set.
    with serial_blas(result.source.dim <= 8):
        if hardware.free and max_cnots is None and tolerance is None:
            return _exact(result, dynamic, rng, progress)
        ready = _ready_made(result, dynamic, limit, slack, rng.spawn(1)[0]) if hardware.free else []
        enough = [c for c in ready if c.fidelity >= result.fidelity - max(slack, 1e-7)]
        if enough and tolerance is None:
            return enough[0]
        limit = min([limit, *(max(circuits.cnots) for circuits in enough)])
        curve = _curve(result, hardware, limit, slack, rng, effort, progress)
        points = tuple((pair.cnots, 1 - pair.infidelity) for pair in curve)
        reached = [pair for pair in curve if 1 - pair.infidelity >= result.fidelity - slack - 1e-12]
        if hardware.noise:
            allowed = curve if tolerance is None else reached or curve[-1:]
            circuits = _under_noise(
                result, hardware.noise, allowed, qubits is None, rng, effort, progress
            )
        else:
            options = [assembly.short_circuits(result, (reached or curve[-1:])[0]), *ready]
            goal = result.fidelity - max(slack, 1e-7)
            circuits = max(options, key=lambda c: (min(c.fidelity, goal), -max(c.cnots)))
    dropped = bool(dynamic) and not any(circuits is option for option in enough)
    remarks = circuits.remarks
    if tolerance is not None and circuits.fidelity < result.fidelity - slack - 1e-7:
        remarks += (f"No circuits within {slack:g} were found; these are the closest allowed.",)
    wires = max(circuits.encoder.num_qubits, circuits.decoder.num_qubits)
    return replace(
        circuits,
        curve=points,
        qubits=hardware.qubits and hardware.qubits[:wires],
        dynamic_dropped=dropped,
        remarks=remarks,
    )


def _check_exact(result: Compression, short_options: tuple[object, ...]) -> None:
    """A pair for noise or targets has exact circuits, or none."""
    if result.decoder.shape[2] != 2**result.k:
        raise ValueError(
            "this decoder reads further levels, such as erasure's flags, and gates on qubits cannot"
        )
    size = max(map(assembly.exact_size, (result.encoder, result.decoder)))
    if size > assembly.MAX_CNOTS or any(option is not None for option in short_options):
        raise ValueError(
            "short circuits undo the encoder, which cannot correct noise or reach targets. Only "
            f"exact ones can: they take no options, and here about {size:,} CNOTs of the "
            f"{assembly.MAX_CNOTS:,} allowed"
        )


@dataclass(frozen=True)
class _Hardware:
    """The allowed pairs of wires, the physical qubit of each wire, and any noise."""

    pairs: list[tuple[int, int]]
    qubits: tuple[int, ...] | None = None
    noise: Noise | None = None
    cnot_error: float = 0.0

    @property
    def free(self) -> bool:
        return self.qubits is None and self.noise is None


def _widths(result: Compression) -> tuple[int, int]:
    """The wires of the encoder and of the decoder, with such ancillas as a search can use."""
    n = result.architecture.n
    first, second = (exact.qubits(c.shape)[1] for c in (result.encoder, result.decoder))
    return max(min(first, SMALL), n), max(min(second, SMALL), n)


def _hardware(
    result: Compression,
    coupling: Coupling | None,
    cnot_error: float | None,
    backend: object,
    qubits: Sequence[int] | None,
    storage_time: float,
) -> _Hardware:
    n, width = result.architecture.n, max(_widths(result))
    if backend is not None:
        if coupling is not None or cnot_error is not None:
            raise ValueError(
                "a backend has its own coupling and errors; give it or those, not both"
            )
        placed = placement.place(backend, n, result.k, storage_time, qubits, ancillas=width - n)
        errors = device.couplings(device.target_of(backend))
        least = min(errors[placed.qubits[a], placed.qubits[b]][0] for a, b in placed.pairs)
        model = Noise.from_backend(backend, placed.qubits, storage_time)
        return _Hardware(list(placed.pairs), tuple(placed.qubits), model, least)
    if qubits is not None or storage_time:
        raise ValueError("qubits and storage_time are those of a backend; give one")
    noise = None if cnot_error is None else Noise.depolarizing(cnot_error)
    if coupling is None:
        return _Hardware(
            list(itertools.combinations(range(width), 2)), None, noise, cnot_error or 0
        )
    placed = placement.place_on_map(coupling, n, ancillas=width - n)
    return _Hardware(list(placed.pairs), tuple(placed.qubits), noise, cnot_error or 0)


def _exact(
    result: Compression, dynamic: bool, rng: np.random.Generator, progress: Progress
) -> Circuits:
    size = max(map(assembly.exact_size, (result.encoder, result.decoder)))
    if size <= assembly.MAX_CNOTS:
        return assembly.exact_circuits(result, dynamic, rng, progress)
    remark = (
        f"The exact pair would take about {size:,} CNOTs, so the encoder is the decoder's inverse. "
        "For far fewer CNOTs, give max_cnots or tolerance."
    )
    return replace(assembly.mirrored(result, rng), remarks=(remark,), dynamic_dropped=bool(dynamic))


def _ready_made(
    result: Compression, dynamic: bool, limit: float, slack: float, rng: np.random.Generator
) -> list[Circuits]:
    """The circuits within `limit` that need no search: the exact pair, and the mirrored decoder."""
    found, most = [], min(limit, assembly.MAX_CNOTS)
    if not dynamic and exact.fewest_cnots((1, *result.decoder.shape[1:])) <= min(2 * most, 2000):
        found.append(assembly.mirrored(result, rng))
    near = any(circuits.fidelity >= result.fidelity - slack for circuits in found)
    # Measuring an ancilla rarely saves more than half of a shot's CNOTs.
    needed = max(exact.fewest_cnots(c.shape) for c in (result.encoder, result.decoder))
    if not near and needed <= min(most * (2 + 2 * dynamic), assembly.MAX_CNOTS):
        found.append(assembly.exact_circuits(result, dynamic, rng, None))
    return [circuits for circuits in found if max(circuits.cnots) <= limit]


def _curve(
    result: Compression,
    hardware: _Hardware,
    limit: float,
    slack: float,
    rng: np.random.Generator,
    effort: float,
    progress: Progress,
) -> list[ShortPair]:
    """The best pair of each length, as far as `limit`, `slack` and the noise leave any use."""
    reach = max(map(max, hardware.pairs)) + 1
    first, second = (max(min(width, reach), result.architecture.n) for width in _widths(result))
    problem, gaps, error = pose(result.source, 2**result.k), [], hardware.cnot_error * (not slack)
    with serial_blas():
        search = Search(problem, (first, second), result.fidelity, hardware.pairs, rng, effort)
        for top, curve in search.curves(limit):
            gaps.append(curve[-1].infidelity - (1 - result.fidelity))
            if progress:
                progress(f"up to {top} CNOTs: infidelity {curve[-1].infidelity:.6g}")
            loss = min(pair.infidelity + 2 * error * pair.cnots for pair in curve)
            if (
                top > limit
                or gaps[-1] <= slack + 1e-12
                or LEAST_HARM * error * top > loss - (1 - result.fidelity)
                or (len(gaps) > PATIENCE and gaps[-1] > 0.99 * gaps[-1 - PATIENCE])
                or len(gaps) > MAX_LEVELS * max(effort, 1)
            ):
                break
    return [pair for pair in curve if pair.cnots <= limit]


def _under_noise(
    result: Compression,
    model: Noise,
    curve: list[ShortPair],
    any_qubits: bool,
    rng: np.random.Generator,
    effort: float,
    progress: Progress,
) -> Circuits:
    source, k = result.source, result.k
    pairs = [(*assembly.gates(pair), 1 - pair.infidelity) for pair in curve]
    index, found = noisy.choose(pairs, source, k, model, rng, effort=effort, progress=progress)
    circuits, waiting, stored = assembly.short_circuits(result, curve[index]), None, None
    if model.storage_time:
        waits = replace(model, idle=True)
        waiting = noisy.noisy_fidelity(*pairs[index][:2], source, k, waits, rng, effort=effort)
        places = [model]
        if any_qubits:
            best = placement.longest_lived(model.backend, result.architecture.n, model.storage_time)
            places.append(replace(model, qubits=best))
        stored = max(noisy.stored_fidelity(source, place, rng, effort=effort) for place in places)
    return replace(circuits, noise=UnderNoise(model, found, waiting, stored))
