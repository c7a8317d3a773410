"""The product bases that a plan may use."""

import hashlib
import itertools
from collections import Counter
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ketmix.core.linalg import (
    eigh_descending,
    haar_isometries,
    normalize,
    pack,
    partial_trace,
    projectors,
)
from ketmix.measurements import labels
from ketmix.measurements.designs import mutually_unbiased_bases
from ketmix.measurements.preparations import STATES

NEARLY_PURE = 0.99
"""Below this leading eigenvalue orthogonal bases gain nothing (benchmarks/experiment.py)."""


@dataclass(frozen=True, eq=False)
class Settings:
    """shares: by setting, which is a name for each site. bases: the unitary of each name."""

    shares: Counter[tuple[str, ...]]
    bases: dict[str, np.ndarray]


def _complete(d: int) -> np.ndarray:
    """Bases that fix a state of one site: mutually unbiased ones, where those are known."""
    try:
        return mutually_unbiased_bases(d)
    except ValueError:
        return np.concatenate([[np.eye(d)], haar_isometries(np.random.default_rng(0), 2 * d, d, d)])


def _named(basis: np.ndarray) -> tuple[str, np.ndarray]:
    """A qubit's basis is what its name says. A qudit's name is a digest, so no two plans' clash."""
    if len(basis) == 2:
        x, y, z = labels.bloch_axes(projectors(basis[:, 0])).round(6)
        name = labels.axis_name(basis[:, int((z, y, x) < (0, 0, 0))])
        return name, labels.named_basis(name)
    digest = hashlib.sha256((basis.round(9) + 0j + 0.0).tobytes()).hexdigest()
    return f"Z{len(basis)}" if np.allclose(basis, np.eye(len(basis))) else f"b{digest[:8]}", basis


def _products(sites: list[np.ndarray]) -> Settings:
    named = [dict(map(_named, site)) for site in sites]
    return Settings(Counter(itertools.product(*map(sorted, named))), reduce(dict.__or__, named))


def standard(dims: tuple[int, ...]) -> Settings:
    """Every Pauli setting, and their like for qudits."""
    return _products([_complete(d) for d in dims])


def preparations(letters: str | None, qubits: int) -> list[str]:
    """Every product of `letters`; none for a state, which has no input."""
    letters = "".join(STATES) if letters is None else letters
    kets = np.array([STATES[letter] for letter in letters if letter in STATES]).reshape(-1, 2)
    if len(kets) != len(set(letters)) or np.linalg.matrix_rank(pack(projectors(kets))) < 4:
        raise ValueError(
            f"preparations was {letters!r}; it must have four or more of 01+-rl, each once, with "
            "one from every axis"
        )
    return list(map("".join, itertools.product(letters, repeat=qubits))) if qubits else []


def adapted(state: np.ndarray, dims: tuple[int, ...], rng: np.random.Generator) -> Settings:
    """Settings that learn `state` itself.

    A small eigenvalue is known to 1 / N, in place of 1 / sqrt(N), only from outcomes that it alone
    can give. So the standard settings are turned to each site's eigenbasis (Mahler et al.,
    arXiv:1303.0436). As many again have one outcome that is orthogonal to the leading eigenvector,
    and are otherwise random (Struchalin et al., arXiv:1804.05226). A qubit has one such basis.
    """
    frames = [eigh_descending(partial_trace(state, dims, [s]))[1] for s in range(len(dims))]
    turned = _products([frame @ _complete(len(frame)) for frame in frames])
    values, vectors = eigh_descending(state)
    if values[0] < NEARLY_PURE:
        return turned
    shares, bases = turned.shares.copy(), dict(turned.bases)
    for index in range(len(turned.shares) if dims != (2,) else 1):
        last, rest = index % len(dims), vectors[:, 0].reshape(dims)
        chosen = [haar_isometries(rng, d, d) for d in dims]
        for site in reversed(range(len(dims))):
            if site != last:
                rest = np.tensordot(chosen[site][:, 0].conj(), rest, (0, site))
        chosen[last][:, 0] = normalize(rest + 1e-12)
        chosen[last] = np.linalg.qr(chosen[last])[0]
        named = list(map(_named, chosen))
        shares[tuple(name for name, _ in named)] += 1
        bases.update(named)
    return Settings(shares, bases)
