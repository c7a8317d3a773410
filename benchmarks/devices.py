"""Devices against NumPy on the three heaviest kernels."""

import argparse

import families
import numpy as np
from common import decaying_kets, timed

import ketmix as km


def compression(rng, n):
    kets = decaying_kets(rng, 2000, n)
    return lambda device: (
        km.compress(kets, n // 2, rng=0, cross_validate=False, device=device).fidelity
    )


def study(rng, size):
    prior = km.sources.random_states("hilbert-schmidt", 16, size, rng)
    return lambda device: km.average_fidelity(prior, rng=0, device=device).mean


def tomography(rng, qubits):
    ket, rho = families.make(rng, qubits, "ghz", "white 5%")
    counts = km.Counts.from_pauli(families.measure(rng, rho, 1000))
    return lambda device: km.estimate(counts, rng=0, device=device).fidelity(ket).mean


KERNELS = {
    "compression": (compression, "{}-qubit compression", 6, 10),
    "study": (study, "d = 16 study of {:,} states", 10_000, 100_000),
    "tomography": (tomography, "{}-qubit tomography", 4, 7),
}
"""How to make each job, its label, and its small and large size."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+", help="cuda, cupy or torch:cpu")
    parser.add_argument("--small", action="store_true", help="sizes that take seconds")
    parser.add_argument("--only", nargs="+", choices=KERNELS, default=KERNELS)
    options = parser.parse_args()
    for device in options.devices:
        km.compress(km.sources.haar(2), 1, device=device)
    for kernel in options.only:
        make, label, small, large = KERNELS[kernel]
        size = small if options.small else large
        job = make(np.random.default_rng(0), size)
        ours, expected = timed(job, "cpu")
        print(f"{label.format(size)}: cpu {ours:.2f} s, {expected:.6f}", flush=True)
        for device in options.devices:
            theirs, found = timed(job, device)
            print(f"  {device} {theirs:.2f} s, ratio {ours / theirs:.2f}, {found:.6f}", flush=True)
