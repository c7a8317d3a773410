"""Noise, against Aer and closed forms."""

import functools
import itertools

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error

import ketmix as km
from ketmix.circuits import device, noisy, trajectories
from ketmix.circuits.device import on_device
from ketmix.circuits.noise import Noise
from ketmix.circuits.noisy import choose, noisy_fidelity, stored_fidelity
from ketmix.circuits.placement import place, place_on_map
from ketmix.circuits.simulate import simulate
from ketmix.compression.objective import average_fidelity


@functools.cache
def backend(name):
    if name == "cz":
        # IBM's own CZ devices are so large that Aer takes long to read their noise.
        line = [[0, 1], [2, 1], [2, 3], [3, 4]]
        return GenericBackendV2(5, ["cz", "rz", "sx", "x"], coupling_map=line, seed=0)
    return device.find_backend(name)


def scrambler(width, cnots, rng):
    circuit = QuantumCircuit(width)
    for index in range(cnots):
        pair = rng.permutation([0, 1]) + (width - 2 - index) % (width - 1)
        for wire in pair:
            circuit.u(*rng.uniform(-3, 3, 3), wire)
        circuit.cx(*pair)
    return circuit


def case(n, k, cnots, count=3, seed=0):
    """Circuits, and complex states that they nearly keep."""
    rng = np.random.default_rng(seed)
    encoder = scrambler(n, cnots, rng)
    kets = rng.normal(size=(count, 2**n, 2)) @ [1, 1j]
    kets[:, 2**k :] *= 0.05
    kets = kets @ Operator(encoder).data.conj()
    kets /= np.linalg.norm(kets, axis=1, keepdims=True)
    return encoder, encoder.inverse(), km.Ensemble(kets, rng.uniform(1, 2, count))


def with_ancilla(circuit):
    wider = QuantumCircuit(circuit.num_qubits + 1).compose(circuit)
    wider.u(0.4, 0.3, 0.2, circuit.num_qubits)
    wider.cx(circuit.num_qubits, circuit.num_qubits - 1)
    return wider


def sources(kets):
    mixed = km.Ensemble([kets.mean, kets[:2].mean], [1, 2])
    n = kets.dim.bit_length() - 1
    return [kets, mixed, km.sources.mixture([km.sources.near_reference(n, 0.3), kets])]


def aer(simulator, circuit, qubits, source):
    total = 0
    for weight, ket in zip(source.weights, source.states, strict=True):
        whole = QuantumCircuit(circuit.num_qubits)
        whole.unitary(np.linalg.qr(np.c_[ket, np.eye(len(ket))])[0], qubits)
        whole.compose(circuit, inplace=True)
        whole.save_density_matrix(qubits)
        rho = simulator.run(whole, shots=1).result().data()["density_matrix"].data
        total += weight * (ket.conj() @ rho @ ket).real
    return total


@functools.cache
def simulator(name):
    return AerSimulator.from_backend(backend(name), method="density_matrix", max_parallel_threads=1)


@pytest.mark.parametrize(
    ("name", "idle"),
    [("fake_sherbrooke", False), ("cz", True), ("fake_manila", False), ("manila", True)],
)
def test_a_back_end_agrees_with_aer(name, idle):
    encoder, decoder, source = case(3, 1, 5, count=1)
    encoder, decoder = (
        (encoder, with_ancilla(decoder)) if idle else (with_ancilla(encoder), decoder)
    )
    qubits = place(backend(name), 4, 1, 3e-5).qubits
    model = Noise.from_backend(backend(name), qubits, 3e-5, idle=idle)
    expected = aer(simulator(name), model.round_trip(encoder, decoder, 1), qubits[:3], source)
    assert noisy_fidelity(encoder, decoder, source, 1, model) == pytest.approx(
        (expected, 0), abs=1e-7
    )


def test_storage_agrees_with_aer():
    source, qubits = case(3, 1, 5)[2], [3, 2, 1]
    circuit = QuantumCircuit(5)
    circuit.delay(4e-5, qubits, unit="s")
    model = Noise.from_backend(backend("manila"), qubits, 4e-5)
    expected = aer(simulator("manila"), circuit, qubits, source)
    assert stored_fidelity(source, model) == pytest.approx((expected, 0), abs=1e-7)


