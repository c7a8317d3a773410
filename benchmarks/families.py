"""Noisy states and their Pauli counts, made without ketmix."""

import itertools
from functools import reduce

import numpy as np

PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
EFFECTS = np.array([[PAULIS[0] + p, PAULIS[0] - p] for p in PAULIS[1:]]) / 2

LISTED = [
    *itertools.product(["ghz", "random"], ["white 1%", "white 5%", "dephasing", "depolarising"]),
    ("random", "hilbert-schmidt"),
]
OTHERS = [
    *itertools.product(["w", "random"], ["none", "damping", "coherent", "rank 3", "white 50%"]),
    ("product", "depolarising"),
]


def gaussian(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def random_state(rng, d, rank):
    factor = gaussian(rng, d, rank)
    return factor @ factor.conj().T / np.vdot(factor, factor).real


def on_each_qubit(rho, kraus, n):
    for site in range(n):
        full = [np.kron(np.kron(np.eye(2**site), k), np.eye(2 ** (n - site - 1))) for k in kraus]
        rho = sum(k @ rho @ k.conj().T for k in full)
    return rho


def make(rng, n, target, noise):
    """A target ket, and the state that this noise makes of it."""
    d = 2**n
    ket = {
        "ghz": np.eye(d)[[0, -1]].sum(axis=0),
        "w": np.eye(d)[2 ** np.arange(n)].sum(axis=0),
        "random": gaussian(rng, d),
        "product": reduce(np.kron, gaussian(rng, n, 2)),
    }[target]
    ket = ket / np.linalg.norm(ket)
    rho = np.outer(ket, ket.conj())
    if noise.startswith("white"):
        p = float(noise[6:-1]) / 100
        return ket, (1 - p) * rho + p * np.eye(d) / d
    if noise == "hilbert-schmidt":
        return ket, random_state(rng, d, d)
    if noise == "rank 3":
        return ket, 0.9 * rho + 0.1 * random_state(rng, d, 2)
    kraus = {
        "none": PAULIS[:1],
        "dephasing": PAULIS * np.sqrt([0.985, 0, 0, 0.015])[:, None, None],
        "depolarising": PAULIS * np.sqrt([0.985, 0.005, 0.005, 0.005])[:, None, None],
        "damping": np.sqrt([[[1, 0], [0, 0.96]], [[0, 0.04], [0, 0]]]),
        "coherent": [np.cos(0.1) * PAULIS[0] - 1j * np.sin(0.1) * PAULIS[1]],
    }[noise]
    return ket, on_each_qubit(rho, kraus, n)


def expectations(rho, operators):
    """tr(rho O) for each product O of (settings, outcomes, 2, 2) one-qubit `operators`."""
    n = len(rho).bit_length() - 1
    x = rho.reshape((2,) * 2 * n)
    for left in range(n, 0, -1):
        x = np.tensordot(x, operators, ([0, left], [3, 2]))
    return x.transpose([*range(0, 2 * n, 2), *range(1, 2 * n, 2)]).reshape(3**n, -1).real


def measure(rng, rho, shots):
    """{setting: counts} for all Pauli settings."""
    n = len(rho).bit_length() - 1
    p = expectations(rho, EFFECTS).clip(0)
    counts = rng.multinomial(shots, p / p.sum(axis=1, keepdims=True))
    return dict(zip(map("".join, itertools.product("XYZ", repeat=n)), counts, strict=True))


def linear_inversion_spread(ket, rho, shots):
    """The exact standard deviation of linear inversion's estimate of <ket|rho|ket>."""
    weights = expectations(np.outer(ket, ket.conj()), EFFECTS - np.eye(2) / 3)
    p = expectations(rho, EFFECTS)
    variance = ((p * weights**2).sum(axis=1) - (p * weights).sum(axis=1) ** 2).sum()
    return np.sqrt(max(variance, 0) / shots)
