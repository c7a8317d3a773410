"""Many qubits: speed, memory, coverage, bias and published data.

Name the parts to run, of: speed coverage purities ions bases ghz.
"""

import argparse
import itertools
import sys
import tempfile
from functools import partial, reduce

import families
import numpy as np
from blocks import Blocks
from common import data, ketmix, timed, watched
from experiment import each, holds

import ketmix as km

PUBLISHED = [0.94, 1.68, 2.28, 2.4, 2.76, 2.46, 2.4, 2.1, 1.6, 0.5]
THEIR_ERRORS = [0.005, 0.02, 0.03, 0.04, 0.06, 0.08, 0.1, 0.1, 0.1, 0.1]
PAIRS = """
import itertools, numpy as np, ketmix as km, time
arrays = np.load("shadow.npz")
bits, recipes, n = arrays["bits"], arrays["recipes"], 100
names = [
    "I" * i + a + "I" * (j - i - 1) + b + "I" * (n - j - 1)
    for i, j in itertools.combinations(range(n), 2) for a in "XYZ" for b in "XYZ"
]
shadow = km.shadow(km.Counts.from_shadows(bits, recipes))
shadow.expectations(names), shadow.purity(range(4))
"""


def pairs(n):
    letters = np.zeros((n * (n - 1) // 2, 9, n), int)
    for row, (i, j) in zip(letters, itertools.combinations(range(n), 2), strict=True):
        row[:, i], row[:, j] = np.indices((3, 3)).reshape(2, -1) + 1
    return letters.reshape(-1, n)


def names(letters):
    return ["".join(row) for row in np.array(list("IXYZ"))[letters]]


def speed():
    import pennylane as qml

    rng = np.random.default_rng(0)
    bits, recipes = Blocks(rng, 50).shadow(rng, 10**5)
    bits, recipes, strings = bits.astype(int), recipes.astype(int), names(pairs(50))
    ours = min(
        timed(lambda: km.shadow(km.Counts.from_shadows(bits, recipes)).expectations(strings))[0]
        for _ in range(3)
    )
    words = [qml.pauli.string_to_pauli_word(string) for string in strings[::100]]
    theirs = (
        timed(qml.ClassicalShadow(bits, recipes).expval, words, 1)[0] * len(strings) / len(words)
    )
    print(f"50 qubits, 1e5 shots: {ours:.3f} s; PennyLane {theirs:.0f} s, x{theirs / ours:.0f}")
    with tempfile.TemporaryDirectory() as folder:
        bits, recipes = Blocks(rng, 100).shadow(rng, 10**6)
        np.savez(f"{folder}/shadow.npz", bits=bits, recipes=recipes)
        seconds, peak, _ = watched([sys.executable, "-c", PAIRS], folder)
    print(f"100 qubits, 1e6 shots: {seconds:.1f} s, {peak:.2f} GB")


def covered(settings, shots, flips, seed):
    rng = np.random.default_rng([settings, seed])
    state, letters = Blocks(rng, 12, 1 + seed % 2), pairs(12)
    bits, recipes = state.shadow(rng, settings, shots)
    bits ^= rng.random(bits.shape) < flips * (1 + bits)
    counts = km.Counts.from_shadows(bits, recipes)
    if flips:
        confusion = [[1 - flips, flips], [2 * flips, 1 - 2 * flips]]
        counts = counts.with_readout_calibration(rng.multinomial(2000, [confusion] * 12).mT)
    shadow, heavy = km.shadow(counts), rng.integers(1, 4, (30, 12)) * (np.arange(12) % 3 == 0)
    found = []
    for each_of in letters, heavy:
        low, high = shadow.expectations(names(each_of)).interval()
        truth = state.expectations(each_of)
        found.append(np.mean(((low <= truth) & (truth <= high))[np.isfinite(low)]))
    sizes = rng.normal(size=len(letters[::4]))
    energy = shadow.energy(dict(zip(names(letters[::4]), sizes, strict=True)))
    found.append(holds(energy, sizes @ state.expectations(letters[::4])))
    for k in 1, 2, 4:
        try:
            found.append(holds(shadow.purity(range(k)), state.purity(k)))
        except ValueError:  # About one draw in 10,000 fails the test of randomness.
            found.append(False)
    return found


def coverage():
    print("pairs, weight four, an energy, and the purities of 1, 2 and 4 sites")
    for settings, shots, flips in (10_000, 1, 0), (300, 100, 0), (300, 100, 0.02):
        found = each(partial(covered, settings, shots, flips), range(1000)).mean(axis=0)
        print(f"{settings} settings of {shots}, flips {flips}:", found.round(3))


def one_purity(settings, shots, k, seed):
    rng = np.random.default_rng([settings, k, seed])
    state = Blocks(np.random.default_rng(seed % 5), 12, 1, 1 + seed % 2)
    found = km.shadow(km.Counts.from_shadows(*state.shadow(rng, settings, shots))).purity(range(k))
    return found.mean - state.purity(k), found.std, holds(found, state.purity(k))


def purities():
    for (settings, shots), k in itertools.product([(20_000, 1), (500, 100)], (6, 8, 10)):
        errors, stds, held = each(
            partial(one_purity, settings, shots, k), range(200 if k < 10 else 60)
        ).T
        print(
            f"{settings} settings of {shots}, {k} sites: bias {errors.mean():.4f} +- "
            f"{errors.std() / len(errors) ** 0.5:.4f}, scatter {errors.std():.3f}, quoted "
            f"{np.sqrt(np.mean(stds**2)):.3f}, covers {held.mean():.1%}"
        )


def ions():
    folder = data("counts", "ions-10")
    seconds, _, found = ketmix("shadow", folder / "counts.csv", "--bases", folder / "axes.csv")
    ours = np.array(
        [[found[f"entropy of {k}"][key] for key in ("mean", "std")] for k in range(1, 11)]
    )
    pulls = (ours[:, 0] - PUBLISHED) / np.hypot(ours[:, 1], THEIR_ERRORS)
    print(f"{seconds:.1f} s; entropies {ours[:, 0].round(2)}, combined errors off {pulls.round(1)}")


def random_bases(n, count=500, shots=200):
    """A GHZ state with 5% white noise, in Haar-random product bases."""
    rng, ket, table, bases = np.random.default_rng(n), km.sources.ghz(n), {}, {}
    for setting in range(count):
        own = {
            f"{setting} {site}": np.linalg.qr(families.gaussian(rng, 2, 2))[0] for site in range(n)
        }
        chances = 0.95 * abs(ket @ reduce(np.kron, own.values())) ** 2 + 0.05 / 2**n
        table[tuple(own)], bases = rng.multinomial(shots, chances), bases | own
    return km.Counts.from_bases(table, bases)


def bases():
    for n in 5, 8:
        seconds, posterior = timed(km.estimate, random_bases(n), rng=0)
        more, found = timed(posterior.fidelity, "ghz")
        print(
            f"{n} qubits: {seconds:.1f} + {more:.1f} s; {found!r} for {0.95 + 0.05 / 2**n:.4f}",
            posterior.converged,
        )


def ghz(n=20, p=0.01):
    """The truth is the mean of the target's stabilisers, each shrunk by the errors that it sees."""
    from qiskit import QuantumCircuit
    from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
    from qiskit_aer.primitives import SamplerV2

    circuit, model = QuantumCircuit(n), NoiseModel()
    circuit.h(0)
    for qubit in range(n - 1):
        circuit.cx(qubit, qubit + 1)
    model.add_all_qubit_quantum_error(depolarizing_error(p, 2), "cx")
    model.add_all_qubit_readout_error(ReadoutError([[0.995, 0.005], [0.015, 0.985]]))
    # Carried back through the gates, a stabiliser is X or I on qubit 0 and Z or I on the others.
    z = np.indices((2,) * n, np.uint8).reshape(n, -1).astype(bool)
    x, shrunk = np.zeros_like(z), np.ones(2**n)
    x[0], z[0] = z[0], False
    for qubit in range(n - 1):
        x[qubit + 1] ^= x[qubit]
        z[qubit] ^= z[qubit + 1]
        shrunk *= 1 - p * (x[qubit : qubit + 2] | z[qubit : qubit + 2]).any(axis=0)
    options = {"backend_options": {"noise_model": model, "method": "matrix_product_state"}}
    pubs = km.plan(n, 20_000, target="ghz").pubs(circuit, calibration_shots=20_000)
    counts = km.Counts.from_qiskit(SamplerV2(options=options).run(pubs).result())
    print(f"{km.shadow(counts).fidelity('ghz')!r} for {shrunk.mean():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=__doc__.rstrip(".\n").split(": ")[-1].split())
    for name in parser.parse_args().parts:
        globals()[name]()
