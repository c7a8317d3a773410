"""What a circuit really does, followed down every outcome of its measurements."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ketmix.circuits.ansatz import apply
from ketmix.core import checks
from ketmix.core.channel import Channel, minimal_kraus

FUSED_WIRES = 4
"""Gates are multiplied together on up to this many wires. It changes only the speed."""


@dataclass(frozen=True, eq=False)
class Run:
    """A circuit's channel, and its CNOTs and depth on the longest path through it."""

    channel: Channel
    cnots: int
    depth: int


@dataclass(frozen=True, eq=False)
class _Branch:
    columns: np.ndarray
    bits: dict[Any, int]
    clocks: list[int]
    cnots: int = 0


def simulate(circuit: Any, input_dim: int, output_dim: int) -> Run:
    """Run `circuit` from its first qubits to its first qubits; the others start in |0>."""
    width = circuit.num_qubits
    start = _Branch(np.eye(2**width, input_dim, dtype=complex), {}, [0] * width)
    branches = _run(circuit, range(width), [start])
    kraus = np.concatenate([b.columns.reshape(-1, output_dim, input_dim) for b in branches])
    cnots, depth = max(b.cnots for b in branches), max(max(b.clocks) for b in branches)
    return Run(Channel(minimal_kraus(kraus)), cnots, depth)


class CircuitEncoder(Channel):
    """A circuit without measurements as a channel, applied gate by gate to whatever it is given."""

    def __init__(self, circuit: Any, input_dim: int, output_dim: int) -> None:
        self._circuit, self._dims = circuit, (output_dim, input_dim)

    @property
    def shape(self) -> tuple[int, int, int]:
        return 2**self._circuit.num_qubits // self._dims[0], *self._dims

    @cached_property
    def kraus(self) -> np.ndarray:
        checks.memory("the circuit's Kraus operators", 48 * math.prod(self.shape))
        return self.amplitudes(np.eye(self.shape[2]))[0].transpose(1, 2, 0)

    def amplitudes(self, vectors: np.ndarray) -> list[np.ndarray]:
        width = self._circuit.num_qubits
        columns = np.pad(vectors.T + 0j, ((0, 2**width - self.shape[2]), (0, 0)))
        (end,) = _run(self._circuit, range(width), [_Branch(columns, {}, [0] * width)])
        return [end.columns.T.reshape(len(vectors), -1, self.shape[1])]


def encoder_run(circuit: Any, input_dim: int, output_dim: int) -> Run:
    """As `simulate`, without measurements, and without forming the circuit's matrix."""
    channel = CircuitEncoder(circuit, input_dim, output_dim)
    return Run(channel, circuit.num_nonlocal_gates(), circuit.depth())


def distance(first: Channel, second: Channel) -> float:
    """The Frobenius distance between two channels' Choi matrices, without forming them."""
    rows = np.concatenate([first.kraus, second.kraus]).reshape(-1, first.kraus[0].size)
    small = np.asarray(np.linalg.qr(rows.T, mode="r"))
    signs = np.repeat([1, -1], [first.shape[0], second.shape[0]])
    return float(np.linalg.norm((small * signs) @ small.conj().T))


def _run(circuit: Any, wires: Any, branches: list[_Branch]) -> list[_Branch]:
    where = dict(zip(circuit.qubits, wires, strict=True))
    gates: list[tuple[np.ndarray, list[int]]] = []
    touched: set[int] = set()
    for step in circuit.data:
        on = [where[qubit] for qubit in step.qubits]
        plain = step.name not in ("measure", "reset", "if_else")
        if not plain or len(touched.union(on)) > FUSED_WIRES:
            branches, gates, touched = [_advance(branch, gates) for branch in branches], [], set()
        if plain:
            gates.append((step.matrix, on))
            touched.update(on)
        elif step.name == "if_else":
            condition = step.operation.condition
            taken = [b for b in branches if _holds(condition, b)]
            others = [b for b in branches if not _holds(condition, b)]
            then, *otherwise = step.operation.blocks
            branches = _run(then, on, taken)
            branches += _run(otherwise[0], on, others) if otherwise else others
        else:
            branches = [
                part for branch in branches for part in _measure(branch, on[0], step.clbits)
            ]
    return [_advance(branch, gates) for branch in branches]


def _holds(condition: tuple[Any, int], branch: _Branch) -> bool:
    """Whether a bit or a register has the wanted value. Bits start at zero."""
    tested, wanted = condition
    bits = tested if hasattr(tested, "size") else [tested]
    return sum(branch.bits.get(bit, 0) << place for place, bit in enumerate(bits)) == wanted


def _advance(branch: _Branch, gates: list[tuple[np.ndarray, list[int]]]) -> _Branch:
    """Gates on a few wires are multiplied together first, which a wide circuit repays."""
    if not gates:
        return branch
    wires = sorted({wire for _, on in gates for wire in on})
    product, clocks = np.eye(2 ** len(wires), dtype=complex), list(branch.clocks)
    for matrix, on in gates:
        product = apply(matrix, tuple(wires.index(wire) for wire in reversed(on)), product)
        time = 1 + max(clocks[wire] for wire in on)
        for wire in on:
            clocks[wire] = time
    cnots = branch.cnots + sum(len(on) == 2 for _, on in gates)
    return _Branch(
        apply(product, tuple(reversed(wires)), branch.columns), branch.bits, clocks, cnots
    )


def _measure(branch: _Branch, wire: int, clbits: Any) -> list[_Branch]:
    """The outcomes of a measurement or, with no bit to write, of a reset."""
    parts, clocks = [], [max(branch.clocks) + 1] * len(branch.clocks)
    for outcome in 0, 1:
        operator = np.zeros((2, 2))
        operator[outcome if clbits else 0, outcome] = 1
        columns = apply(operator, (wire,), branch.columns)
        if columns.any():
            bits = branch.bits | dict.fromkeys(clbits, outcome)
            parts.append(replace(branch, columns=columns, bits=bits, clocks=clocks))
    return parts
