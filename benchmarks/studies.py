"""One experiment of `average_fidelity` against Algorithm 1 written out step by step in NumPy."""

import numpy as np
from common import geometric_mean, product_rate, timed
from scipy.stats import unitary_group

import ketmix as km

STATES, SHOTS = 100_000, 100
REPEATS = {2: 100, 4: 60, 16: 20}


def transcription(states, rng):
    d, pure = states.shape[1], states.ndim == 2
    weights = np.full(len(states), 1 / len(states))
    for _ in range(SHOTS):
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


def main():
    rng, limit = np.random.default_rng(0), product_rate(np.float32)
    print("prior             d  ketmix ms  NumPy ms  ratio  mean, ketmix  NumPy   spread ratio")
    for kind in "haar", "hilbert-schmidt", "mixed-rank":
        ratios = []
        for d, repeats in REPEATS.items():
            prior = km.sources.random_states(kind, d, STATES, rng)
            seconds, study = timed(km.average_fidelity, prior, shots=SHOTS, rng=rng)
            ours = seconds / len(study.values)
            theirs, values = np.transpose(
                [timed(transcription, prior.states, rng) for _ in range(repeats)]
            )
            ratios.append(np.median(theirs) / ours)
            # Where the truth is always singled out, both spreads are rounding noise.
            spread = (study.values.std(ddof=1) + 1e-4) / (values.std(ddof=1) + 1e-4)
            print(
                f"{kind:16} {d:2} {ours * 1e3:10.1f} {np.median(theirs) * 1e3:9.0f} "
                f"{ratios[-1]:6.0f}"
                f" {study.mean:13.4f} {values.mean():7.4f} {spread:13.2f}",
                flush=True,
            )
        print(f"{kind}: geometric mean {geometric_mean(ratios):.0f}")
    rate = 2 * STATES * SHOTS * d * d / ours
    print(f"d = 16, mixed: {rate / 1e9:.0f} GFLOP/s of main product over the whole run,")
    print(f"{rate / limit:.0%} of this machine's {limit / 1e9:.0f}")


if __name__ == "__main__":
    main()
