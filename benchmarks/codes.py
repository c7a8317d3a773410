"""Codes against alternating semidefinite programs, and the best measurement against toqito."""

import argparse
import itertools
from functools import reduce

import numpy as np
from common import timed
from threadpoolctl import threadpool_limits

import ketmix as km

HALF = [np.eye(2) / 2]


def on_each(channel, k):
    return np.array([reduce(np.kron, row) for row in itertools.product(channel.kraus, repeat=k)])


def code(k, noise, seed):
    return km.compress(HALF, k, noise=noise, rng=seed)


def table():
    words = np.zeros((16, 2))
    words[[0, 15], 0] = words[[3, 12], 1] = 0.5**0.5
    leung = km.Channel(on_each(km.noise.damping(0.05), 4) @ words)
    clean = np.array([[1, *[0] * 6, np.exp(0.4j * np.pi * j)] for j in range(5)]) / 2**0.5
    noisy = km.Channel(on_each(km.noise.bit_flip(0.1), 3)).each(clean)
    # The five-qubit code's correctable errors, counted by their weight, for p = 0.02.
    five = sum(n * 0.005**w * 0.985 ** (5 - w) for w, n in enumerate([1, 15, 0, 60, 135, 45]))
    for name, loss, run in [
        ("Leung's code", 0.00312409, lambda seed: km.best_decoder(HALF, leung, rng=seed)),
        ("damping, k = 4", 0.00256104, lambda seed: code(4, "damping:0.05", seed)),
        ("bit flips, k = 3", 0.028, lambda seed: code(3, "bit-flip:0.1", seed)),
        ("GHZ denoised", 0.014, lambda seed: km.compress(noisy, 1, targets=clean, rng=seed)),
        ("depolarising, k = 5", 1 - five, lambda seed: code(5, "depolarizing:0.02", seed)),
    ]:
        runs = [timed(run, seed) for seed in range(10)]
        excess = [1 - result.fidelity - loss for _, result in runs]
        seconds = np.median([seconds for seconds, _ in runs])
        print(
            f"{name}: {min(excess):.1e} to {max(excess):.1e} above {loss:.8f}; {seconds:.2f} s",
            flush=True,
        )


def seven():
    seconds, result = timed(code, 7, "depolarizing:0.02", 0)
    print(f"one qubit in seven: {1 - result.fidelity:.3e}, {result.stop}; {seconds:.0f} s")


def best_channel(products, rows, columns):
    """The Kraus operators K (rows, columns) that maximise sum |tr(K A)|^2 / 4 over `products` A."""
    import cvxpy as cp

    vectors = products.mT.reshape(len(products), -1)
    choi = cp.Variable((rows * columns,) * 2, hermitian=True)
    whole = cp.partial_trace(choi, (rows, columns), 0) == np.eye(columns)
    value = cp.real(cp.trace(vectors.conj().T @ vectors / 4 @ choi))
    found = cp.Problem(cp.Maximize(value), [choi >> 0, whole]).solve("SCS", eps=1e-7)
    weights, kraus = np.linalg.eigh(choi.value)
    return (kraus * weights.clip(0) ** 0.5).T[weights > 1e-7].reshape(-1, rows, columns), found


def alternating(rounds):
    noise, rng = on_each(km.noise.damping(0.05), 4), np.random.default_rng(0)
    encoder = np.linalg.qr(rng.normal(size=(16, 2)) + 1j * rng.normal(size=(16, 2)))[0][None]
    for _ in range(rounds):
        decoder, _ = best_channel((noise[:, None] @ encoder).reshape(-1, 16, 2), 2, 16)
        encoder, value = best_channel((decoder[:, None] @ noise).reshape(-1, 2, 16), 16, 2)
    return 1 - value


def semidefinite():
    ours, result = timed(code, 4, "damping:0.05", 0)
    theirs, loss = timed(alternating, 40)
    print(
        f"{1 - result.fidelity:.8f} in {ours:.2f} s; 40 rounds reach {loss:.8f} in {theirs:.0f} s"
    )


def measurement():
    from toqito.state_opt import state_distinguishability

    cases = [km.sources.haar(4).sample(64, rng=seed) for seed in range(10)]
    runs = [timed(km.best_measurement, states) for states in cases]
    gap = max(best.upper_bound - best.success_probability for _, best in runs)
    print(
        f"ketmix: {max(seconds for seconds, _ in runs):.3f} s and gap {gap:.0e} at most", flush=True
    )
    seconds, (value, _) = timed(state_distinguishability, list(cases[0].matrices), [1 / 64] * 64)
    print(f"toqito: {seconds:.1f} s, and {value - runs[0][1].success_probability:.0e} from ours")


PARTS = {"table": table, "seven": seven, "semidefinite": semidefinite, "measurement": measurement}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    threadpool_limits(1)
    for part in parser.parse_args().only:
        PARTS[part]()
