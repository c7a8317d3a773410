"""Ground states through one qubit on a noisy device, and tomography of what comes out.

Needs the circuits extra, and: pip install qiskit-aer qiskit-qasm3-import
"""

import itertools

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, qasm3, transpile
from qiskit.quantum_info import partial_trace
from qiskit_aer import AerSimulator, noise

import ketmix as km

N, K = 3, 1

# Compress the ground states of an Ising chain, and export circuits that a device can run.
result = km.compress(km.sources.ising(N, np.linspace(0.3, 1.5, 25)), K, rng=0)
circuits = km.to_circuits(result, max_cnots=4, rng=0)
print(result, circuits, sep="\n")
encoder, decoder = (qasm3.loads(circuits.qasm(role)) for role in ("encoder", "decoder"))

# Send a ground state that was not in the training set.
(ket,) = km.sources.ising(N, [0.77]).states
program = QuantumCircuit(max(encoder.num_qubits, decoder.num_qubits))
program.prepare_state(ket, range(N))
program.compose(encoder, inplace=True)
program.reset(range(K, program.num_qubits))
program.compose(decoder, inplace=True)
program = transpile(program, basis_gates=["u", "cx", "reset"], optimization_level=1)

model = noise.NoiseModel()
model.add_all_qubit_quantum_error(noise.depolarizing_error(0.01, 2), ["cx"])
backend = AerSimulator(noise_model=model, method="density_matrix")

# Qiskit writes its highest qubit first, and so must each basis.
table = {}
for seed, basis in enumerate(map("".join, itertools.product("XYZ", repeat=N))):
    measured = program.copy()
    measured.add_register(ClassicalRegister(N))
    for qubit, letter in enumerate(reversed(basis)):
        if letter == "Y":
            measured.sdg(qubit)
        if letter != "Z":
            measured.h(qubit)
        measured.measure(qubit, qubit)
    table[basis] = (
        backend.run(measured, shots=2000, seed_simulator=10**6 * seed).result().get_counts()
    )
estimate = km.estimate(km.Counts.from_pauli(table), rng=0).fidelity(ket)

# A simulator also knows the answer.
program.save_density_matrix()
final = backend.run(program).result().data()["density_matrix"]
exact = km.fidelity(partial_trace(final, range(N, program.num_qubits)), ket)
print(f"Without noise the fidelity is {circuits.score([ket]):.4f}, and with it {exact:.4f}.")
print(f"Tomography finds {estimate}.")
