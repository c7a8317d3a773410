"""The gap between what `compress` achieves and what `certify` proves, and the time to prove it."""

import numpy as np
from common import data, decaying_kets, timed

import ketmix as km


def gap(name, source, k=1):
    seconds, certificate = timed(km.certify, source, k)
    value = certificate.upper_bound - km.compress(source, k, rng=0).fidelity
    print(f"{name:36} {value:8.1e} {seconds:6.1f} s  {certificate.method}", flush=True)
    return value


def main():
    rng = np.random.default_rng(0)
    images = rng.permutation(km.sources.mnist(data("mnist-5k.npz")))[:2000]
    for source in km.sources.haar(2), km.sources.haar(3), km.sources.phase(2):
        gap(repr(source), source)
    gap("MNIST, n = 2", km.sources.images(images, 2, 1))
    for eps in 0.03, 0.1, 0.3:
        gap(f"near-reference, n = 2, eps = {eps}", km.sources.near_reference(2, eps))
    gaps = [
        gap(f"{count} random states, decay {power}", decaying_kets(rng, count, 2, power))
        for count in (5, 10, 30, 100, 500)
        for power in (0, 0.5, 1)
    ]
    print(f"random two-qubit sources: median {np.median(gaps):.1e}, largest {max(gaps):.1e}")
    for k in 1, 2:
        gap(f"50 random states, n = 3, k = {k}", decaying_kets(rng, 50, 3, 0.5), k)


if __name__ == "__main__":
    main()
