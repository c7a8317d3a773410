"""Random states of many kinds, and their true figures, made without ketmix.

The interval method was developed on `OPEN`. `SET_ASIDE` was written at the same time, and first
run when the method was thought finished.
"""

from functools import reduce

import numpy as np
from families import PAULIS, gaussian, on_each_qubit, random_state
from scipy.linalg import expm


def outer(ket):
    return np.outer(ket, ket.conj()) / np.vdot(ket, ket).real


def ghz(n):
    return outer(np.eye(2**n)[[0, -1]].sum(axis=0))


def w_state(n):
    return outer(np.eye(2**n)[2 ** np.arange(n)].sum(axis=0))


def pure(rng, n):
    return outer(gaussian(rng, 2**n))


def product(rng, n):
    return reduce(np.kron, [pure(rng, 1) for _ in range(n)])


def target(rng, n):
    return [ghz(n), w_state(n), pure(rng, n)][rng.integers(3)]


def placed(operator, site, n):
    """`operator` on the sites from `site` on."""
    return np.kron(np.kron(np.eye(2**site), operator), np.eye(2**n // len(operator) >> site))


def chain(rng, n):
    """Random couplings between neighbours."""
    terms = gaussian(rng, max(n - 1, 1), *[min(2**n, 4)] * 2)
    return sum(placed(term + term.conj().T, i, n) for i, term in enumerate(terms)) / 4


def evolved(rho, hamiltonian, jumps, time):
    """Lindblad's equation, in 50 completely positive steps."""
    step = expm(-time / 50 * (1j * hamiltonian + sum(j.conj().T @ j for j in jumps) / 2))
    for _ in range(50):
        rho = step @ rho @ step.conj().T + time / 50 * sum(j @ rho @ j.conj().T for j in jumps)
    return rho / rho.trace()


def strength(rng):
    return 10 ** rng.uniform(-2, -0.5)


def gibbs(hamiltonian, beta):
    values, vectors = np.linalg.eigh(hamiltonian)
    weights = np.exp(-beta * (values - values[0]))
    return (vectors * weights / weights.sum()) @ vectors.conj().T


def local_lindblad(rng, n):
    jumps = [placed(gaussian(rng, 2, 2) / 2, i, n) for i in range(n)]
    return evolved(target(rng, n), chain(rng, n), jumps, strength(rng) / n)


def pair_lindblad(rng, n):
    size = min(2**n, 4)
    jumps = [placed(gaussian(rng, size, size) / 3, i % max(n - 1, 1), n) for i in range(2 * n)]
    return evolved(target(rng, n), 5 * chain(rng, n), jumps, strength(rng) / n)


def white(rho, share):
    return (1 - share) * rho + share * np.eye(len(rho)) / len(rho)


def damped(rng, n):
    loss = strength(rng)
    return on_each_qubit(w_state(n), np.sqrt([[[1, 0], [0, 1 - loss]], [[0, loss], [0, 0]]]), n)


def cold_ising(rng, n):
    couplings = sum(placed(np.kron(PAULIS[3], PAULIS[3]), i, n) for i in range(n - 1))
    field = rng.uniform(0.3, 1.5) * sum(placed(PAULIS[1], i, n) for i in range(n))
    return gibbs(-couplings - field, rng.uniform(1, 5))


def bures(rng, n):
    q, r = np.linalg.qr(gaussian(rng, 2**n, 2**n))
    factor = (np.eye(2**n) + q * np.sign(np.diag(r))) @ gaussian(rng, 2**n, 2**n)
    return factor @ factor.conj().T / np.vdot(factor, factor).real


def noisy_graph(rng, n):
    bits = np.arange(2**n)[:, None] >> np.arange(n) & 1
    edges = np.triu(rng.random((n, n)) < 0.6, 1)
    rho = outer((-1.0) ** np.einsum("xi,ij,xj->x", bits, edges, bits))
    rates = rng.dirichlet(np.ones(3)) * strength(rng) / n
    return on_each_qubit(rho, PAULIS * np.sqrt([1 - rates.sum(), *rates])[:, None, None], n)


def classical(rng, n):
    basis = reduce(np.kron, np.linalg.qr(gaussian(rng, n, 2, 2))[0])
    return (basis * rng.dirichlet(np.full(2**n, 0.3))) @ basis.conj().T


OPEN = {
    "local Lindblad": local_lindblad,
    "thermal": lambda rng, n: gibbs(chain(rng, n), 10 ** rng.uniform(-0.7, 0.7)),
    "low rank": lambda rng, n: random_state(rng, 2**n, rng.integers(2, 4)),
    "pure": target,
    "white noise": lambda rng, n: white(target(rng, n), strength(rng)),
    "Hilbert-Schmidt": lambda rng, n: random_state(rng, 2**n, 2**n),
    "dephased GHZ": lambda rng, n: np.diag(np.diag(ghz(n))) + 0j,
    "mixed products": lambda rng, n: sum(product(rng, n) for _ in range(4)) / 4,
}
SET_ASIDE = {
    "pair Lindblad": pair_lindblad,
    "cold Ising": cold_ising,
    "damped W": damped,
    "noisy graph": noisy_graph,
    "Bures": bures,
    "pure product": product,
    "barely separable": lambda rng, n: white(ghz(n), 1 - 1 / (1 + 2 ** (n - 1))) + 0j,
    "classical": classical,
}
SEPARABLE = ("dephased GHZ", "mixed products", "pure product", "barely separable", "classical")


def root(rho):
    values, vectors = np.linalg.eigh(rho)
    return (vectors * np.sqrt(values * (values > 1e-14))) @ vectors.conj().T


def fidelity(rho, other):
    return np.linalg.svdvals(root(rho) @ root(other)).sum() ** 2


def entropy(rho):
    values = np.linalg.eigvalsh(rho).clip(1e-300)
    return -values @ np.log2(values)


def negativity(rho):
    """Between the first qubit and the rest."""
    half = len(rho) // 2
    transposed = rho.reshape(2, half, 2, half).transpose(2, 1, 0, 3).reshape(rho.shape)
    return -np.linalg.eigvalsh(transposed).clip(max=0).sum()


def concurrence(rho):
    values = np.linalg.svdvals(root(rho) @ np.kron(PAULIS[2], PAULIS[2]) @ root(rho).conj())
    return max(2 * values[0] - values.sum(), 0)


PAIRS = np.array([[np.kron(a, b) for b in PAULIS[1:]] for a in PAULIS[1:]])


def chsh(rho):
    """The best value, by the Horodeckis' formula."""
    return 2 * np.linalg.norm(np.linalg.svdvals(np.einsum("ijab,ba->ij", PAIRS, rho).real)[:2])
