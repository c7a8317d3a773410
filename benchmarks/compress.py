"""Large compressions, growth with the number of states, and held-out fidelity on the data sets."""

import tempfile
from pathlib import Path

import numpy as np
from common import data, decaying_kets, ketmix, timed

import ketmix as km

LARGE = [(2000, 8, 1), (2000, 8, 4), (2000, 8, 7), (100, 14, 2), (100, 14, 6), (2000, 10, 5)]
PEERS = [("digits", 3, 0.040), ("h2", 1, 2e-13), ("ising", 4, 7e-4), ("ising", 2, 6.6e-3)]


def main():
    rng = np.random.default_rng(0)
    print("states  n  k  spectrum  seconds    GB  fidelity     bound  stop")
    with tempfile.TemporaryDirectory() as folder:
        for count, n, k in LARGE:
            for name, power in ("flat", 0), ("decaying", 1):
                np.save(path := Path(folder, "states.npy"), decaying_kets(rng, count, n, power))
                seconds, peak, found = ketmix("compress", path, "-k", k, "--seed", 0)
                print(
                    f"{count:6} {n:2} {k:2}  {name:8} {seconds:8.1f} {peak:5.2f} "
                    f"{found['fidelity']:9.6f} {found['upper_bound']:9.6f}  {found['stop']}",
                    flush=True,
                )
    for n in 4, 6:
        for count in 2000, 20_000, 200_000:
            seconds, _ = timed(km.compress, decaying_kets(rng, count, n), 2, rng=0)
            print(f"{count:,} states on {n} qubits, k = 2: {seconds:.2f} s", flush=True)
    for name, k, peer in PEERS:
        train, test = (data("states", f"{name}-{part}.npy") for part in ("train", "test"))
        runs = [ketmix("compress", train, "-k", k, "--test", test, "--seed", s) for s in range(5)]
        worst = max(1 - found["test_fidelity"] for _, _, found in runs)
        print(
            f"{name}, k = {k}: held-out 1 - F {worst:.1e} in {runs[0][0]:.2f} s; best peer {peer}"
        )


if __name__ == "__main__":
    main()
