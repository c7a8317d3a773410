"""Qiskit back ends: finding one, reading its calibration, and writing circuits in its gates."""

import difflib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ketmix.core import checks

ENTANGLERS = ("ecr", "cz", "cx")
"""The native two-qubit gates that are one CNOT but for one-qubit gates."""
BROKEN = 0.5
"""A gate error from which an edge is unusable. IBM reports a failed calibration as 1."""
NO_TIME = 1e-12
"""Seconds. A wait this short is the rounding of a sum of durations."""

_I, _H = np.eye(2), np.array([[1, 1], [1, -1]]) / np.sqrt(2)
_BEFORE_ECR = (
    np.array([[0, -1], [1, 0]]) @ np.diag([1j, 1]),
    np.array([[1, -1j], [-1j, 1]]) / 2**0.5,
)
_DRESSING = {"cx": ((_I, _I), (_I, _I)), "cz": ((_I, _H), (_I, _H)), "ecr": (_BEFORE_ECR, (_I, _I))}
"""The gates on (control, target) before and after each entangler that make it a CNOT."""


class Instruction(NamedTuple):
    """A Qiskit operation on logical qubits."""

    operation: Any
    wires: tuple[int, ...]


def find_backend(name: str) -> Any:
    """A fake IBM back end, such as "fake_sherbrooke": a calibration stored in the package."""
    provider = checks.extra("qiskit_ibm_runtime.fake_provider", "devices")
    kinds = (getattr(provider, item) for item in dir(provider))
    known = {kind.backend_name: kind for kind in kinds if getattr(kind, "backend_name", None)}
    wanted = "fake_" + str(name).lower().removeprefix("fake").lstrip("_-")
    if wanted not in known:
        near = difflib.get_close_matches(wanted, known, cutoff=0)
        raise ValueError(
            f"backend was {name!r}; it must name a fake IBM back end, such as {', '.join(near)}. "
            "For a real device, pass its Qiskit back end from Python"
        )
    return known[wanted]()


def target_of(backend: Any) -> Any:
    target = getattr(backend, "target", None)
    if target is None:
        raise ValueError(
            f"backend was of type {type(backend).__name__}; it must be a Qiskit back end, such as "
            "qiskit_ibm_runtime.fake_provider.FakeSherbrooke()"
        )
    names = set(target.operation_names)
    if not names >= {"rz", "sx"} or not any(name in names and target[name] for name in ENTANGLERS):
        raise ValueError(
            f"the back end's gates are {', '.join(sorted(names))}; they must include rz, sx and "
            f"one of {', '.join(ENTANGLERS)}. For other devices, give cnot_error and coupling"
        )
    if not couplings(target):
        raise ValueError(
            "the back end lists no working pair of qubits; choose one with a coupling map, or "
            "give cnot_error instead"
        )
    return target


def physical_qubits(target: Any, qubits: Sequence[int]) -> tuple[int, ...]:
    chosen = tuple(checks.integer("a qubit", q, 0, target.num_qubits - 1) for q in qubits)
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"qubits was {list(chosen)}; it must name each physical qubit once")
    return chosen


def calibration(target: Any, name: str, on: tuple[int, ...]) -> tuple[float, float]:
    """A gate's error and its duration in seconds. What is not reported counts as zero."""
    listed = target[name].get(on) if name in target else None
    return (0.0, 0.0) if listed is None else (listed.error or 0.0, listed.duration or 0.0)


def lifetimes(target: Any, qubit: int) -> tuple[float, float]:
    """T1 and T2 in seconds, with T2 cut to its physical limit of 2 T1."""
    listed = target.qubit_properties[qubit] if target.qubit_properties else None
    t1, t2 = (getattr(listed, name, None) or math.inf for name in ("t1", "t2"))
    return t1, min(t2, 2 * t1)


def couplings(target: Any) -> dict[tuple[int, int], tuple[float, str]]:
    """The error and name of the best working entangler on each directed physical pair."""
    gates = [
        (calibration(target, name, pair)[0], name, pair)
        for name in ENTANGLERS
        if name in target
        for pair in target[name]
        if pair is not None
    ]
    return {pair: (e, name) for e, name, pair in sorted(gates, reverse=True) if e < BROKEN}


def on_device(circuit: Any, backend: Any, qubits: Sequence[int], *, idle: bool = False) -> Any:
    """`circuit` in the back end's native gates, with its qubit i on the physical `qubits[i]`.

    Each CNOT becomes one native gate, and the one-qubit gates between them are merged. Nothing is
    routed or approximated: the circuit is the same up to a phase. Nothing merges across a reset.

    idle: write out each qubit's waiting as a delay, with every gate as early as it can be.
    """
    from qiskit import QuantumCircuit

    target = target_of(backend)
    qubits = physical_qubits(target, qubits)
    placed = QuantumCircuit(target.num_qubits, name=circuit.name)
    for operation, wires in native(circuit, target, qubits, idle):
        placed.append(operation, [qubits[wire] for wire in wires])
    return placed