@pytest.mark.parametrize("k", [1, 2])
def test_cnot_error_agrees_with_aer(k):
    encoder, decoder, source = case(4, k, 7, count=5)
    errors, model = NoiseModel(), Noise.depolarizing(0.03)
    errors.add_all_qubit_quantum_error(depolarizing_error(0.03, 2), "cx")
    machine = AerSimulator(method="density_matrix", noise_model=errors, max_parallel_threads=1)
    expected = aer(machine, model.round_trip(encoder, decoder, k), range(4), source)
    assert noisy_fidelity(encoder, decoder, source, k, model).value == pytest.approx(expected)


def test_without_noise_it_is_the_objective():
    encoder, decoder, kets = case(3, 1, 4)
    encoder, decoder = with_ancilla(encoder), with_ancilla(decoder)
    channels = simulate(encoder, 8, 2).channel, simulate(decoder, 2, 8).channel
    for source in sources(kets):
        found = noisy_fidelity(encoder, decoder, source, 1, Noise.depolarizing(0))
        assert found.value == pytest.approx(average_fidelity(source.terms, *channels))


def test_stored_haar_states_have_the_closed_form():
    model = Noise.from_backend(backend("manila"), [1, 2], 5e-5)
    times = [device.lifetimes(backend("manila").target, q) for q in (1, 2)]
    process = np.prod([(1 + np.exp(-5e-5 / a) + 2 * np.exp(-5e-5 / b)) / 4 for a, b in times])
    assert stored_fidelity(km.sources.haar(2), model).value == pytest.approx((4 * process + 1) / 5)
    assert stored_fidelity(km.sources.haar(2), Noise.depolarizing(0.1)) == (1, 0)


@pytest.mark.parametrize(("kind", "latent"), [(0, 64), (0, 1), (1, 64), (2, 64)])
def test_samples_agree_with_exact_values(kind, latent, monkeypatch):
    monkeypatch.setattr(trajectories, "SMALL", 4)
    monkeypatch.setattr(trajectories, "SMALL_LATENT", latent)
    encoder, decoder, kets = case(3, 2, 8)
    source = sources(kets)[kind]
    model = Noise.from_backend(backend("manila"), range(4), 3e-5, idle=True)
    trip = with_ancilla(encoder), with_ancilla(decoder), source, 2, model
    for run in (
        functools.partial(noisy_fidelity, *trip),
        functools.partial(stored_fidelity, source, model),
    ):
        value, stderr = run(rng=1, samples=60)
        assert 0 < stderr < 0.03
        assert abs(value - run().value) < 4 * stderr


def test_a_wide_circuit_has_the_closed_form():
    # Each pair is depolarised once in the decoder, and is then right a quarter of the time.
    circuit = QuantumCircuit(13)
    for wire in range(1, 13, 2):
        circuit.cx(wire, wire + 1)
    source = km.Ensemble([np.pad([0.6, 0.8j], (0, 2**13 - 2))])
    model = Noise.depolarizing(0.05)
    value, stderr = noisy_fidelity(circuit, circuit, source, 1, model, 0, samples=40)
    assert value == pytest.approx((1 - 0.75 * 0.05) ** 6, abs=3 * stderr)
    assert 0 < stderr < 0.02


@pytest.mark.parametrize("route", ["all", "search", "sampled"])
def test_the_choice_is_as_good_as_any(route, monkeypatch):
    encoder, _, source = case(4, 1, 6)
    pairs = []
    for index in range(16):
        circuit = encoder.copy()
        circuit.u(1.5 * 0.7**index, 0, 0, 1)
        for _ in range(2 * index):
            circuit.cx(0, 1)
        pair = circuit, circuit.inverse()
        pairs.append((*pair, noisy_fidelity(*pair, source, 1, Noise.depolarizing(0)).value))
    model = Noise.depolarizing(0.004)
    values = [noisy_fidelity(e, d, source, 1, model).value for e, d, _ in pairs]
    if route != "all":
        monkeypatch.setattr(noisy, "EXHAUSTIVE_WORK" if route == "search" else "EXACT_WORK", 0)
        monkeypatch.setattr(noisy, "MOST_SAMPLES", 100)
    lines = []
    index, (value, stderr) = choose(pairs, source, 1, model, 0, progress=lines.append)
    assert 0 < np.argmax(values) < 15
    assert values[index] >= max(values) - 2 * stderr
    assert value == pytest.approx(values[index], abs=4 * stderr + 1e-12)
    assert (len(lines) == 16) == (route == "all")


