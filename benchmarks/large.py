"""Seven and eight qubits, and the slow corners of small ones, in seconds of one core.

It uses only what release 0.1.0 has, so that PYTHONPATH can point it at either.
"""

import argparse
import itertools
import tempfile
import time
import warnings
from pathlib import Path

import families
import numpy as np
from threadpoolctl import threadpool_limits

import ketmix as km


def spent(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def large(n, target, noise):
    ket, rho = families.make(rng := np.random.default_rng(n), n, target, noise)
    table = families.measure(rng, rho, 1000)
    with tempfile.TemporaryDirectory() as folder:
        lines = (f"{name},{x:0{n}b},{row[x]}" for name, row in table.items() for x in range(2**n))
        (path := Path(folder, "counts.csv")).write_text("\n".join(["basis,outcome,count", *lines]))
        reading, counts = spent(km.read_counts, path)
    print(f"{n} qubits: reading {reading:.1f} s", end="", flush=True)
    print(
        f", maximum likelihood {spent(km.maximum_likelihood, counts)[0]:.1f} s", end="", flush=True
    )
    seconds, posterior = spent(km.estimate, counts, rng=0)
    figures = spent(km.summarize, posterior, target=ket)[0]
    print(
        f", estimate with figures {seconds + figures:.1f} s; {posterior.fidelity(ket)!r} for "
        f"{(ket.conj() @ rho @ ket).real:.5f}; the mean's infidelity "
        f"{1 - km.fidelity(posterior.mean, rho):.2g}; converged {posterior.converged}"
    )


def corners():
    rng, cases = np.random.default_rng(0), {}
    for n, noise in itertools.product((1, 2, 3), ("none", "white 5%")):
        rho = families.make(rng, n, "random", noise)[1]
        for shots, kept in itertools.product((1, 10**3, 10**6, 10**9), {1, 2, 3**n // 2, 3**n}):
            table = families.measure(rng, rho, shots)
            names = rng.permutation(list(table))[:kept].tolist()
            cases[n, noise, shots, kept] = km.Counts.from_pauli({x: table[x] for x in names})
        cases[n, "one projector"] = km.Counts.from_projectors(["H" * n], [1e5])
        names = list(map("".join, itertools.product("HVDARL", repeat=n)))
        cases[n, "accidentals"] = km.Counts.from_projectors(
            names, rng.poisson(50, len(names)), accidentals=80, circular="R=H+iV"
        )
    times = {
        name: spent(lambda c: km.summarize(km.estimate(c, rng=0)), counts)[0]
        for name, counts in cases.items()
    }
    worst = max(times, key=times.get)
    print(
        f"{len(times)} corners: median {np.median([*times.values()]):.1f} s, "
        f"most {times[worst]:.1f} s {worst}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["corners", "7", "8"])
    parser.add_argument("--state", nargs=2, default=["ghz", "white 5%"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in options.parts:
            corners() if part == "corners" else large(int(part), *options.state)
