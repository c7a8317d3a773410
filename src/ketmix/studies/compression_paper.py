from ketmix import sources
import numpy as np

CASES = [(2, 1), (3, 1), (3, 2), (4, 1), (4, 2), (4, 3)]


def architectures(name, n, k):
    return (
        [(0, n - k), (k, n - k), (k, n - k + 1)]
        if name == "mnist"
        else [(0, n - k), (0, n), (k, n)]
    )


def datasets(images, n, k, seed):
    return {
        "near-reference": (sources.near_reference(n, 0.1).sample(2000, seed), 0),
        "mnist": (
            sources.images(images[np.random.default_rng(0).permutation(5000)][:2000], n, k),
            0,
        ),
    }
