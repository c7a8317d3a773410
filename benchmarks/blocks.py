"""Shots on many qubits whose truth is known, made without ketmix."""

from functools import reduce

import families
import numpy as np

PAULIS = families.PAULIS
BELL = np.outer([1, 0, 0, 1], [1, 0, 0, 1]) / 2


class Blocks:
    """An equal mixture of `count` products of random states on neighbouring pairs of qubits.

    With `rank` 0 they are Bell states, in which a few Pauli strings hold all of the purity.
    """

    def __init__(self, rng, n, rank=1, count=2):
        self.n = n
        self.states = np.array(
            [
                [families.random_state(rng, 4, rank) if rank else BELL for _ in range(n // 2)]
                for _ in range(count)
            ]
        )
        pairs = np.array([[np.kron(a, b) for b in PAULIS] for a in PAULIS])
        self.means = np.einsum("pqab,cjba->cjpq", pairs, self.states).real

    def expectations(self, letters):
        """For (count, n) indices into IXYZ."""
        factors = self.means[:, np.arange(self.n // 2), letters[:, ::2], letters[:, 1::2]]
        return factors.prod(axis=2).mean(axis=0)

    def purity(self, k):
        """Of the first k qubits."""
        parts = [self.means[:, j] / 2 for j in range(k // 2)]
        parts += [self.means[:, k // 2, :, :1] / 2**0.5] if k % 2 else []
        return reduce(np.multiply, [np.einsum("cpq,epq->ce", x, x) for x in parts]).mean()

    def measure(self, rng, axis):
        """(shots, n) bits, where `axis(site)` gives that site's (shots, 3) Bloch axes."""
        bits, which = [], rng.integers(len(self.means), size=len(axis(0)))
        for j in range(self.n // 2):
            a, b, t = axis(2 * j), axis(2 * j + 1), self.means[which, j]
            first, second = np.vecdot(a, t[:, 1:, 0]), np.vecdot(b, t[:, 0, 1:])
            both = np.einsum("sp,spq,sq->s", a, t[:, 1:, 1:], b)
            s = np.where(rng.random(len(a)) < (1 + first) / 2, 1, -1)
            bits += s < 0, rng.random(len(a)) > (1 + (second + s * both) / (1 + s * first)) / 2
        return np.array(bits, np.uint8).T

    def shadow(self, rng, settings, shots=1):
        """PennyLane's bits and recipes."""
        recipes = rng.integers(3, size=(settings, self.n), dtype=np.uint8).repeat(shots, axis=0)
        return self.measure(rng, lambda site: np.eye(3)[recipes[:, site]]), recipes