@pytest.mark.parametrize("name", ["fake_sherbrooke", "fake_torino", "fake_manila"])
def test_native_circuits_are_the_same_unitary(name):
    circuit, target = scrambler(3, 8, np.random.default_rng(2)), backend(name).target
    qubits, logical = place(backend(name), 3, 1).qubits, QuantumCircuit(3)
    placed = on_device(circuit, backend(name), qubits)
    for step in placed.data:
        on = tuple(placed.find_bit(qubit).index for qubit in step.qubits)
        assert target.instruction_supported(step.name, on)
        logical.append(step.operation, [qubits.index(q) for q in on])
    assert Operator(logical).equiv(circuit)
    assert placed.num_nonlocal_gates() == 8


def test_twenty_qubits_lie_on_a_working_line():
    machine = backend("fake_sherbrooke")
    qubits, pairs = place(machine, 20, 1, 1e-4)
    assert {frozenset(p) for p in pairs} >= set(map(frozenset, itertools.pairwise(range(20))))
    assert all(machine.target["ecr"][qubits[a], qubits[b]].error < 0.05 for a, b in pairs)
    lives = [device.lifetimes(machine.target, q)[1] for q in range(127)]
    assert lives[qubits[0]] > np.median(lives)
    assert place(machine, 3, 1, 0, [18, 14, 0]).qubits == (18, 14, 0)


def test_bare_maps():
    assert place_on_map([(0, 2), (2, 1), (1, 3)], 3) == ((0, 1, 2), [(0, 2), (2, 1)])
    assert place_on_map([(0, 2), (2, 1), (1, 3)], 3, ancillas=2).qubits == (0, 1, 2, 3)
    assert place_on_map([(14, 18), (19, 18)], 3) == ((14, 18, 19), [(0, 1), (2, 1)])
    assert len(place_on_map([(5, 6), (5, 7), (5, 8)], 4).pairs) == 3
    assert len(place_on_map(backend("fake_sherbrooke").coupling_map, 20).pairs) >= 19


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: device.find_backend("sherbroke"), "fake_sherbrooke"),
        (lambda: Noise.depolarizing(2), "cnot_error"),
        (lambda: Noise.from_backend("manila", [0]), "Qiskit back end"),
        (lambda: Noise.from_backend(backend("manila"), [0, 0]), "once"),
        (lambda: place(backend("manila"), 2, 1, 0, [0, 4]), "not connected"),
        (lambda: place(backend("manila"), 6, 1), "largest connected"),
        (lambda: place_on_map([(1, 1)], 2), "different qubits"),
        (lambda: on_device(case(2, 1, 1)[0], backend("manila"), [0, 2]), "no working gate"),
        (lambda: on_device(case(2, 1, 1)[0], backend("manila"), [0]), "one for each"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_storage_gets_the_longest_lived_qubits_unless_they_are_given():
    result = km.compress(km.sources.ising(3, [0.4, 0.9, 1.4]), 1, rng=0, cross_validate=False)
    options = {"backend": backend("fake_guadalupe"), "storage_time": 1e-3, "effort": 0.01}
    free = km.to_circuits(result, max_cnots=0, rng=0, **options)
    tied = km.to_circuits(result, max_cnots=0, rng=0, qubits=free.qubits, **options)
    assert len(free.qubits) == 3
    assert free.noise.stored.value >= tied.noise.stored.value
    assert free.figures()["below_baseline"]
    options["storage_time"] = 2e-5
    free = km.to_circuits(result, max_cnots=0, rng=0, **options)
    tied = km.to_circuits(result, max_cnots=0, rng=0, qubits=free.qubits, **options)
    assert free.noise.stored.value > tied.noise.stored.value + 1e-4


def test_a_tolerance_binds_under_noise():
    result = km.compress(km.sources.ising(3, [0.4, 0.9, 1.4]), 1, rng=0, cross_validate=False)
    circuits = km.to_circuits(result, tolerance=0.005, cnot_error=0.05, rng=0, effort=0.05)
    assert circuits.fidelity >= result.fidelity - 0.005
    assert not any("No circuits" in note for note in circuits.notes())
