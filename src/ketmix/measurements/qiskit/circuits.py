"""Circuits that measure in given bases, each labelled so that its results can be read back.

Site 0 is Qiskit's highest qubit, as in its own state vectors, Pauli labels and bit strings.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.states import is_circuit

REGISTER = "ketmix"
SETTING, PREPARATION, CALIBRATION = "ketmix_setting", "ketmix_preparation", "ketmix_calibration"
"""A circuit's metadata: the sites' bases and states, or the bit that every qubit was put in."""
SUBJECT = "ketmix_subject"
"""And what was measured: a checksum of the user's circuit, and the qubits that it ends on."""
PREPARE: dict[str, list[tuple[Any, ...]]] = {
    "0": [],
    "1": [("x",)],
    **{letter: [("sx",), ("rz", turns * math.pi / 2)] for turns, letter in enumerate("l+r-")},
}
"""sx takes |0> to l, and rz turns that about the equator."""


def measuring(
    circuit: Any,
    settings: Sequence[tuple[str, ...]],
    bases: Mapping[str, np.ndarray],
    calibrate: bool,
    preparations: Sequence[str] | None = None,
) -> list[Any]:
    qiskit, n = checks.extra("qiskit", "circuits"), len(settings[0])
    if any(len(basis) != 2 for basis in bases.values()):
        raise ValueError("circuits measure qubits, and this plan has qudits")
    circuit = qiskit.QuantumCircuit(n) if circuit is None else circuit
    wires = _wires(circuit, n)
    starts = circuit.layout.initial_index_layout(filter_ancillas=True) if circuit.layout else wires
    if preparations and len(preparations[0]) != n:
        raise ValueError("circuits need a process with as many qubits going in as coming out")
    start = circuit.copy()
    start.add_register(register := qiskit.ClassicalRegister(n, REGISTER))
    start.barrier(wires)
    subject = f"circuit {_checksum(circuit):08x} on the qubits {wires}"

    def finished(body: Any, label: dict[str, Any]) -> Any:
        body.measure(wires, register)
        body.metadata = {**circuit.metadata, **label, SUBJECT: subject}
        return body

    found = []
    for index, setting in enumerate(settings):
        body, label = start.copy_empty_like(f"{circuit.name} setting {index}"), {}
        if preparations:
            label[PREPARATION] = preparations[index]
            for letter, wire in zip(reversed(preparations[index]), starts, strict=True):
                for gate, *angles in PREPARE[letter]:
                    getattr(body, gate)(*angles, wire)
            body.barrier(starts)
        body.compose(start, inplace=True, copy=False)
        for name, wire in zip(reversed(setting), wires, strict=True):
            if name != "I":
                _rotate(body, bases[name][:, 0], wire)
        found.append(finished(body, label | {SETTING: " ".join(setting)}))
    for bit in range(2 * calibrate):
        body = start.copy_empty_like(f"{circuit.name} calibration {bit}")
        if bit:
            body.x(wires)
        found.append(finished(body, {CALIBRATION: bit}))
    return found


def _checksum(circuit: Any) -> int:
    gates = [
        (
            gate.name,
            [str(value) for value in gate.params if not is_circuit(value)],
            [circuit.find_bit(qubit).index for qubit in gate.qubits],
        )
        for gate in circuit.data
    ]
    return zlib.crc32(repr(gates).encode())


def _wires(circuit: Any, n: int) -> list[int]:
    """Where the circuit's qubits are at its end."""
    if not is_circuit(circuit):
        raise ValueError(
            f"circuit was of type {type(circuit).__name__}; it must be a QuantumCircuit"
        )
    wires = circuit.layout.final_index_layout() if circuit.layout else range(circuit.num_qubits)
    if len(wires) != n:
        raise ValueError(f"the circuit has {len(wires)} qubits, and the plan has {n}")
    bare = circuit.remove_final_measurements(inplace=False)
    if bare.count_ops().get("measure") != circuit.count_ops().get("measure"):
        raise ValueError(
            "the circuit ends in measurements, which would spoil the state; take them out with "
            "remove_final_measurements"
        )
    return list(wires)


def _rotate(circuit: Any, ket: np.ndarray, wire: int) -> None:
    """Turn the ket at (theta, phi) to |0>. sx takes the Bloch sphere's y to z, and z to -y."""
    theta, phi = 2 * math.atan2(abs(ket[1]), abs(ket[0])), float(np.angle(ket[1] * ket[0].conj()))
    turns = [math.pi / 2 - phi] if math.isclose(theta, math.pi / 2) else [-phi, math.pi - theta]
    for turn in turns if theta else ():
        circuit.rz(turn, wire)
        circuit.sx(wire)
