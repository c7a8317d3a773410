"""A device's noise, and a circuit under it as a list of channels on one or two qubits.

A channel is held as its real transfer matrix R_ij = tr(s_i channel(s_j)), for products s of the
Pauli matrices over sqrt 2, the first wire most significant. The adjoint channel has R transposed.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ketmix.circuits import device
from ketmix.core import checks

PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
PAULIS = PAULIS / np.sqrt(2)
_BASES = {2: PAULIS, 4: np.array([np.kron(a, b) for a in PAULIS for b in PAULIS])}
_ROWS = {d: basis.reshape(d * d, d * d) for d, basis in _BASES.items()}
NEVER = 1e-14
"""A Kraus operator's share that is the rounding of an eigenvalue."""


@dataclass(frozen=True, eq=False)
class Step:
    """A channel on one or two wires, or the adjoint of one."""

    wires: tuple[int, ...]
    transfer: np.ndarray

    def adjoint(self) -> Step:
        return Step(self.wires, self.transfer.T)

    @cached_property
    def branches(self) -> tuple[np.ndarray, np.ndarray]:
        """Chances q, falling, and operators M with channel(rho) = sum_j q_j M_j rho M_j^dagger.

        They diagonalise the Choi matrix, sum_ij R_ij s_i (x) s_j^T. The first is "no error".
        """
        d = 2 ** len(self.wires)
        choi = (_ROWS[d].T @ self.transfer @ _ROWS[d].conj()).reshape(d, d, d, d)
        values, vectors = np.linalg.eigh(choi.transpose(0, 2, 1, 3).reshape(d * d, d * d) / d)
        kept = np.flatnonzero(values > NEVER)[::-1]
        return values[kept] / values[kept].sum(), np.sqrt(d) * vectors.T[kept].reshape(-1, d, d)


