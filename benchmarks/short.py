"""Short circuits for spin chains on a line, on held-out states, and under a device's noise."""

import argparse
import resource

import chains
import numpy as np
from common import timed

import ketmix as km


def ising(n, fields):
    return km.sources.ising(n, fields, periodic=False).states


FAMILIES = {
    "Ising": (ising, np.linspace(1, 2, 12), [1.13, 1.52, 1.87]),
    "XXZ": (chains.xxz, np.linspace(-0.5, 2, 20), [-0.31, 0.52, 1.13, 1.77]),
    "twisted": (chains.twisted, np.linspace(0, 0.6, 12), [0.08, 0.31, 0.53]),
    "cluster": (chains.cluster, np.linspace(1.2, 2.5, 12), [1.33, 1.8, 2.37]),
}


def setup(family, n, k):
    make, train, test = FAMILIES[family]
    return km.compress(make(n, train), k, rng=0, cross_validate=False), make(n, test)


def search(result, cnots, seed):
    line = [(i, i + 1) for i in range(result.architecture.n - 1)]
    return km.to_circuits(result, max_cnots=cnots, rng=seed, coupling=line)


def row(family, n, k, cnots, seeds):
    result, test = setup(family, n, k)
    runs = [timed(search, result, cnots, seed) for seed in range(seeds)]
    losses = [1 - circuits.score(test) for _, circuits in runs]
    print(
        f"{family}, {n} to {k}, {cnots} CNOTs: median {np.median(losses):.2e}, worst "
        f"{max(losses):.2e}, sending nothing {1 - result.baseline_on(test):.2e}; "
        f"{max(seconds for seconds, _ in runs):.0f} s, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB",
        flush=True,
    )


def growing():
    for family in "twisted", "cluster":
        result, test = setup(family, 8, 2)
        losses = [1 - search(result, cnots, 0).score(test) for cnots in (5, 10, 16, 24, 34)]
        print(f"{family}, 8 to 2, at 5, 10, 16, 24 and 34 CNOTs:", *(f"{x:.2e}" for x in losses))


def noise():
    from qiskit_aer import AerSimulator

    from ketmix.circuits.device import find_backend

    backend, (result, _) = find_backend("fake_sherbrooke"), setup("Ising", 5, 1)
    chosen = km.to_circuits(result, rng=0, backend=backend)
    simulator, values = AerSimulator.from_backend(backend, method="density_matrix"), []
    for ket in result.source.states:
        program, qubits = chosen.on_device().copy_empty_like(), list(chosen.qubits[:5])
        program.unitary(np.linalg.qr(np.c_[ket, np.eye(len(ket))])[0], qubits)
        program.compose(chosen.on_device(), inplace=True)
        program.save_density_matrix(qubits)
        values.append(km.fidelity(simulator.run(program).result().data()["density_matrix"], ket))
    fixed = [km.to_circuits(result, max_cnots=c, rng=0, backend=backend) for c in (0, 2, 4, 8, 16)]
    print(
        f"chose {chosen.cnots} CNOTs: {chosen.noisy_fidelity:.6f}, Aer {np.mean(values):.6f}; at "
        "most 0, 2, 4, 8 and 16:",
        *(f"{circuits.noisy_fidelity:.6f}" for circuits in fixed),
    )


PARTS = {
    "small": lambda: [
        row("Ising", 8, 1, 42, 3),
        row("XXZ", 8, 1, 42, 3),
        row("Ising", 12, 2, 64, 3),
    ],
    "sixteen": lambda: row("Ising", 16, 2, 88, 1),
    "fewer": lambda: [row("Ising", 12, 2, 51, 3), row("Ising", 16, 2, 70, 1)],
    "twenty": lambda: row("Ising", 20, 2, 112, 1),
    "growing": growing,
    "noise": noise,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    for part in parser.parse_args().only:
        PARTS[part]()
