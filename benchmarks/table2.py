"""The default solver against the paper's training in PyTorch, on Table 2's 36 cases.

Both run on one thread. The baseline's time is scaled from a few epochs, except in the cases that
it runs in full to compare infidelities (--full 36 runs them all, for about an hour).
"""

import argparse
import time

import numpy as np
import torch
from common import data, geometric_mean, timed
from threadpoolctl import threadpool_limits

import ketmix as km
from ketmix.papers.compression import CASES, DATASETS, architectures, dataset
from ketmix.papers.exhibit import Protocol

EPOCHS = 500


def baseline(kets, n, k, encoder_ancillas, decoder_ancillas, epochs):
    """Seconds per epoch, and the final training infidelity, of exp(iH) under Adam."""
    torch.manual_seed(0)
    d, m = 2**n, 2**k
    states = torch.tensor(kets)
    sizes = 2 ** (n + encoder_ancillas), 2 ** (k + decoder_ancillas)
    weights = [
        (0.1 * torch.randn(s, s, dtype=torch.cdouble) / s**0.5).requires_grad_() for s in sizes
    ]

    def infidelity(batch):
        u, v = (torch.linalg.matrix_exp(0.5j * (w + w.mH)) for w in weights)
        sent = (batch @ u[:, :: 2**encoder_ancillas].T).reshape(len(batch), m, -1)
        wanted = (batch.conj() @ v[:, :: 2**decoder_ancillas].reshape(d, -1)).reshape(
            len(batch), -1, m
        )
        return 1 - torch.view_as_real(wanted @ sent).square().sum() / len(batch)

    adam = torch.optim.Adam(weights, lr=1e-3)
    seconds = []
    for _ in range(epochs):
        start = time.perf_counter()
        for batch in states[torch.randperm(len(states))].split(64):
            adam.zero_grad()
            infidelity(batch).backward()
            adam.step()
        seconds.append(time.perf_counter() - start)
    with torch.no_grad():
        return np.median(seconds), float(infidelity(states))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", type=int, default=12, help="cases to train for all 500 epochs")
    full = parser.parse_args().full
    torch.set_num_threads(1)
    threadpool_limits(1)
    protocol = Protocol(True, 0, data("mnist-5k.npz"), "cpu")
    cases = [
        (name, n, k, ancillas, dataset(name, n, k, protocol)[0].states)
        for n, k in CASES
        for name in DATASETS
        for ancillas in architectures(name, n, k)
    ]
    compared = np.linspace(0, 29 if full <= 30 else 35, full).round()
    ratios, excess = [], []
    print("source          architecture   ketmix ms  PyTorch s   ratio   1-F ketmix  1-F PyTorch")
    for index, (name, n, k, ancillas, kets) in enumerate(cases):
        runs = [timed(km.compress, kets, k, *ancillas, rng=seed) for seed in range(5)]
        seconds = np.median([seconds for seconds, _ in runs])
        ours = max(1 - result.fidelity for _, result in runs)
        epoch, theirs = baseline(kets, n, k, *ancillas, EPOCHS if index in compared else 3)
        ratios.append(epoch * EPOCHS / seconds)
        line = f"{name:15} {(n, k, *ancillas)!s:14} {seconds * 1e3:9.1f} {epoch * EPOCHS:10.1f}"
        line += f" {ratios[-1]:7.0f}  {ours:.9f}"
        if index in compared:
            excess.append(ours - theirs)
            line += f"  {theirs:.9f}"
        print(line, flush=True)
    print(f"geometric mean {geometric_mean(ratios):.0f}, least {min(ratios):.0f}")
    if excess:
        print(f"worst of five seeds minus PyTorch, over {len(excess)} full runs: {max(excess):.1e}")


if __name__ == "__main__":
    main()
