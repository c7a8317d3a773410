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
    result = km.keep_and_reset(ref.kets(rng, 20, 1024), 3)
    with pytest.raises(ValueError, match=r"about [\d,]+ CNOTs"):
        km.to_circuits(result)
    monkeypatch.setitem(sys.modules, "qiskit", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[circuits\]"'):
        km.to_circuits(result)
