"""How often two errors of compression's held-out figure cover the fidelity on new states.

    python benchmarks/held_out.py development|reserved [--runs 15]

The reserved kinds of source played no part in choosing the method.
"""

import argparse
import zlib

import numpy as np

import ketmix as km

CASES = [(2, 1, size) for size in (5, 10, 16, 40, 200, 1500)]
CASES += [(3, 1, 5), (3, 2, 20), (3, 1, 64), (3, 1, 400), (4, 2, 8), (4, 1, 40), (4, 1, 1200)]
"""Qubits, latent qubits and the number of states."""
FRESH = 20_000


def unit(kets):
    return kets / np.linalg.norm(kets, axis=-1, keepdims=True)


def gaussian(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def flat(rng, n, size):
    return unit(gaussian(rng, size, 2**n))


def power_law(rng, n, size):
    return unit(gaussian(rng, size, 2**n) / np.arange(1, 2**n + 1))


def exponential(rng, n, size):
    return unit(gaussian(rng, size, 2**n) / 2.0 ** np.arange(2**n))


def near_reference(rng, n, size):
    return km.sources.near_reference(n, 0.1).sample(size, rng).states


def ising(rng, n, size):
    """Ground states of an open chain, in a uniform field of random strength."""
    return _ground_states(n, rng.uniform(0.2, 2, (size, 1)).repeat(n, axis=1))


def disordered_ising(rng, n, size):
    return _ground_states(n, rng.uniform(0.2, 2, (size, n)))


def _ground_states(n, fields):
    basis = np.arange(2**n)
    walls = np.bitwise_count((basis ^ (basis >> 1)) % 2 ** (n - 1))
    flips = np.array([np.eye(2**n)[basis ^ 2**spin] for spin in range(n)])
    return np.linalg.eigh(np.diag(2.0 * walls) - np.tensordot(fields, flips, 1))[1][..., 0] + 0j


def product(rng, n, size):
    kets = np.ones((size, 1))
    for _ in range(n):
        kets = (kets[:, :, None] * power_law(rng, 1, size)[:, None]).reshape(size, -1)
    return kets


def mixed(draw):
    def matrices(rng, n, size):
        kets = draw(rng, n, 2 * size).reshape(size, 2, -1)
        return np.einsum("sr,sri,srj->sij", rng.dirichlet([1, 1], size), kets, kets.conj())

    return matrices


def outliers(share):
    """States that fit in one qubit, but for a share that are uniform."""

    def kets(rng, n, size):
        bad = rng.random((size, 1)) < share
        return unit(gaussian(rng, size, 2**n) * np.where(bad | (np.arange(2**n) < 2), 1, 0.01))

    return kets


def plain(rng, states):
    return km.Ensemble(states)


def randomly_weighted(rng, states):
    return km.Ensemble(states, rng.lognormal(size=len(states)))


def weighted_by_state(rng, states):
    return km.Ensemble(states, abs(states[:, -1]) ** 2)


def repeated(rng, states):
    """One to five copies of each, with new phases and rounded to four decimals."""
    copies = states.repeat(rng.integers(1, 6, len(states)), axis=0)
    if copies.ndim == 2:
        copies = copies * np.exp(2j * np.pi * rng.random((len(copies), 1)))
    return km.Ensemble(rng.permutation(copies).round(4))


# How states are drawn, how the sample is given, and how new states are weighed.
KINDS = {
    "development": {
        "flat": (flat, plain, plain),
        "power law": (power_law, plain, plain),
        "Ising": (ising, plain, plain),
        "3% outliers": (outliers(0.03), plain, plain),
        "weighted at random": (power_law, randomly_weighted, plain),
        "repeated kets": (flat, repeated, plain),
        "mixed, power law": (mixed(power_law), plain, plain),
    },
    "reserved": {
        "exponential": (exponential, plain, plain),
        "near reference": (near_reference, plain, plain),
        "disordered Ising": (disordered_ising, plain, plain),
        "10% outliers": (outliers(0.1), plain, plain),
        "weighted by state": (product, weighted_by_state, weighted_by_state),
        "repeated matrices": (mixed(exponential), repeated, plain),
        "mixed, flat": (mixed(flat), plain, plain),
    },
}


def trials(name, kind, runs):
    """For each run: N, the training fidelity, the figure, its error, the truth and the note."""
    draw, given, weighed = kind
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    fresh = {n: weighed(rng, draw(rng, n, FRESH)) for n in (2, 3, 4)}
    for n, k, size in CASES * runs:
        result = km.compress(given(rng, draw(rng, n, size)), k, rng=rng)
        held = result.held_out
        figure = (held.mean, held.stderr) if held else (np.nan, np.nan)
        noted = any("quote the held-out" in note for note in result.notes())
        yield size, result.fidelity, *figure, result.score(fresh[n]), noted


def report(name, rows):
    _, trained, mean, error, truth, noted = rows.T
    differs, overfitted = abs(trained - mean) > error, trained - truth > 2 * error
    print(
        f"{name:<20} {len(rows):4d} runs, given {np.isfinite(mean).mean():4.0%}, "
        f"covered {np.mean(abs(mean - truth) <= 2 * error):6.1%}, "
        f"median error {np.nanmedian(error):.4f} and miss {np.nanmedian(abs(mean - truth)):.4f}, "
        f"noted {noted[differs].sum():.0f}/{differs.sum()} that differ and "
        f"{noted[overfitted].sum():.0f}/{overfitted.sum()} truly two errors apart",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=KINDS)
    parser.add_argument("--runs", type=int, default=15, help="for each kind and case")
    options = parser.parse_args()
    tables = []
    for name, kind in KINDS[options.half].items():
        tables.append(np.array(list(trials(name, kind, options.runs))))
        report(name, tables[-1])
    rows = np.vstack(tables)
    for low, high in (5, 10), (16, 64), (200, 1500):
        report(f"N = {low} to {high}", rows[(low <= rows[:, 0]) & (rows[:, 0] <= high)])
    report("all", rows)


if __name__ == "__main__":
    main()
