import sys
from dataclasses import replace

import numpy as np
import pytest
import reference as ref
from qiskit import QuantumCircuit, qasm3
from qiskit import quantum_info as qi
from qiskit_aer import AerSimulator

import ketmix as km
from ketmix.circuits import exact, numeric
from ketmix.circuits.ansatz import Ansatz
from ketmix.circuits.device import find_backend
from ketmix.circuits.network import Chain, Network


def through(circuit, state, outputs):
    """What Qiskit says that a circuit without measurements leaves on its first qubits."""
    zeros = np.zeros((2**circuit.num_qubits // len(state),) * 2)
    zeros[0, 0] = 1
    final = qi.DensityMatrix(np.kron(zeros, state)).evolve(circuit)
    return qi.partial_trace(final, range(outputs, circuit.num_qubits)).data


def qiskit_fidelity(circuits, kets, k):
    n = kets.shape[1].bit_length() - 1
    pair = [qasm3.loads(circuits.qasm(role)) for role in ("encoder", "decoder")]
    outputs = [through(pair[1], through(pair[0], ref.outer(ket), k), n) for ket in kets]
    return np.mean(
        [
            qi.state_fidelity(ket, out, validate=False)
            for ket, out in zip(kets, outputs, strict=True)
        ]
    )


def generic(rng, n, k):
    """A result whose encoder has no structure to exploit."""
    result = km.compress(ref.kets(rng, 4, 2**n), k, rng=rng, cross_validate=False)
    result = replace(result, encoder=km.Channel(ref.kraus(rng, 2**n, 2**k, 2**n)))
    return replace(result, fidelity=result.score(result.source))


@pytest.mark.parametrize(("n", "k", "most"), [(2, 1, 10), (3, 1, 40), (3, 2, 110)])
def test_static_circuits_are_exact_and_short(rng, n, k, most):
    result = generic(rng, n, k)
    circuits = km.to_circuits(result, rng=rng)
    assert circuits.encoder.count_ops()["cx"] == circuits.cnots[0] <= most
    assert circuits.encoder.depth() == circuits.depth[0]
    assert circuits.fidelity == pytest.approx(result.fidelity, abs=1e-7)
    assert qiskit_fidelity(circuits, result.source.states, k) == pytest.approx(
        result.fidelity, abs=1e-7
    )


@pytest.mark.parametrize(("n", "k", "most"), [(2, 1, 10), (3, 2, 73)])
def test_dynamic_circuits_run_in_aer_from_their_text(rng, n, k, most):
    result = generic(rng, n, k)
    circuits = km.to_circuits(result, dynamic=True, rng=rng)
    assert circuits.cnots[0] <= most
    assert circuits.encoder.num_qubits == n + 1
    ket, loaded = result.source.states[0], qasm3.loads(circuits.qasm("encoder"))
    program = loaded.copy_empty_like()
    program.initialize(ket, range(n))
    program.compose(loaded, inplace=True)
    program.save_density_matrix(range(k))
    latent = (
        AerSimulator().run(program, shots=4000, seed_simulator=1).result().data()["density_matrix"]
    )
    assert np.allclose(latent, ref.apply(result.encoder.kraus, ref.outer(ket)), atol=0.02)
    assert circuits.fidelity == pytest.approx(result.fidelity, abs=1e-7)


@pytest.mark.parametrize(
    ("size", "fitted"),
    [
        *((size, 0) for size in (0, 1e-10, 1e-9, 3e-9, 1e-8, 1e-7, 1e-5)),
        (3e-9, numeric.MAX_PARAMETERS),
    ],
)
def test_nearly_sparse_isometries(rng, monkeypatch, size, fitted):
    monkeypatch.setattr(numeric, "MAX_PARAMETERS", fitted)
    sparse = km.keep_and_reset(km.sources.near_reference(3, 0.1), 1).encoder.kraus
    left, _, right = np.linalg.svd(
        (sparse + size * ref.gaussian(rng, *sparse.shape)).reshape(-1, 8), False
    )
    channel, state = km.Channel((left @ right).reshape(sparse.shape)), ref.density(rng, 8)
    circuit = exact.static(channel.minimal(), rng)
    assert np.allclose(through(circuit, state, 1), ref.apply(channel.kraus, state), atol=1e-7)


def test_a_wrong_circuit_is_never_returned(rng, monkeypatch):
    monkeypatch.setattr(exact, "static", lambda channel, rng: QuantumCircuit(3))
    with pytest.raises(RuntimeError, match="does not match"):
        km.to_circuits(generic(rng, 2, 1))


@pytest.mark.parametrize("coupling", [None, [(0, 1), (2, 1)]])
def test_short_circuits_keep_their_budget(rng, coupling):
    kets = ref.kets(rng, 10, 8, 1.5)
    result = km.compress(kets, 1, rng=rng)
    few, more = (
        km.to_circuits(result, max_cnots=c, rng=rng, coupling=coupling, effort=0.1) for c in (1, 6)
    )
    assert max(few.cnots) <= 1 < max(more.cnots) <= 6
    assert few.fidelity < more.fidelity <= result.fidelity + 1e-9
    assert qiskit_fidelity(more, kets, 1) == pytest.approx(more.fidelity)
    for circuit in (more.encoder, more.decoder) if coupling else ():
        used = {
            tuple(circuit.find_bit(q).index for q in step.qubits)
            for step in circuit.get_instructions("cx")
        }
        assert used <= set(coupling)


@pytest.mark.parametrize(
    ("dynamic", "limit", "dropped"), [(True, 1, True), (True, 50, False), (False, 1, False)]
)
def test_dropping_dynamic_is_reported(rng, dynamic, limit, dropped):
    circuits = km.to_circuits(generic(rng, 2, 1), dynamic, limit, rng, effort=0.01)
    assert circuits.dynamic_dropped == circuits.figures()["dynamic_dropped"] == dropped
    assert any("are static" in note for note in circuits.notes()) == dropped
    assert bool(circuits.encoder.num_clbits) == (dynamic and not dropped)


def test_hydrogen_takes_four_cnots(data):
    result = km.compress(np.load(data / "states/h2-train.npy"), 1, rng=0)
    circuits = km.to_circuits(result, max_cnots=4, rng=0)
    assert max(circuits.cnots) <= 4
    assert qiskit_fidelity(circuits, np.load(data / "states/h2-test.npy")[::8], 1) > 1 - 1e-10


def test_the_round_trip_is_one_circuit(rng):
    result = generic(rng, 2, 1)
    state = ref.density(rng, 4)
    expected = ref.apply(result.decoder.kraus, ref.apply(result.encoder.kraus, state))
    assert np.allclose(
        through(km.to_circuits(result, rng=rng).round_trip(), state, 2), expected, atol=1e-7
    )


def test_refusals(rng, monkeypatch):
    result = km.keep_and_reset(ref.kets(rng, 3, 2**14), 1)
    with pytest.raises(ValueError, match=r"about [\d,]+ CNOTs"):
        km.to_circuits(result)
    monkeypatch.setitem(sys.modules, "qiskit", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[circuits\]"'):
        km.to_circuits(result)


def chain_states(rng, n, count):
    """Complex states of low entanglement: a shallow random circuit on close product states."""
    states, centre = [], rng.normal(size=(n, 3))
    gates = [qi.random_unitary(4, rng).power(0.15) for _ in range(n - 1)]
    for shift in np.linspace(-0.1, 0.1, count):
        circuit = QuantumCircuit(n)
        for wire in range(n):
            circuit.u(*centre[wire] + shift, wire)
        for wire, gate in enumerate(gates):
            circuit.unitary(gate, [wire, wire + 1])
        states.append(qi.Statevector(circuit).data)
    return np.array(states)


def line(n):
    return [(i, i + 1) for i in range(n - 1)]


def test_the_network_agrees_with_whole_vectors(rng):
    layout = ((3, 4), (0, 2), (4, 2), (1, 3), (3, 4), (0, 1))
    ansatz, columns = Ansatz.random(5, layout, rng), ref.gaussian(rng, 32, 3)
    network = Network(Chain.of(columns, [4, 2, 3, 0, 1]), ansatz, 2)
    whole = qi.Operator(ansatz.circuit()).data @ columns
    kept, first, pairs = network(ansatz)
    assert kept == pytest.approx(np.linalg.norm(whole[:4]) ** 2)
    step = 1e-6 * rng.normal(size=len(ansatz.angles))
    moved = ansatz.moved(ansatz.angles + step)
    changes = [new[:, 0] - old[:, 0] for new, old in zip(moved.stacks, ansatz.stacks, strict=True)]
    slope = 2 * ((first * changes[0]).sum() + (pairs * changes[1]).sum()).real
    assert network(moved)[0] - kept == pytest.approx(slope, rel=1e-4)
    kraus, blocks = network.kraus(ansatz).reshape(-1, 12), whole.reshape(8, 12)
    assert np.allclose(kraus.conj().T @ kraus, blocks.conj().T @ blocks)
    rebuilt = Ansatz.from_rotations(layout, *ansatz.rotations())
    assert qi.Operator(rebuilt.circuit()).equiv(qi.Operator(ansatz.circuit()))


@pytest.mark.parametrize("n", [4, 7])
def test_a_larger_budget_is_never_worse(rng, n):
    result = km.compress(chain_states(rng, n, 5), 1, rng=0, cross_validate=False)
    found = [
        km.to_circuits(result, max_cnots=c, rng=0, coupling=line(n), effort=0.05)
        for c in (0, n, n + 1, 2 * n)
    ]
    fidelities = [circuits.fidelity for circuits in found]
    assert fidelities == sorted(fidelities)
    assert fidelities[-1] > fidelities[0] + 0.01
    assert dict(found[-1].curve)[max(found[-1].cnots)] == pytest.approx(fidelities[-1])
    assert any("sending nothing" in note for note in found[0].notes())


def test_twelve_qubits_beat_sending_nothing():
    result = km.compress(km.sources.ising(12, np.linspace(1, 2, 6), False), 2, cross_validate=False)
    circuits = km.to_circuits(result, max_cnots=54, rng=0, coupling=line(12), effort=0.3)
    assert 1 - circuits.fidelity < (1 - circuits.baseline) / 5
    ket = km.sources.ising(12, [1.3], False).states[0]
    parts = qi.Statevector(ket).evolve(circuits.encoder).data.reshape(-1, 4)
    wanted = qi.Statevector(ket).evolve(circuits.decoder.inverse()).data[:4]
    assert circuits.score([ket]) == pytest.approx((abs(parts @ wanted.conj()) ** 2).sum())


def test_the_fewest_cnots_within_a_tolerance(rng):
    result = km.compress(chain_states(rng, 4, 5), 1, rng=0)
    loose, tight = (km.to_circuits(result, tolerance=t, rng=0, effort=0.1) for t in (0.05, 1e-3))
    assert loose.fidelity >= result.fidelity - 0.05
    assert tight.fidelity >= result.fidelity - 1e-3
    assert max(loose.cnots) < max(tight.cnots) < 25


def test_a_decoder_is_not_withheld_for_its_encoder():
    result = km.compress(km.sources.ising(8, np.linspace(1, 2, 6)), 1, cross_validate=False)
    circuits = km.to_circuits(result, rng=0)
    assert "decoder's inverse" in repr(circuits)
    assert circuits.fidelity > result.fidelity - 1e-3


def test_the_budget_is_chosen_for_the_noise(rng):
    result = km.compress(chain_states(rng, 4, 5), 1, rng=0)
    quiet, loud = (km.to_circuits(result, rng=0, cnot_error=p, effort=0.05) for p in (1e-3, 0.05))
    assert max(loud.cnots) < max(quiet.cnots)
    assert loud.noisy_fidelity < quiet.noisy_fidelity < quiet.fidelity


def test_a_device_and_physical_qubits(rng):
    backend = find_backend("fake_guadalupe")
    result = km.compress(km.Ensemble([km.sources.ghz(3), np.eye(8)[0]]), 1, rng=0)
    circuits = km.to_circuits(result, rng=0, backend=backend, storage_time=1e-4, effort=0.05)
    assert "compressing beats storing all 3 qubits" in circuits.headline()
    assert all(
        backend.target.instruction_supported(step.name, tuple(q._index for q in step.qubits))
        for step in circuits.on_device().get_instructions("cx")
    )
    edges = [(14, 18), (19, 18), (19, 20)]
    placed = km.to_circuits(result, max_cnots=3, rng=0, coupling=edges, effort=0.05)
    for step in placed.encoder.get_instructions("cx"):
        assert tuple(placed.qubits[placed.encoder.find_bit(q).index] for q in step.qubits) in edges
    assert placed.fidelity == pytest.approx(1)


def test_the_fit_s_jacobian_matches_differences_at_a_solution(rng):
    ansatz = Ansatz.random(3, ((0, 1), (0, 2), (1, 2), (0, 1)), rng)
    match = numeric.Match(km.Channel(ansatz(np.eye(8, 4)).reshape(4, 2, 4)).minimal().kraus)
    differences = [
        (
            match.aligned(ansatz.moved(ansatz.angles + shift))[1]
            - match.aligned(ansatz.moved(ansatz.angles - shift))[1]
        )
        / 2e-5
        for shift in 1e-5 * np.eye(len(ansatz.angles))
    ]
    for dtype in complex, np.complex64:
        slopes = match.jacobian(ansatz, match.aligned(ansatz)[0], dtype)
        assert np.allclose(slopes, differences, atol=1e-5)


def test_single_precision_steps_reach_an_exact_circuit_by_themselves(rng, monkeypatch):
    least_squares, steps = numeric.least_squares, []

    def spy(*arguments):
        found = least_squares(*arguments)
        steps.append(found[2])
        return found

    monkeypatch.setattr(numeric, "least_squares", spy)
    channel, state = km.Channel(ref.kraus(rng, 8, 4, 8)).minimal(), ref.density(rng, 8)
    circuit = exact.static(channel, rng)
    assert steps == [0]
    assert circuit.count_ops()["cx"] <= 97
    assert abs(through(circuit, state, 2) - ref.apply(channel.kraus, state)).max() < 1e-10
