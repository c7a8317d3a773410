"""CNOT counts against Qiskit's synthesis, and short circuits against PennyLane's. One thread."""

from dataclasses import replace

import numpy as np
import pennylane as qml
from common import data, decaying_kets, timed
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import Isometry
from qiskit.synthesis import qs_decomposition
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

import ketmix as km

TASKS = [("h2", 1, 4), ("digits", 3, 20), ("ising", 4, 18), ("ising", 2, 18)]


def qiskit_cnots(channel, width):
    circuit = QuantumCircuit(width)
    circuit.append(Isometry(channel.stinespring(), 0, 0), range(width))
    shannon = qs_decomposition(channel.unitary(2**width // channel.shape[2]))
    return min(
        transpile(c, basis_gates=["u", "cx"], optimization_level=1).count_ops()["cx"]
        for c in (circuit, shannon)
    )


def exact(rng):
    print("generic encoder: Qiskit's best, static, dynamic a shot; seconds; fidelity error")
    for n, k in (2, 1), (3, 1), (3, 2), (4, 1), (4, 2):
        result = km.compress(decaying_kets(rng, 50, n), k, rng=rng, cross_validate=False)
        columns = np.linalg.qr(decaying_kets(rng, 2**n, n + k, 0).T)[0]
        result = replace(result, encoder=km.Channel(columns.reshape(2**n, 2**k, 2**n)))
        result = replace(result, fidelity=result.score(result.source))
        seconds, static = timed(km.to_circuits, result, rng=rng)
        dynamic = km.to_circuits(result, True, rng=rng)
        error = max(abs(c.fidelity - result.fidelity) for c in (static, dynamic))
        print(
            f"({n}, {k}): {qiskit_cnots(result.encoder, n + k)}, {static.cnots[0]}, "
            f"{dynamic.cnots[0]}; {seconds:.1f}; {error:.0e}",
            flush=True,
        )


def pennylane(train, test, k, cnots, rng):
    """Layers of RY and of CZ in a brick ring, or CNOT in a line, trained to empty the trash."""
    n = train.shape[1].bit_length() - 1
    ring = cnots % n == 0 and cnots % (n - 1)
    layers = cnots // (n // 2 if ring else n - 1)

    @qml.qnode(qml.device("default.qubit", wires=n))
    def encode(angles, states):
        qml.StatePrep(states, range(n))
        for layer, row in enumerate(angles.reshape(-1, n)):
            wires = range(layer % 2, n, 2) if ring else range(n - 1)
            for wire in wires if layer else []:
                (qml.CZ if ring else qml.CNOT)([wire, (wire + 1) % n])
            for wire in range(n):
                qml.RY(row[wire], wire)
        return qml.state()

    def cost(angles):
        kept = encode(angles, train)[:, :: 2 ** (n - k)]
        return 1 - qml.math.sum(qml.math.real(kept * qml.math.conj(kept))) / len(train)

    def slope(angles):
        return qml.grad(cost)(qml.numpy.array(angles))

    start = rng.uniform(0, 2 * np.pi, n * (layers + 1))
    angles = minimize(cost, start, jac=slope, method="L-BFGS-B", options={"maxiter": 300}).x
    parts = encode(angles, test).reshape(len(test), 2**k, -1)
    return 1 - (abs(parts[:, None, :, 0].conj() @ parts) ** 2).sum() / len(test)


def short(rng):
    for name, k, cnots in TASKS:
        train, test = (np.load(data("states", f"{name}-{part}.npy")) for part in ("train", "test"))

        def ours(seed, train=train, test=test, k=k, cnots=cnots):
            result = km.compress(train, k, rng=seed, cross_validate=False)
            return 1 - km.to_circuits(result, max_cnots=cnots, rng=seed).score(test)

        runs = {"ketmix": [timed(ours, seed) for seed in range(10)]}
        if name != "h2":
            runs["PennyLane"] = [timed(pennylane, train, test, k, cnots, rng) for _ in range(5)]
        for tool, (seconds, values) in ((tool, np.transpose(r)) for tool, r in runs.items()):
            print(
                f"{name}, k = {k}, {cnots} CNOTs, {tool}: {np.median(seconds):.1f} s, "
                "held-out 1 - F "
                f"{values.min():.1e} best, {np.median(values):.1e} median, "
                f"{values.max():.1e} worst",
                flush=True,
            )


if __name__ == "__main__":
    threadpool_limits(1)
    exact(np.random.default_rng(0))
    short(np.random.default_rng(0))
