"""Simulation-based calibration: a truth drawn from the prior must rank uniformly."""

import families
import loky
import numpy as np
from scipy import stats

import ketmix as km

TRIALS = 300


def draw(rng, prior, d):
    if prior == "bures":
        factor = (np.eye(d) + stats.unitary_group.rvs(d, random_state=rng)) @ families.gaussian(
            rng, d, d
        )
        return factor @ factor.conj().T / np.vdot(factor, factor).real
    return families.random_state(rng, d, 1 if prior == "haar" else d)


def ranks(case):
    prior, n, shots, seed = case
    rng = np.random.default_rng([seed, n, shots, len(prior)])
    rho = draw(rng, prior, 2**n)
    table = families.measure(rng, rho, shots)
    states = np.concatenate(
        [rho[None], km.estimate(km.Counts.from_pauli(table), prior, rng).states[::4]]
    )
    seen = np.array(list(table.values()))
    statistics = [
        states[:, 0, 0].real,
        states[:, 0, -1].imag,
        np.array(
            [
                (seen * np.log(families.expectations(s, families.EFFECTS).clip(1e-300))).sum()
                for s in states
            ]
        ),
    ]
    if prior != "haar":
        statistics += [(abs(states) ** 2).sum(axis=(1, 2)), np.linalg.eigvalsh(states)[:, 0]]
    return [((values[1:] < values[0]).sum() + rng.random()) / len(values) for values in statistics]


def main():
    pool = loky.get_reusable_executor(env={"OPENBLAS_NUM_THREADS": "1"})
    print(
        "Kolmogorov-Smirnov p for a population, a coherence, the likelihood, purity, "
        "least eigenvalue"
    )
    for prior in "hilbert-schmidt", "bures", "haar":
        for n, shots in (1, 10), (2, 100), (3, 20):
            found = np.array(
                list(pool.map(ranks, [(prior, n, shots, seed) for seed in range(TRIALS)]))
            )
            values = " ".join(f"{stats.kstest(column, 'uniform').pvalue:.3f}" for column in found.T)
            print(f"{prior:16} {n} qubits, {shots:3} shots: {values}", flush=True)


if __name__ == "__main__":
    main()
