"""Data from the real libraries, for states with no symmetry: a wrong order or sign would show."""

import base64
import io
import json

import numpy as np
import pennylane as qml
import pytest
import reference as ref
from qiskit import QuantumCircuit, transpile
from qiskit import quantum_info as qi
from qiskit.circuit.library import UGate
from qiskit_aer import AerSimulator, noise
from qiskit_aer.primitives import SamplerV2
from qiskit_experiments.data_processing import CorrelatedReadoutMitigator, LocalReadoutMitigator
from qiskit_experiments.framework import (
    BatchExperiment,
    ExperimentDecoder,
    ExperimentEncoder,
    ParallelExperiment,
)
from qiskit_experiments.library import (
    LocalReadoutError,
    MitigatedStateTomography,
    ProcessTomography,
    StateTomography,
)
from qiskit_experiments.library.tomography.basis import LocalMeasurementBasis, PauliMeasurementBasis

import ketmix as km
from ketmix.measurements.qiskit import data as qiskit_data
from ketmix.measurements.qiskit import decoding as qiskit_json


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


ERRORS = [
    np.array(matrix)
    for matrix in ([[0.95, 0.2], [0.05, 0.8]], [[0.8, 0.02], [0.2, 0.98]], [[0.9, 0.1], [0.1, 0.9]])
]
GATES = [UGate(0.3, 0.2, 0.1), UGate(1.5, 0.4, 2.9), UGate(1.7, 1.0, 1.2), UGate(2.2, 0.3, -1.0)]
FORMS = {"live": lambda data: data, "json": lambda data: json.loads(encoded(data))}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def encoded(content):
    return json.dumps(content, cls=ExperimentEncoder)


def misreading():
    model = noise.NoiseModel()
    for qubit, matrix in enumerate(ERRORS):
        model.add_readout_error(matrix.T, [qubit])
    return AerSimulator(noise_model=model)


def state_of(indices, n=3):
    """The state of `prepared(n)` on these qubits, the first being Qiskit's qubit 0."""
    return StateTomography(prepared(n), measurement_indices=indices).analysis.options.target


def gives(counts, state):
    return np.allclose(km.maximum_likelihood(counts), qi.DensityMatrix(state).data, atol=0.035)


def heralded():
    """Qubit 0's state depends on clbits 0 and 2, and clbit 1 is a coin that heralds nothing."""
    circuit = QuantumCircuit(4, 3)
    circuit.h([1, 2, 3])
    circuit.u(0.7, 0.4, 0, 0)
    circuit.crx(1.1, 1, 0)
    circuit.crz(2.0, 3, 0)
    circuit.measure([1, 2, 3], range(3))
    return circuit


@forms
def test_qiskit_heralded_states_match_its_own_analysis(form):
    experiment = StateTomography(
        heralded(), measurement_indices=[0], conditional_circuit_clbits=[2, 0]
    )
    data = experiment.run(AerSimulator(), shots=8000, seed_simulator=1).block_for_results()
    states = data.analysis_results("state", dataframe=True)
    assert len(states) == 4
    for outcome, state in zip(states.conditional_circuit_outcome, states.value, strict=True):
        counts = km.Counts.from_qiskit(form(data), f"{outcome:02b}")
        assert gives(counts, state)
    assert "cond_clbits" in counts.reading.used
    assert "other clbits" in counts.reading.ignored
    for condition in None, "1", "2x", 1:
        with pytest.raises(
            ValueError, match=r"'00', '01', '10', '11' with condition=.*--condition"
        ):
            km.Counts.from_qiskit(form(data), condition)


def test_qiskit_condition_needs_heralds():
    with pytest.raises(ValueError, match="leave out condition="):
        km.Counts.from_qiskit(run(StateTomography(prepared(2))), "1")


def test_qiskit_conditional_measurements_stay_in_the_state():
    experiment = StateTomography(prepared(2))
    experiment.analysis.set_options(conditional_measurement_indices=[0])
    counts = km.Counts.from_qiskit(run(experiment))
    assert gives(counts, prepared(2))
    assert "conditional_measurement_indices" in counts.reading.ignored


@pytest.mark.parametrize(
    ("physical", "indices"),
    [(None, None), (None, [1, 2, 0]), ([2, 0, 1], [2, 1]), ([1, 2, 0], [1])],
)
def test_qiskit_calibration_follows_the_measured_qubits(physical, indices):
    experiment = MitigatedStateTomography(
        prepared(3), physical_qubits=physical, measurement_indices=indices
    )
    data = run(experiment, misreading())
    sites = [(physical or range(3))[index] for index in indices or range(3)][::-1]
    for form in FORMS.values():
        assert gives(km.Counts.from_qiskit(form(data)), state_of(indices))
        found = qiskit_data.parse(form(data), None)
        assert np.allclose(found.confusion, [ERRORS[qubit] for qubit in sites], atol=0.03)
        assert np.allclose(found.tallies, 3000 * found.confusion)


