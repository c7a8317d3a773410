"""False and true claims of entanglement, and the spread in random bases."""

import argparse
from functools import reduce

import families
import generator
import loky
import numpy as np
from coverage import unsampled

import ketmix as km


def posterior_of(rng, rho, shots):
    return unsampled(km.Counts.from_pauli(families.measure(rng, rho, shots)), rng)


def dephased(n, negativity):
    rho = generator.ghz(n)
    rho[0, -1] = rho[-1, 0] = negativity
    return rho


def negativity(rng, rho, shots):
    found = posterior_of(rng, rho, shots).negativity()
    return found.interval()[0] > 1e-9, found.std


def chsh(rng, rho, shots):
    found = posterior_of(rng, rho, shots).apply(generator.chsh, (0, 8**0.5))
    return found.interval()[0] > 2, found.std


def random_bases(rng, n=5, settings=50, shots=200):
    ket = np.linalg.eigh(generator.target(rng, n))[1][:, -1]
    rho = generator.white(generator.outer(ket), 0.05)
    local = np.linalg.qr(families.gaussian(rng, settings, n, 2, 2))[0]
    bases = {f"{s} {i}": local[s, i] for s, i in np.ndindex(settings, n)}
    table = {}
    for s, basis in enumerate(reduce(np.kron, sites) for sites in local):
        chances = np.diag(basis.conj().T @ rho @ basis).real
        table[tuple(f"{s} {i}" for i in range(n))] = rng.multinomial(shots, chances)
    found = unsampled(km.Counts.from_bases(table, bases), rng).fidelity(ket)
    low, high = found.interval()
    return low <= (ket.conj() @ rho @ ket).real <= high, found.std


CASES = {
    "false negativity, dephased GHZ, 2 qubits": (
        4,
        lambda rng: negativity(rng, dephased(2, 0), 1000),
    ),
    "false negativity, dephased GHZ, 3 qubits": (
        2,
        lambda rng: negativity(rng, dephased(3, 0), 1000),
    ),
    "false negativity, dephased GHZ, 4 qubits": (
        1,
        lambda rng: negativity(rng, dephased(4, 0), 500),
    ),
    "false CHSH, Werner state": (
        4,
        lambda rng: chsh(rng, generator.white(generator.ghz(2), 1 - 0.5**0.5), 1000),
    ),
    "false CHSH, dephased Bell state": (4, lambda rng: chsh(rng, dephased(2, 0), 1000)),
    "false CHSH, product state": (4, lambda rng: chsh(rng, generator.product(rng, 2), 1000)),
    "negativity of 0.05 found, 4 qubits": (1, lambda rng: negativity(rng, dephased(4, 0.05), 500)),
    "fidelity covered, 50 random bases of 5 qubits": (0.2, random_bases),
}


def trial(name, seed):
    return CASES[name][1](np.random.default_rng([seed, *name.encode()]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="scaled by each case's cost")
    trials = parser.parse_args().trials
    pool = loky.get_reusable_executor(env={"OPENBLAS_NUM_THREADS": "1"})
    for name, (share, _) in CASES.items():
        count = round(trials * share)
        hits, spread = np.mean(list(pool.map(trial, [name] * count, range(count))), axis=0)
        print(f"{name}: {hits:.1%} of {count}, spread {spread:.4f}", flush=True)


if __name__ == "__main__":
    main()