def instructions(circuit: Any) -> Iterator[Instruction]:
    """Those of a static circuit of one-qubit gates and CNOTs."""
    where = {qubit: wire for wire, qubit in enumerate(circuit.qubits)}
    for step in circuit.data:
        wide = len(step.qubits) > 1 and step.name not in ("cx", "barrier")
        if wide or step.clbits or step.is_control_flow():
            raise ValueError(
                f"the circuit holds {step.name!r}; noise is modelled for static circuits of "
                "one-qubit gates and CNOTs, so ask for circuits that are not dynamic"
            )
        yield Instruction(step.operation, tuple(where[qubit] for qubit in step.qubits))


def native(circuit: Any, target: Any, qubits: tuple[int, ...], idle: bool) -> list[Instruction]:
    """What `on_device` writes, on logical qubits."""
    if circuit.num_qubits > len(qubits):
        raise ValueError(
            f"the circuit has {circuit.num_qubits} qubits and {len(qubits)} physical ones were "
            "given; give one for each, ancillas included"
        )
    gates = list(_merged(_entangled(circuit, target, qubits), "x" in target))
    return list(_waiting(gates, target, qubits, circuit.num_qubits)) if idle else gates


def seconds(instruction: Instruction, target: Any, qubits: tuple[int, ...]) -> float:
    from qiskit.utils import apply_prefix

    operation, wires = instruction
    if operation.name != "delay":
        return calibration(target, operation.name, tuple(qubits[wire] for wire in wires))[1]
    length, unit = operation.params[0], operation.unit
    return float(length * target.dt if unit == "dt" else apply_prefix(length, unit))


def _entangled(circuit: Any, target: Any, qubits: tuple[int, ...]) -> Iterator[Instruction]:
    """Native entanglers, with one-qubit gates as matrices. Hadamards turn a CNOT round."""
    edges = couplings(target)
    for operation, wires in instructions(circuit):
        if operation.name in ("reset", "delay", "barrier"):
            yield Instruction(operation, wires)
        elif len(wires) == 1:
            yield Instruction(operation.to_matrix(), wires)
        else:
            pair = qubits[wires[0]], qubits[wires[1]]
            turn = _I
            if pair not in edges:
                pair, wires, turn = (pair[1], pair[0]), wires[::-1], _H
            if pair not in edges:
                raise ValueError(
                    f"the circuit has a CNOT on the physical qubits {pair[1]} and {pair[0]}, which "
                    "no working gate joins; choose other qubits, or make circuits for this coupling"
                )
            name = edges[pair][1]
            before, after = _DRESSING[name]
            yield from (Instruction(u @ turn, (w,)) for u, w in zip(before, wires, strict=True))
            yield Instruction(target.operation_from_name(name), wires)
            yield from (Instruction(turn @ u, (w,)) for u, w in zip(after, wires, strict=True))


def _merged(steps: Iterator[Instruction], has_x: bool) -> Iterator[Instruction]:
    """Each run of matrices on a wire as rz, sx and x gates."""
    from qiskit.synthesis import OneQubitEulerDecomposer

    euler = OneQubitEulerDecomposer("ZSXX" if has_x else "ZSX")
    pending: dict[int, np.ndarray] = {}

    def flush(wires: Sequence[int]) -> Iterator[Instruction]:
        for wire in wires:
            if wire in pending:
                for step in euler(pending.pop(wire).astype(complex)).data:
                    yield Instruction(step.operation, (wire,))

    for operation, wires in steps:
        if isinstance(operation, np.ndarray):
            pending[wires[0]] = operation @ pending.get(wires[0], _I)
        else:
            yield from flush(sorted(pending) if operation.name == "reset" else wires)
            yield Instruction(operation, wires)
    yield from flush(sorted(pending))


def _waiting(
    gates: list[Instruction], target: Any, qubits: tuple[int, ...], width: int
) -> Iterator[Instruction]:
    """The gates with a delay wherever a qubit waits: for a partner, a barrier or the end."""
    from qiskit.circuit import Delay

    clocks: dict[int, float] = defaultdict(float)

    def meet(wires: Sequence[int], duration: float) -> Iterator[Instruction]:
        start = max(clocks[wire] for wire in wires)
        for wire in wires:
            if start - clocks[wire] > NO_TIME:
                yield Instruction(Delay(start - clocks[wire], "s"), (wire,))
            clocks[wire] = start + duration

    for gate in gates:
        yield from meet(gate.wires, seconds(gate, target, qubits))
        yield gate
    yield from meet(range(width), 0.0)
