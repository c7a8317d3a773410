"""Circuits as states, batches, and outputs that stay factored."""

import tracemalloc

import numpy as np
import pytest
import reference as ref
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit import Parameter

import ketmix as km

KET = np.array([1, 1j, 0, 0]) / np.sqrt(2)


def prepared():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.s(0)
    return circuit


def test_a_circuit_is_its_ket_or_its_unitary():
    assert km.fidelity(prepared(), KET) == pytest.approx(1)
    assert np.allclose(km.Ensemble([prepared(), QuantumCircuit(2)]).states, [KET, np.eye(4)[0]])
    assert km.fidelity(km.Channel(prepared())(QuantumCircuit(2)), KET) == pytest.approx(1)
    fresh = QuantumCircuit(2)
    fresh.initialize(KET)
    assert km.fidelity(fresh, KET) == pytest.approx(1)


def test_circuits_without_one_state_are_refused():
    measured, unbound, reset, inner = prepared(), prepared(), prepared(), QuantumCircuit(1)
    measured.measure_all()
    unbound.rx(Parameter("t"), 0)
    inner.reset(0)
    reset.append(inner.to_instruction(), [0])
    for circuit, cause in (measured, "measurement"), (unbound, "unbound"), (reset, "resets"):
        for take in km.Ensemble, km.Channel:
            with pytest.raises(ValueError, match=cause):
                take(circuit)


def test_qasm_files_hold_states(tmp_path):
    path, texts = tmp_path / "a.qasm", [qasm2.dumps(prepared()), qasm3.dumps(prepared())]
    for text in texts:
        path.write_text(f"// OPENQASM text\n{text}")
        assert np.allclose(km.read_state(path), KET)
    path.write_text("".join(texts))
    assert np.allclose(km.read_states(path).states, [KET, KET])
    with pytest.raises(ValueError, match="2 circuits"):
        km.read_state(path)
    path.write_text("OPENQASM 3.0; qubit[2 q;")
    with pytest.raises(ValueError, match=r"a\.qasm: Qiskit cannot read"):
        km.read_states(path)


def test_channels_take_batches(rng):
    channel, kets = km.Channel(ref.kraus(rng, 3, 2, 4)), ref.kets(rng, 5, 4)
    wanted = np.einsum("kai,ni,nj,kbj->nab", channel.kraus, kets, kets.conj(), channel.kraus.conj())
    for batch in kets, km.Ensemble(kets), km.Ensemble(kets).matrices:
        assert np.allclose(channel(batch), wanted)
    assert np.allclose(channel.each(kets[:4]), wanted[:4])
    with pytest.raises(ValueError, match="each"):
        channel(kets[:4])


def test_a_factored_state_is_its_matrix(rng):
    channel, kets = km.Channel(ref.kraus(rng, 2, 512, 2)), ref.kets(rng, 70, 2)
    state, matrix, probe = channel.each(kets)[3], channel(kets[3]), ref.kets(rng, 1, 512)[0]
    assert not isinstance(state, np.ndarray)
    assert np.allclose(np.asarray(state), matrix)
    assert np.allclose(state.diagonal(), matrix.diagonal())
    assert np.allclose([state @ probe, probe @ state], [matrix @ probe, probe @ matrix])


def test_twenty_qubits_take_little_memory(rng, tmp_path):
    kets = ref.kets(rng, 3, 2**20)
    result = km.keep_and_reset(kets, 1)
    tracemalloc.start()
    output = result.decoder(result.encoder(kets[0]))
    assert km.fidelity(output, kets[0]) == pytest.approx(result.fidelities[0])
    assert "baseline" in str(result)
    km.save(result, tmp_path / "large.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**29
    with pytest.raises(km.TooLargeError, match="factors"):
        np.asarray(output)