@dataclass(frozen=True, eq=False)
class Noise:
    """What goes wrong in a round trip. Make one with `depolarizing` or `from_backend`."""

    cnot_error: float = 0.0
    backend: Any = None
    qubits: tuple[int, ...] = ()
    storage_time: float = 0.0
    idle: bool = False

    @staticmethod
    def depolarizing(cnot_error: float) -> Noise:
        """(1 - p) rho + p I/4 on the pair after each CNOT, and nothing else."""
        return Noise(checks.number("cnot_error", cnot_error, 0, 1))

    @staticmethod
    def from_backend(
        backend: Any, qubits: Sequence[int], storage_time: float = 0.0, *, idle: bool = False
    ) -> Noise:
        """The noise of Aer's `NoiseModel.from_backend`, with logical qubit i on `qubits[i]`.

        Each native gate is followed by depolarising noise and then by relaxation for its duration,
        which together have its reported error. Resets are perfect. The latent qubits relax for
        `storage_time` seconds.

        idle: qubits also relax while they wait for other qubits' gates, and the latent ones are
            stored at least as long as the resets take. Aer leaves that out unless a circuit holds
            the delays, as that of `round_trip` then does.
        """
        qubits = device.physical_qubits(device.target_of(backend), qubits)
        return Noise(0.0, backend, qubits, checks.number("storage_time", storage_time), bool(idle))

    def round_trip(self, encoder: Any, decoder: Any, k: int) -> Any:
        """The circuit that is modelled, in the back end's qubits and gates if there is one."""
        from qiskit import QuantumCircuit

        circuit = QuantumCircuit(max(encoder.num_qubits, decoder.num_qubits))
        circuit.compose(encoder, inplace=True)
        circuit.barrier()
        for wire in range(k, encoder.num_qubits):
            circuit.reset(wire)
        if self.storage_time:
            circuit.delay(self.storage_time, range(k), unit="s")
        circuit.barrier()
        circuit.compose(decoder, inplace=True)
        if self.backend is None:
            return circuit
        return device.on_device(circuit, self.backend, self.qubits, idle=self.idle)

    def steps(self, circuit: Any) -> list[Step]:
        """The noisy circuit, with one-qubit channels absorbed into their neighbours."""
        if self.backend is None:
            gates: Iterable[device.Instruction] = device.instructions(circuit)
        else:
            gates = device.native(circuit, self.backend.target, self.qubits, self.idle)
        return _fused(self._noisy(gates))

    def storage(self, k: int, width: int) -> list[Step]:
        """The relaxation of the first `k` qubits, while the rest of `width` are reset."""
        if self.backend is None:
            return []
        if width > len(self.qubits):
            raise ValueError(
                f"{width} qubits are needed and {len(self.qubits)} physical ones were given; give "
                "one for each, ancillas included"
            )
        reset = self.qubits[k:width] if self.idle else ()
        waits = [device.calibration(self.backend.target, "reset", (q,))[1] for q in reset]
        time = max([self.storage_time, *waits])
        return [Step((wire,), self._relaxation(wire, time)) for wire in range(k) if time]

    def _relaxation(self, wire: int, time: float) -> np.ndarray:
        """Towards |0>: the population of |1> falls by exp(-t/T1), and coherence by exp(-t/T2)."""
        t1, t2 = device.lifetimes(self.backend.target, self.qubits[wire])
        stay, coherence = math.exp(-time / t1), math.exp(-time / t2)
        transfer = np.diag([1, coherence, coherence, stay])
        transfer[3, 0] = 1 - stay
        return transfer

    def _noisy(self, gates: Iterable[device.Instruction]) -> Iterator[Step]:
        errors: dict[tuple[str, tuple[int, ...]], np.ndarray] = {}
        for gate in gates:
            name, wires = key = gate.operation.name, gate.wires
            if name == "reset":
                raise ValueError(
                    "an encoder or decoder holds a reset; noise is modelled for static circuits, "
                    "so ask for circuits that are not dynamic"
                )
            if name == "delay":
                yield Step(wires, self._error(gate))
            elif name != "barrier":
                if key not in errors:
                    errors[key] = self._error(gate)
                # Qiskit's matrices have the last wire most significant.
                yield Step(wires[::-1], errors[key] @ _transfer(gate.operation.to_matrix()))

    def _error(self, gate: device.Instruction) -> np.ndarray:
        """What follows a gate, with its last wire most significant.

        Relaxation R has the average fidelity f = (tr R / d + 1) / (d + 1). Depolarising first with
        p = d (f - 1 + e) / (d f - 1) brings the error to the reported e, if it is not yet above.
        """
        d = 2 ** len(gate.wires)
        if self.backend is None:
            return _depolarizing(d, self.cnot_error * (d == 4))
        target, on = self.backend.target, tuple(self.qubits[wire] for wire in gate.wires)
        time = device.seconds(gate, target, self.qubits)
        parts = [self._relaxation(wire, time) for wire in reversed(gate.wires)]
        relaxation = parts[0] if d == 2 else np.kron(*parts)
        fidelity = (np.trace(relaxation) / d + 1) / (d + 1)
        error = min(device.calibration(target, gate.operation.name, on)[0], d / (d + 1))
        if error <= 1 - fidelity:
            return relaxation
        p = min(d * (fidelity - 1 + error) / (d * fidelity - 1), d * d / (d * d - 1))
        return relaxation @ _depolarizing(d, p)


def _depolarizing(d: int, p: float) -> np.ndarray:
    return np.diag([1.0] + [1 - p] * (d * d - 1))


def _transfer(unitary: np.ndarray) -> np.ndarray:
    d = len(unitary)
    moved = (unitary @ _BASES[d] @ unitary.conj().T).reshape(d * d, d * d)
    return (_ROWS[d].conj() @ moved.T).real


def _fused(steps: Iterable[Step]) -> list[Step]:
    """Each one-qubit channel joins the next pair on its wire, or else the last one."""
    same = np.eye(4)
    pending: dict[int, np.ndarray] = {}
    fused: list[Step] = []
    for step in steps:
        if len(step.wires) == 1:
            pending[step.wires[0]] = step.transfer @ pending.get(step.wires[0], same)
        else:
            before = np.kron(*(pending.pop(wire, same) for wire in step.wires))
            fused.append(Step(step.wires, step.transfer @ before))
    for index, step in reversed(list(enumerate(fused))):
        if any(wire in pending for wire in step.wires):
            after = np.kron(*(pending.pop(wire, same) for wire in step.wires))
            fused[index] = Step(step.wires, after @ step.transfer)
    return fused + [Step((wire,), transfer) for wire, transfer in pending.items()]
