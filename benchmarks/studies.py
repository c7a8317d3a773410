"""One experiment of `average_fidelity` against Algorithm 1 written out step by step in NumPy.

Both run on one thread. The transcription is repeated for about `--seconds` in each case.
"""

import argparse
import time

import numpy as np
from common import geometric_mean, product_rate
from scipy.stats import unitary_group
from threadpoolctl import threadpool_limits

import ketmix as km

STATES, SHOTS = 100_000, 100
DIMENSIONS = 2, 3, 4, 6, 8, 12, 16
KINDS = "haar", "hilbert-schmidt", "mixed-rank"


def transcription(states, rng, shots=SHOTS):
    d, pure = states.shape[1], states.ndim == 2
    weights = np.full(len(states), 1 / len(states))
    for _ in range(shots):
        basis = unitary_group.rvs(d, random_state=rng)
        if pure:
            conditional = abs(states @ basis.conj()) ** 2
        else:
            effects = (basis.conj()[:, None] * basis).reshape(d * d, d)
            conditional = (states.reshape(-1, d * d) @ effects).real
        total = weights @ conditional
        outcome = np.searchsorted(total.cumsum(), rng.random() * total.sum())
        weights = weights * conditional[:, outcome] / total[outcome]
    if pure:
        mean = (states.T * weights) @ states.conj()
        return weights @ np.vecdot(states, states @ mean.T).real
    values, vectors = np.linalg.eigh(np.tensordot(weights, states, 1))
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.conj().T
    return weights @ np.sqrt(np.linalg.eigvalsh(root @ states @ root).clip(0)).sum(axis=1) ** 2


def compare(kind, d, size, shots, seconds, rng):
    """Print one case's row, and give our seconds of CPU for an experiment, and the ratio."""
    prior = km.sources.random_states(kind, d, size, rng)
    start = time.process_time()
    study = km.average_fidelity(prior, shots=shots, rng=rng)
    clocks, values = [time.process_time()], []
    while not values or clocks[-1] - clocks[0] < seconds:
        values.append(transcription(prior.states, rng, shots))
        clocks.append(time.process_time())
    ours, theirs = (clocks[0] - start) / len(study.values), np.median(np.diff(clocks))
    # Where the truth is always singled out, both spreads are rounding noise.
    spread = (
        (study.values.std(ddof=1) + 1e-4) / (np.std(values, ddof=1) + 1e-4)
        if len(values) >= 10
        else np.nan
    )
    print(
        f"{kind:16} {d:2} {size:7} {shots:6} {ours * 1e3:10.1f} {theirs * 1e3:9.0f} "
        f"{theirs / ours:6.0f} {study.mean:13.4f} {np.mean(values):7.4f} {spread:13.2f}"
        f" {len(values):8}",
        flush=True,
    )
    return ours, theirs / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--dims", nargs="+", type=int, default=DIMENSIONS)
    options = parser.parse_args()
    rng, limit = np.random.default_rng(0), product_rate(np.float32)
    print(
        "prior             d  states copies  ketmix ms  NumPy ms  ratio  mean, ketmix   NumPy"
        "  spread ratio  repeats"
    )
    for kind in options.kinds:
        compare(kind, 6, 50_000, 80, options.seconds, rng)
        ours, ratios = np.transpose(
            [compare(kind, d, STATES, SHOTS, options.seconds, rng) for d in options.dims]
        )
        print(f"{kind}: geometric mean {geometric_mean(ratios):.0f} with {STATES} states")
        if kind != "haar" and (d := options.dims[-1]) > 2:
            rate = 2 * STATES * SHOTS * d * d / ours[-1]
            print(
                f"d = {d}: {rate / 1e9:.0f} GFLOP/s of main product over the whole run, "
                f"{rate / limit:.0%} of this machine's {limit / 1e9:.0f}"
            )


if __name__ == "__main__":
    threadpool_limits(1)
    main()
