"""Data from the real libraries, for states with no symmetry: a wrong order or sign would show."""

import json
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import reference as ref
from qiskit import QuantumCircuit
from qiskit import quantum_info as qi
from qiskit_aer import AerSimulator, noise
from qiskit_experiments.framework import ExperimentEncoder
from qiskit_experiments.library import MitigatedStateTomography, StateTomography

import ketmix as km


def prepared(n):
    circuit = QuantumCircuit(n)
    for qubit in range(n):
        circuit.u(0.6 + qubit, 0.9 - 2 * qubit, 0.2, qubit)
    circuit.cx(0, 1)
    circuit.u(0.5, 1.1, 0.3, 1)
    return circuit


def run(experiment, backend=None):
    backend = backend or AerSimulator()
    return experiment.run(backend, shots=3000, seed_simulator=1, analysis=None).block_for_results()


def test_qiskit_live_and_as_json(tmp_path):
    circuit = prepared(3)
    data = run(StateTomography(circuit))
    counts = km.Counts.from_qiskit(data)
    assert km.fidelity(km.estimate(counts, rng=0).mean, qi.DensityMatrix(circuit)) > 0.985
    for content in data.data(), data:
        (tmp_path / "data.json").write_text(json.dumps(content, cls=ExperimentEncoder))
        assert np.array_equal(km.read_counts(tmp_path / "data.json").counts, counts.counts)


def test_qiskit_with_some_qubits_and_the_users_own_bits():
    circuit = QuantumCircuit(3, 1).compose(prepared(3))
    circuit.measure(2, 0)
    counts = km.Counts.from_qiskit(run(StateTomography(circuit, measurement_indices=[1, 0])))
    expected = qi.partial_trace(qi.Statevector(prepared(3)), [2]).reverse_qargs()
    assert km.fidelity(km.maximum_likelihood(counts), expected) > 0.99


def test_qiskit_readout_calibration_is_used():
    model = noise.NoiseModel()
    model.add_readout_error([[0.95, 0.05], [0.2, 0.8]], [0])
    model.add_readout_error([[0.88, 0.12], [0.02, 0.98]], [1])
    data = run(MitigatedStateTomography(prepared(2)), AerSimulator(noise_model=model))
    assert (
        km.fidelity(km.maximum_likelihood(km.Counts.from_qiskit(data)), qi.Statevector(prepared(2)))
        > 0.97
    )


@pytest.mark.parametrize("name", ["one-detector", "two-detector"])
def test_quantum_tomography_exports(name):
    """Quantum-Tomography 1.2 wrote these simulated counts with `exportToEval`, and made the fits.

    They are stored because it cannot be installed beside a current NumPy.
    """
    folder = Path(__file__).with_name("quantum-tomography")
    ours = km.maximum_likelihood(km.read_counts(folder / f"{name}.txt"))
    theirs = np.loadtxt(folder / f"{name}-fit.csv", complex, delimiter=",")
    assert np.allclose(ours, theirs, atol=2e-3)
    assert not np.allclose(ours, theirs.conj(), atol=0.1)


def test_pennylane_shadows(rng, tmp_path):
    (ket,) = ref.kets(rng, 1, 8)

    @qml.set_shots(20_000)
    @qml.qnode(qml.device("default.qubit", wires=3, seed=1))
    def shadow():
        qml.StatePrep(ket, wires=range(3))
        return qml.classical_shadow(wires=range(3), seed=2)

    bits, recipes = both = shadow()
    counts = km.Counts.from_shadows(qml.ClassicalShadow(bits, recipes))
    assert km.fidelity(km.maximum_likelihood(counts), ket) > 0.98
    np.savez(tmp_path / "pair.npz", bits=bits, recipes=recipes)
    np.save(tmp_path / "both.npy", both)
    for name in "pair.npz", "both.npy":
        assert np.array_equal(km.read_counts(tmp_path / name).counts, counts.counts)
