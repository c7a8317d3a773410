"""A device against NumPy on the three heaviest kernels."""

import argparse

import families
import numpy as np
from common import decaying_kets, timed

import ketmix as km

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help="cuda, cupy or torch:cpu")
    parser.add_argument("--small", action="store_true", help="sizes that take seconds")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    n, size, qubits = (6, 10_000, 4) if options.small else (10, 100_000, 8)
    kets, prior = (
        decaying_kets(rng, 2000, n),
        km.sources.random_states("hilbert-schmidt", 16, size, rng),
    )
    ket, rho = families.make(rng, qubits, "ghz", "white 5%")
    counts = km.Counts.from_pauli(families.measure(rng, rho, 1000))
    jobs = {
        f"{n}-qubit compression": lambda device: (
            km.compress(kets, n // 2, rng=0, cross_validate=False, device=device).fidelity
        ),
        "d = 16 study": lambda device: km.average_fidelity(prior, rng=0, device=device).mean,
        f"{qubits}-qubit tomography": lambda device: (
            km.estimate(counts, rng=0, device=device).fidelity(ket).mean
        ),
    }
    km.compress(km.sources.haar(2), 1, device=options.device)
    for name, job in jobs.items():
        (theirs, found), (ours, expected) = timed(job, options.device), timed(job, "cpu")
        print(
            f"{name}: {theirs:.1f} s against {ours:.1f} s, ratio {ours / theirs:.1f}; "
            f"{found:.6f} and {expected:.6f}",
            flush=True,
        )
