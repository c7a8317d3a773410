"""Unbiased samples of a noisy fidelity, from state vectors alone.

A sample is for one state. The trajectory without errors is followed exactly, and only the others
are drawn. The encoder is run forwards and the decoder backwards, to meet at the latent qubits, so
that every trajectory of one is paired with every trajectory of the other.
"""

from collections.abc import Iterator

import numpy as np

from ketmix.circuits.densities import Register, Trip, width_of
from ketmix.circuits.noise import Step
from ketmix.core import checks
from ketmix.core.ensemble import Ensemble, Source

FAULTY = 6
"""Trajectories with errors, of each circuit, in a sample. Each costs less than the one without."""
SMALL = 2**12
"""Amplitudes. Above this, a faulty trajectory measures each qubit that it is done with."""
SMALL_LATENT = 64
"""Up to this dimension of the latent qubits and the purification, storage is applied exactly."""

_ZERO = np.array([1, 0], dtype=np.float32)


def states(source: Source, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """(rank, d) factors of `count` states. An ensemble's are drawn at evenly spaced quantiles."""
    if not isinstance(source, Ensemble):
        return (source.sample(1, rng).factors[0] for _ in range(count))
    quantiles = (np.arange(count) + rng.random()) / count
    return (source.factors[index] for index in _quantiles(source.weights, quantiles))


def round_trip(trip: Trip, factors: np.ndarray, rng: np.random.Generator) -> float:
    """|W^dagger S|^2, for S S^dagger the purified state sent and W W^dagger the one wanted."""
    checks.memory("a trajectory", 64 * len(factors) * 2**trip.width)
    small = len(factors) * 2**trip.k <= SMALL_LATENT
    sent = _half(trip, trip.sending + ([] if small else trip.storage), factors, True, rng)
    for step in trip.storage if small else []:
        chances, operators = step.branches
        split = sent.reshape(2 ** (trip.k - 1 - step.wires[0]), 2, -1)
        parts = (np.sqrt(chances)[:, None, None] * operators)[:, None] @ split
        sent = _narrow(np.hstack(list(parts.reshape(-1, *sent.shape))))
    wanted = _half(trip, trip.receiving, factors, False, rng)
    return float(np.linalg.norm(wanted.conj().T @ sent) ** 2)


def stored(storage: list[Step], factors: np.ndarray, rng: np.random.Generator) -> float:
    """The fidelity under relaxation of every qubit.

    The set of qubits that decay is drawn, given that it is not empty, with its true chance. The
    empty set and all dephasing are summed exactly.
    """
    stay = np.array([step.transfer[3, 3] for step in storage])
    coherence = np.array([step.transfer[1, 1] for step in storage])
    populations = (abs(factors) ** 2).sum(axis=0)
    survival: np.ndarray = np.ones(1)
    for chance in stay:
        survival = np.kron([1, chance], survival)
    calm, value = _decayed(factors, stay, coherence, np.zeros(len(stay), dtype=bool))
    risks = populations * (1 - survival)
    if not risks.any():
        return value
    for index in _quantiles(risks, (np.arange(FAULTY) + rng.random(FAULTY)) / FAULTY):
        excited = (index >> np.arange(len(stay))) & 1
        decays = _failures(excited * (1 - stay), rng.random(), rng)
        chance, part = _decayed(factors, stay, coherence, decays)
        value += (1 - calm) / FAULTY * part / chance
    return value


def _decayed(
    factors: np.ndarray, stay: np.ndarray, coherence: np.ndarray, decays: np.ndarray
) -> tuple[float, float]:
    """The chance that just these qubits decay, and what that adds to the fidelity.

    For the damping operator A and g(x) = sum_f conj f(x) (A f)(x), it adds g^dagger C g. Here C is
    the product over the other qubits of [[1, c], [c, 1]], with c their coherence from dephasing.
    """
    tensor = factors.T.reshape((2,) * len(stay) + (-1,))
    before, after = (
        tensor[tuple(bit if decay else slice(None) for decay in decays[::-1])] for bit in (1, 0)
    )
    wires, damping = np.flatnonzero(~decays), np.prod(1 - stay[decays], keepdims=True)
    for wire in wires:
        damping = np.kron([1, stay[wire]], damping)
    moved = np.sqrt(damping).reshape(*before.shape[:-1], 1) * before
    overlaps = (after.conj() * moved).sum(axis=-1, keepdims=True)
    register = Register(overlaps, wires[::-1])
    for wire in wires:
        c = coherence[wire] / np.sqrt(stay[wire]) if stay[wire] else 0.0
        register.apply(np.array([[1, c], [c, 1]]), [int(wire)])
    added = np.vdot(overlaps, register.front(wires[::-1])).real
    return float(np.vdot(moved, moved).real), float(added)


def _quantiles(weights: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    totals = np.cumsum(weights)
    return np.searchsorted(totals / totals[-1], quantiles, side="right")


def _failures(risks: np.ndarray, quantile: float, rng: np.random.Generator) -> np.ndarray:
    """Which independent events happen, given that one does. `quantile` places the first."""
    firsts = risks * np.cumprod(np.r_[1, 1 - risks[:-1]])
    first = _quantiles(firsts, np.array([quantile]))[0]
    failed = rng.random(len(risks)) < risks
    failed[:first], failed[first] = False, True
    return failed


def _half(
    trip: Trip, steps: list[Step], factors: np.ndarray, sending: bool, rng: np.random.Generator
) -> np.ndarray:
    """Columns C, (2^k rank, any), for which the mean of C C^dagger is the steps' output."""
    branches = [step.branches for step in steps]
    risks = np.array([chances[1:].sum() for chances, _ in branches])
    calm = np.prod(1 - risks)
    paths = [(calm, np.zeros(len(steps), dtype=int))]
    for turn in range(FAULTY if risks.any() else 0):
        path = _failures(risks, (turn + rng.random()) / FAULTY, rng).astype(int)
        for index in np.flatnonzero(path):
            path[index] += _quantiles(branches[index][0][1:], rng.random(1))[0]
        paths.append(((1 - calm) / FAULTY, path))
    ancillas, columns = width_of(steps, trip.n) - trip.n, []
    for weight, path in paths:
        # Single precision is far finer than the sampling error, and twice as fast.
        dtype = np.complex64 if path.any() else complex
        gates = [branches[index][1][j].astype(dtype) for index, j in enumerate(path)]
        for bits in range(1 if sending else 2**ancillas):
            register = _prepared(factors.astype(dtype), trip.n, ancillas, bits)
            _follow(register, steps, gates, trip.k, sending, rng if path.any() else None)
            tensor = np.moveaxis(register.front(reversed(range(trip.k))), -1, trip.k)
            columns.append(np.sqrt(weight) * _narrow(tensor.reshape(2**trip.k * len(factors), -1)))
    return _narrow(np.hstack(columns))


def _prepared(factors: np.ndarray, n: int, ancillas: int, bits: int) -> Register:
    register = Register(factors.T.reshape((2,) * n + (-1,)), reversed(range(n)))
    for index in range(ancillas):
        register.add(np.roll(_ZERO, bits >> index & 1), [n + index])
    return register


def _follow(
    register: Register,
    steps: list[Step],
    gates: list[np.ndarray],
    k: int,
    sending: bool,
    rng: np.random.Generator | None,
) -> None:
    """Apply the gates, and drop each qubit that is not latent as soon as it is done with.

    When sending, that takes a measurement, so it is only done given an `rng`.
    """
    last = {wire: index for index, step in enumerate(steps) for wire in step.wires}
    for index in range(-1, len(steps)):
        if index >= 0:
            register.apply(gates[index], steps[index].wires)
        for wire in [w for w in register.wires if w >= k and last.get(w, -1) == index]:
            if not sending:
                register.remove(_ZERO, wire)
            elif rng and register.tensor.size > SMALL:
                norms = np.array([np.linalg.norm(part) ** 2 for part in register.front([wire])])
                if norms.any():
                    outcome = _quantiles(norms, rng.random(1))[0]
                    scale = float(np.sqrt(norms.sum() / norms[outcome]))
                    register.remove(scale * np.roll(_ZERO, outcome), wire)


def _narrow(columns: np.ndarray) -> np.ndarray:
    """The same C C^dagger from no more columns than rows."""
    if columns.shape[1] <= len(columns):
        return columns
    values, vectors = np.linalg.eigh(columns @ columns.conj().T)
    return vectors * np.sqrt(values.clip(0))
