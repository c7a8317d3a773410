"""The exported text, run by Qiskit, Cirq and PennyLane themselves."""

import numpy as np
import pytest
import reference as ref
from qiskit import QuantumCircuit, qasm3
from qiskit.quantum_info import Operator
from qiskit_aer import AerSimulator

import ketmix as km
from ketmix.circuits import exact, qasm
from ketmix.io.targets import CIRCUIT

COMMENTS = [
    "encoder: input q[0..2] to latent q[0..0]; 3 qubits",
    "Other qubits start in |0> and are discarded.",
]


@pytest.fixture(scope="module")
def static():
    rng, circuit = np.random.default_rng(0), QuantumCircuit(3)
    for control, target in (0, 1), (2, 0), (1, 2), (0, 1):
        circuit.u(*rng.uniform(-7, 7, 3), control)
        circuit.u(1.5e-7, *rng.uniform(-7, 7, 2), target)
        circuit.cx(control, target)
    return circuit


@pytest.fixture(scope="module")
def dynamic():
    """A qubit's channel of rank four, its circuit of two rounds, and the output for a ket."""
    rng = np.random.default_rng(1)
    channel = km.Channel(ref.kraus(rng, 4, 2, 2)).minimal()
    ket = ref.kets(rng, 1, 2)[0]
    return channel, exact.dynamic(channel, rng), ket


def test_qiskit_loads_the_text(static):
    assert Operator(qasm3.loads(qasm.text(static, COMMENTS))).equiv(Operator(static))


def test_cirq_loads_the_same_text_in_the_stated_order(static):
    import cirq
    from cirq.contrib.qasm_import import circuit_from_qasm

    order = [cirq.NamedQubit(f"q_{i}") for i in (2, 1, 0)]
    found = circuit_from_qasm(qasm.text(static, COMMENTS)).unitary(qubit_order=order)
    assert Operator(found).equiv(Operator(static))


def test_pennylane_loads_its_text_in_the_stated_order(static):
    import pennylane as qml

    loaded = qml.from_qasm3(qasm.text(static, COMMENTS, "pennylane"))
    found = qml.matrix(loaded, wire_order=["q2", "q1", "q0"])()
    assert Operator(found).equiv(Operator(static))


@pytest.mark.parametrize("framework", [None, *qasm.FRAMEWORKS])
def test_the_text_is_known_as_our_own(static, tmp_path, framework):
    (path := tmp_path / "a.qasm").write_text(qasm.text(static, COMMENTS, framework))
    assert CIRCUIT.ours(path)


def test_other_gates_are_refused():
    circuit = QuantumCircuit(1)
    circuit.h(0)
    with pytest.raises(ValueError, match="transpile"):
        qasm.text(circuit, [])


@pytest.mark.parametrize("shape", [(8, 2, 4), (8, 4, 2)])
def test_branches_are_flat_and_hold_only_gates(rng, shape):
    channel = km.Channel(ref.kraus(rng, *shape)).minimal()
    circuit = exact.dynamic(channel, rng)
    blocks = [b for step in circuit.data if step.is_control_flow() for b in step.operation.blocks]
    assert blocks
    assert all(set(block.count_ops()) <= {"u", "cx"} for block in blocks)
    assert exact.checked(circuit, channel)


def test_bits_left_by_an_earlier_circuit_do_no_harm(dynamic):
    channel, circuit, _ = dynamic
    twice = QuantumCircuit(2, 2).compose(circuit).compose(circuit)
    assert exact.checked(twice, channel @ channel)


@pytest.mark.parametrize("framework", [None, "qiskit"])
def test_aer_runs_dynamic_text(dynamic, framework):
    channel, circuit, ket = dynamic
    loaded = qasm3.loads(qasm.text(circuit, [], framework))
    assert exact.checked(loaded, channel)
    run = loaded.copy_empty_like()
    run.initialize(ket, 0)
    run.compose(loaded, inplace=True)
    run.save_density_matrix([0])
    simulator = AerSimulator(max_parallel_threads=1, seed_simulator=0)
    found = simulator.run(run, shots=4000).result().data()["density_matrix"]
    assert np.allclose(found, channel(ket), atol=0.03)


def test_cirq_runs_dynamic_text(dynamic):
    import cirq
    from cirq.contrib.qasm_import import circuit_from_qasm

    channel, circuit, ket = dynamic
    loaded = circuit_from_qasm(qasm.text(circuit, []))
    order, start = [cirq.NamedQubit("q_1"), cirq.NamedQubit("q_0")], np.kron([1, 0], ket)
    simulator = cirq.Simulator(seed=0, dtype=np.complex128)
    for _ in range(12):
        run = simulator.simulate(loaded, qubit_order=order, initial_state=start)
        outcomes = run.measurements["c_0"][0], run.measurements["c_1"][0]
        wanted = channel.kraus[2 * outcomes[0] + outcomes[1]] @ ket
        overlap = np.vdot(wanted, run.final_state_vector[:2])
        assert abs(overlap) == pytest.approx(np.linalg.norm(wanted), abs=1e-7)


def test_pennylane_runs_dynamic_text(dynamic):
    import pennylane as qml

    channel, circuit, ket = dynamic
    loaded = qml.from_qasm3(qasm.text(circuit, [], "pennylane"), {"q0": 0, "q1": 1})

    @qml.qnode(qml.device("default.qubit"), mcm_method="deferred")
    def run():
        qml.StatePrep(ket, 0)
        loaded()
        return qml.density_matrix(0)

    assert np.allclose(run(), channel(ket), atol=1e-7)
