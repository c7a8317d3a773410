"""The shortest circuit that we can find for a given channel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ketmix.circuits import analytic, numeric
from ketmix.circuits.simulate import Run, distance, simulate
from ketmix.core.channel import Channel, minimal_kraus

TOLERANCE = 2e-8
"""The furthest that a circuit's Choi matrix may be from its channel's, for each input dimension."""


def qubits(shape: tuple[int, ...]) -> tuple[int, int]:
    """The input qubits, and all the qubits, for Kraus operators of this shape."""
    count, output_dim, input_dim = shape
    return input_dim.bit_length() - 1, (count * output_dim - 1).bit_length()


def fewest_cnots(shape: tuple[int, ...]) -> int:
    """About what `static` takes."""
    count = 2 ** (shape[0] - 1).bit_length()
    size = numeric.parameters(count, *shape[1:])
    return size // 4 if size <= numeric.MAX_PARAMETERS else analytic.estimated_cnots(*qubits(shape))


def _padded(kraus: np.ndarray) -> np.ndarray:
    return np.pad(kraus, ((0, 2 ** (len(kraus) - 1).bit_length() - len(kraus)), (0, 0), (0, 0)))


def tidy(circuit: Any) -> Any:
    """The circuit in U and CNOT gates, with neighbouring one-qubit gates merged."""
    from qiskit.transpiler.passes import Optimize1qGatesDecomposition

    return Optimize1qGatesDecomposition(basis=["u"])(circuit)


def checked(circuit: Any, channel: Channel) -> Run | None:
    """The circuit's simulation, if it agrees with `channel`."""
    _, output_dim, input_dim = channel.shape
    run = simulate(circuit, input_dim, output_dim)
    return run if distance(run.channel, channel) <= TOLERANCE * input_dim else None


def static(channel: Channel, rng: np.random.Generator) -> Any:
    """A circuit without measurements, for a channel with orthogonal Kraus operators."""
    candidates = sorted(
        _candidates(_padded(channel.kraus), rng), key=lambda c: c.num_nonlocal_gates()
    )
    for circuit in map(tidy, candidates):
        if checked(circuit, channel):
            return circuit
    raise RuntimeError(f"no circuit reproduced {channel!r}; please report this")


def _candidates(kraus: np.ndarray, rng: np.random.Generator) -> Iterator[Any]:
    from qiskit import QuantumCircuit

    count, output_dim, input_dim = kraus.shape
    inputs, width = qubits(kraus.shape)
    circuit, wires = QuantumCircuit(width), list(range(width))
    if count == input_dim >= output_dim:
        # Move the input out of the way and let the ancillas become the output. The last unitary
        # then acts on discarded qubits alone.
        outputs = width - inputs
        for wire in range(outputs):
            circuit.cx(wire, inputs + wire)
            circuit.cx(inputs + wire, wire)
        matrix = kraus.swapaxes(0, 1).reshape(-1, input_dim)
        analytic.isometry(
            circuit, matrix, wires[inputs:] + wires[outputs:inputs], wires[:outputs], True
        )
    else:
        analytic.isometry(circuit, kraus.reshape(-1, input_dim), wires[:inputs], wires[inputs:])
    yield circuit
    small = numeric.parameters(*kraus.shape) <= numeric.MAX_PARAMETERS
    if small and (fitted := numeric.fit(kraus, circuit.num_nonlocal_gates() - 1, rng)):
        yield fitted.circuit()


def dynamic(channel: Channel, rng: np.random.Generator) -> Any:
    """A circuit that picks its Kraus operators by repeated measurements of one ancilla.

    Each round halves the operators that are left (Shen et al., arXiv:1611.03463), until they fit
    on the input's or the output's own qubits. Between rounds comes one flat branch for each value
    of the outcomes so far, and a branch holds only gates, as IBM's hardware requires.
    """
    from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister

    _, output_dim, input_dim = channel.shape
    inputs, width = qubits(channel.shape)
    leaf_width = max(input_dim, output_dim).bit_length() - 1
    if width == leaf_width:
        return static(channel, rng)
    bits = ClassicalRegister(width - leaf_width, "c")
    circuit = QuantumCircuit(QuantumRegister(max(inputs + 1, leaf_width), "q"), bits)
    blocks = _rounds(channel, len(bits), rng)
    # A branch tests the whole register, so the fresh ancilla clears the bits of later rounds.
    for bit in bits[1:]:
        circuit.measure(inputs, bit)
    circuit.compose(blocks[0, 0], range(inputs + 1), inplace=True)
    for level, bit in enumerate(bits, 1):
        circuit.measure(inputs, bit)
        circuit.reset(inputs)
        for outcomes in range(2**level):
            block = blocks[level, outcomes]
            if block.data:
                with circuit.if_test((bits, outcomes)):
                    circuit.compose(block, range(block.num_qubits), inplace=True)
    return circuit


def _rounds(channel: Channel, rounds: int, rng: np.random.Generator) -> dict[tuple[int, int], Any]:
    """The gates to apply, by the number of measurements made and their outcomes, first lowest."""
    from qiskit import QuantumCircuit

    _, output_dim, input_dim = channel.shape
    inputs, blocks = qubits(channel.shape)[0], {}

    def gates(matrix: np.ndarray, rows: int) -> Any:
        return static(Channel(minimal_kraus(matrix.reshape(-1, rows, input_dim))), rng)

    def descend(matrix: np.ndarray, level: int, outcomes: int) -> None:
        if level == rounds:
            blocks[level, outcomes] = gates(matrix, output_dim)
            return
        before, angles, halves = analytic.split(matrix)
        block = QuantumCircuit(inputs + 1).compose(gates(before, input_dim), range(inputs))
        analytic.branch(block, angles, list(range(inputs)), inputs)
        blocks[level, outcomes] = tidy(block)
        for outcome in 1, 0:
            descend(halves[outcome], level + 1, outcomes | outcome << level)

    descend(_padded(channel.kraus).reshape(-1, input_dim), 0, 0)
    return blocks