def test_qiskit_bare_records_say_what_was_assumed():
    data = run(MitigatedStateTomography(prepared(2)), misreading())
    counts = km.Counts.from_qiskit(data.data())
    assert gives(counts, prepared(2))
    for assumption in "Pauli basis is assumed", "measurement_indices", "reverse of Qiskit's":
        assert assumption in str(counts.reading.conventions)
    assert "assumed" not in str(km.Counts.from_qiskit(data).reading)
    subset = run(MitigatedStateTomography(prepared(2), measurement_indices=[1]))
    with pytest.raises(ValueError, match="whole ExperimentData"):
        km.Counts.from_qiskit(subset.data())


@forms
@pytest.mark.parametrize("order", [None, [2, 0, 1]])
def test_qiskit_basis_with_a_mitigator(form, order):
    mitigator = LocalReadoutMitigator([ERRORS[qubit] for qubit in order or range(3)], order)
    experiment = StateTomography(
        prepared(3),
        physical_qubits=[1, 2, 0],
        measurement_basis=PauliMeasurementBasis(mitigator),
        measurement_indices=[2, 0],
    )
    counts = km.Counts.from_qiskit(form(run(experiment, misreading())))
    assert gives(counts, state_of([2, 0]))
    assert "mitigator" in counts.reading.used


def test_qiskit_json_loses_a_mitigators_range_of_qubits():
    basis = PauliMeasurementBasis(LocalReadoutMitigator(ERRORS, range(1, 4)))
    data = run(StateTomography(prepared(2), physical_qubits=[1, 2], measurement_basis=basis))
    with pytest.raises(ValueError, match="which qubits"):
        km.Counts.from_qiskit(json.loads(encoded(data)))


def test_qiskit_mitigator_set_on_the_analysis():
    experiment = StateTomography(prepared(2))
    basis = PauliMeasurementBasis(LocalReadoutMitigator(ERRORS))
    experiment.analysis.set_options(measurement_basis=basis)
    data = run(experiment, misreading())
    assert gives(km.Counts.from_qiskit(data), prepared(2))
    assert "leaves out" in str(km.Counts.from_qiskit(json.loads(encoded(data))).reading)


@forms
def test_qiskit_readout_error_is_not_applied_twice(form):
    basis = PauliMeasurementBasis(LocalReadoutMitigator(ERRORS))
    parts = [LocalReadoutError([0, 1]), StateTomography(prepared(2), measurement_basis=basis)]
    counts = km.Counts.from_qiskit(form(run(BatchExperiment(parts), misreading())))
    assert gives(counts, prepared(2))
    assert "state_label" in counts.reading.ignored


@pytest.mark.parametrize(
    "mitigator",
    [
        LocalReadoutMitigator(ERRORS),
        CorrelatedReadoutMitigator(np.kron(ERRORS[2], np.kron(ERRORS[1], ERRORS[0]))),
    ],
    ids=["local", "correlated"],
)
@pytest.mark.parametrize("indices", [None, [1, 2, 0]])
def test_qiskit_mitigator_as_readout_error(mitigator, indices):
    data = run(StateTomography(prepared(3), measurement_indices=indices), misreading())
    counts = km.Counts.from_qiskit(data if indices else data.data())
    assert gives(counts.with_readout_error(mitigator), state_of(indices))


def test_qiskit_mitigator_of_other_qubits():
    counts = km.Counts.from_qiskit(run(StateTomography(prepared(2), physical_qubits=[1, 3])))
    with pytest.raises(ValueError, match=r"qubits \[0, 1\] and the counts are from \[1, 3\]"):
        counts.with_readout_error(LocalReadoutMitigator(ERRORS[:2]))


@forms
def test_qiskit_custom_basis_with_its_matrices(form):
    basis = LocalMeasurementBasis("tilted", GATES, [qi.Operator(gate) for gate in GATES])
    data = run(StateTomography(prepared(3), measurement_basis=basis, measurement_indices=[1, 0]))
    counts = km.Counts.from_qiskit(form(data))
    assert gives(counts, state_of([1, 0]))
    assert "tilted" in counts.reading.used["m_idx"]
    with pytest.raises(ValueError, match="not the Pauli basis"):
        km.Counts.from_qiskit(data.data())


def test_qiskit_custom_basis_that_differs_by_qubit():
    povms = {(q,): {(0,): [np.diag(row) for row in ERRORS[q]]} for q in range(2)}
    basis = LocalMeasurementBasis("noisy", [UGate(0, 0, 0), *GATES[1:]], qubit_povms=povms)
    data = run(StateTomography(prepared(2), measurement_basis=basis), misreading())
    assert gives(km.Counts.from_qiskit(data), prepared(2))


def test_qiskit_joint_povms_are_refused():
    povms = {(0, 1): {(0, 0): [np.diag(row) for row in np.eye(4)[[0, 2, 1, 3]]]}}
    basis = LocalMeasurementBasis("joint", GATES, qubit_povms=povms)
    with pytest.raises(ValueError, match=r"'joint'.*from_povms"):
        km.Counts.from_qiskit(run(StateTomography(prepared(2), measurement_basis=basis)))


