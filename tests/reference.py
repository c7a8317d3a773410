"""Slow, plain definitions to test against. Nothing here imports ketmix."""

import itertools
from functools import reduce

import numpy as np

BASES = {
    "X": np.array([[1, 1], [1, -1]]) / np.sqrt(2),
    "Y": np.array([[1, 1], [1j, -1j]]) / np.sqrt(2),
    "Z": np.eye(2),
}


def gaussian(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def kets(rng, count, d, decay=0.0):
    """Random kets; with `decay`, concentrated near a random subspace."""
    vectors = gaussian(rng, count, d) / np.arange(1, d + 1) ** decay
    if decay:
        vectors = vectors @ np.linalg.qr(gaussian(rng, d, d))[0]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def density(rng, d, rank=None):
    factor = gaussian(rng, d, rank or d)
    rho = factor @ factor.conj().T
    return rho / np.trace(rho)


def kraus(rng, count, d_out, d_in):
    return np.linalg.qr(gaussian(rng, count * d_out, d_in))[0].reshape(count, d_out, d_in)


def outer(ket):
    return np.outer(ket, np.conj(ket))


def apply(operators, rho):
    return sum(k @ rho @ k.conj().T for k in operators)


def round_trip(states, encoder, decoder):
    """Each ket's fidelity after the two lists of Kraus operators."""
    return np.array(
        [(s.conj() @ apply(decoder, apply(encoder, outer(s))) @ s).real for s in states]
    )


def is_channel(operators):
    total = sum(k.conj().T @ k for k in operators)
    return np.allclose(total, np.eye(len(total)), atol=1e-10)


def pauli_counts(rng, rho, shots, settings=None, confusion=None):
    """{basis: {outcome: count}}, drawn by Born's rule."""
    n = len(rho).bit_length() - 1
    table = {}
    for setting in settings or map("".join, itertools.product("XYZ", repeat=n)):
        basis = reduce(np.kron, [BASES[letter] for letter in setting])
        p = np.einsum("ax,ab,bx->x", basis.conj(), rho, basis).real.clip(0)
        if confusion is not None:
            p = reduce(np.kron, confusion) @ p
        drawn = rng.multinomial(shots, p / p.sum())
        table[setting] = {f"{x:0{n}b}": int(c) for x, c in enumerate(drawn) if c}
    return table
