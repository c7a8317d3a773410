"""How often the default 90% intervals hold the truth, and how wide they are."""

import argparse
import itertools

import families
import loky
import numpy as np
from common import timed

import ketmix as km


def trial(case):
    n, shots, target, noise, seed = case
    rng = np.random.default_rng([seed, n, shots, *(target + noise).encode()])
    ket, rho = families.make(rng, n, target, noise)
    seconds, posterior = timed(
        km.estimate, km.Counts.from_pauli(families.measure(rng, rho, shots)), rng=rng
    )
    values = np.linalg.eigvalsh(rho).clip(1e-300)
    half = 2 ** (n - 1)
    transposed = rho.reshape(2, half, 2, half).transpose(2, 1, 0, 3).reshape(rho.shape)
    figures = [
        (posterior.fidelity(ket), (ket.conj() @ rho @ ket).real),
        (posterior.purity(), values @ values),
        (posterior.entropy(), -values @ np.log2(values)),
        (posterior.negativity(), -np.linalg.eigvalsh(transposed).clip(max=0).sum()),
    ]
    hits = [f.interval()[0] - 1e-9 <= truth <= f.interval()[1] + 1e-9 for f, truth in figures]
    linear = families.linear_inversion_spread(ket, rho, shots)
    return *hits, figures[0][0].std, linear, posterior.converged, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="+", default=[2, 3, 4])
    parser.add_argument("--shots", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--others", action="store_true", help="a second list of states and noise")
    options = parser.parse_args()
    kinds = families.OTHERS if options.others else families.LISTED
    pool = loky.get_reusable_executor(env={"OPENBLAS_NUM_THREADS": "1"})
    totals = []
    print(
        "n shots target  noise            fidelity purity entropy negativity  spread/linear  "
        "unconverged  seconds"
    )
    for n, shots, kind in itertools.product(options.qubits, options.shots, kinds):
        results = np.array(
            list(pool.map(trial, [(n, shots, *kind, seed) for seed in range(options.trials)]))
        )
        hits, (spread, linear, converged, seconds) = (
            results[:, :4].sum(axis=0),
            results[:, 4:].mean(axis=0),
        )
        totals.append([*hits, spread / linear if linear > 1e-6 else np.nan])
        print(
            f"{n} {shots:5} {kind[0]:7} {kind[1]:16} {hits[0]:8.0f} {hits[1]:6.0f} "
            f"{hits[2]:7.0f} {hits[3]:10.0f}"
            f" {totals[-1][4]:14.2f} {(1 - converged) * options.trials:12.0f} {seconds:8.2f}",
            flush=True,
        )
    for name, column in zip(
        ["fidelity", "purity", "entropy", "negativity"], np.transpose(totals), strict=False
    ):
        print(
            f"{name}: {column.mean() / options.trials:.1%} overall, least {column.min():.0f} "
            f"of {options.trials}"
        )
    print(f"spread over linear inversion's: at most {np.nanmax(np.transpose(totals)[4]):.2f}")


if __name__ == "__main__":
    main()