def test_qiskit_basis_that_the_json_only_names():
    basis = LocalMeasurementBasis("tilted", GATES[:3])
    data = run(StateTomography(prepared(2), measurement_basis=basis))
    with pytest.raises(ValueError, match=r"'tilted'.*ExperimentDecoder"):
        km.Counts.from_qiskit(json.loads(encoded(data)))
    assert gives(
        km.Counts.from_qiskit(json.loads(encoded(data), cls=ExperimentDecoder)), prepared(2)
    )
    with pytest.raises(ValueError, match="saved beside"):
        km.Counts.from_qiskit(json.loads(encoded({"basis": basis, "records": data.data()})))


def test_qiskit_json_holds_no_pickles():
    basis = LocalMeasurementBasis("tilted", GATES, [qi.Operator(gate) for gate in GATES])
    document = json.loads(encoded(run(StateTomography(prepared(2), measurement_basis=basis))))
    np.save(pickled := io.BytesIO(), np.eye(2, dtype=object))
    for node in qiskit_json.containers(document):
        if "encoded" in node:
            node.update(encoded=base64.b64encode(pickled.getvalue()).decode(), compressed=False)
    with pytest.raises(ValueError, match="no plain array"):
        km.Counts.from_qiskit(document)


@pytest.mark.parametrize("key", ["_experiment", "_result_data", "m_qubits", "measurement_basis"])
def test_qiskit_json_that_lacks_a_part_is_refused(key):
    text = encoded(run(StateTomography(prepared(2))))
    with pytest.raises(ValueError, match=f"{key}|which basis"):
        km.Counts.from_qiskit(json.loads(text.replace(f'"{key}"', '"renamed"')))


@forms
def test_qiskit_children_are_not_counted_twice(form):
    batch = BatchExperiment([StateTomography(prepared(2))], flatten_results=False)
    data = batch.run(AerSimulator(), shots=100, seed_simulator=1).block_for_results()
    for part in data, data.child_data(0):
        assert km.Counts.from_qiskit(form(part)).total == 900


def test_qiskit_runs_are_not_pooled():
    first, second = prepared(2), prepared(2)
    first.metadata, second.metadata = {"angle": 1}, {"angle": 2}
    parts = [StateTomography(first), StateTomography(second, physical_qubits=[2, 3])]
    one, two = (run(part).data() for part in parts)
    for data, cause in [
        (one + two, "differ in 'angle'"),
        ({"a": one, "b": two}, "several runs"),
        (run(BatchExperiment(parts)), "several experiments"),
        (run(ParallelExperiment(parts)), "several experiments"),
        ([record | {"counts": {"00": 0.4, "11": 0.6}} for record in one], "probabilities"),
    ]:
        with pytest.raises(ValueError, match=cause):
            km.Counts.from_qiskit(data)
    with pytest.raises(ValueError, match="estimate_process"):
        km.estimate(km.Counts.from_qiskit(run(ProcessTomography(QuantumCircuit(1)))))
    assert km.Counts.from_qiskit(one + one).total == 2 * 9 * 3000
    assert set(km.Counts.from_qiskit({"note": "B", "run": one}).reading.ignored) == {"note"}


def test_other_json_is_not_taken_for_qiskits():
    assert not qiskit_data.recognises({"metadata": {"day": 1}, "counts": {"Z": {"0": 1}}})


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


def test_a_pennylane_shadow_keeps_its_wires(rng):
    recipes = rng.integers(3, size=(300, 3))
    bits = rng.integers(2, size=recipes.shape) * [1, 0, 1]
    theirs = qml.ClassicalShadow(bits, recipes, wire_map=[2, 0, 1])
    assert theirs.expval(qml.Y(0)) > 0.7
    assert km.shadow(km.Counts.from_shadows(theirs)).energy(qml.Y(0)).mean == pytest.approx(1)
    with pytest.raises(ValueError, match="wires are"):
        km.Counts.from_shadows(qml.ClassicalShadow(bits, recipes, wire_map=[1, 2, 3]))


def test_one_job_with_two_states_or_layouts_is_not_pooled():
    plan, circuit = km.plan(2, 100, observables=["ZZ"]), QuantumCircuit(2)
    circuit.x(0)
    moved = transpile(circuit, coupling_map=[[0, 1], [1, 2]], initial_layout=[1, 2])
    for other in QuantumCircuit(2), moved:
        result = SamplerV2().run(plan.pubs(circuit) + plan.pubs(other)).result()
        with pytest.raises(ValueError, match=r"result\[:1\]"):
            km.Counts.from_qiskit(result)
        assert km.shadow(km.Counts.from_qiskit(result[:1])).energy("IZ").mean == pytest.approx(-1)
    result = SamplerV2().run(plan.pubs(circuit) + plan.pubs(circuit.copy())).result()
    assert km.Counts.from_qiskit(result).total == 200
