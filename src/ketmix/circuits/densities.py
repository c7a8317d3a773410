"""The exact fidelity of a noisy round trip, from operators in the Pauli basis.

With E and D the noisy encoder and decoder, both E and the adjoint of D take the n qubits to the
latent ones, and a pure state keeps tr(D^dagger(psi) E(psi)).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ketmix.circuits.noise import PAULIS, Step
from ketmix.core.ensemble import Term
from ketmix.core.linalg import gram

CHUNK = 2**20
"""Entries of operators held at a time."""

_IDENTITY, _ZERO = np.array([2**0.5, 0, 0, 0]), np.array([1, 0, 0, 1]) / 2**0.5
_TO_ENTRIES = PAULIS.reshape(4, 4).T


@dataclass(frozen=True, eq=False)
class Trip:
    """A noisy round trip, as two lists of steps that lead from the n qubits to the latent k.

    sending: the encoder. Its ancillas start in |0>, and what is not latent is traced out.
    receiving: the decoder's adjoint. Its ancillas start as I, and the rest is projected on |0>.
    """

    n: int
    k: int
    sending: list[Step]
    storage: list[Step]
    receiving: list[Step]

    @property
    def width(self) -> int:
        return width_of(self.sending + self.receiving, self.n)


def width_of(steps: list[Step], n: int) -> int:
    return max([n, *(max(step.wires) + 1 for step in steps)])


class Register:
    """A tensor with an axis for each of `wires`, and a last one that nothing acts on."""

    def __init__(self, tensor: np.ndarray, wires: Iterable[int]) -> None:
        self.tensor, self.wires = tensor, list(wires)

    def front(self, wires: Iterable[int]) -> np.ndarray:
        """Move these wires' axes to the front, and return a view of the tensor."""
        first = list(wires)
        axes = [self.wires.index(wire) for wire in first]
        self.tensor = np.moveaxis(self.tensor, axes, range(len(axes)))
        self.wires = first + [wire for wire in self.wires if wire not in first]
        return self.tensor

    def apply(self, matrix: np.ndarray, wires: Sequence[int]) -> None:
        tensor = self.front(wires)
        self.tensor = (matrix @ tensor.reshape(len(matrix), -1)).reshape(tensor.shape)

    def add(self, vector: np.ndarray, wires: Iterable[int]) -> None:
        """Start, as `vector`, those of the wires that are not yet there."""
        for wire in wires:
            if wire not in self.wires:
                self.tensor = np.multiply.outer(vector, self.tensor)
                self.wires.insert(0, wire)

    def remove(self, vector: np.ndarray, wire: int) -> None:
        self.tensor = np.tensordot(vector, self.front([wire]), 1)
        del self.wires[0]


def work(trip: Trip, terms: list[Term]) -> float:
    """About how many entries of operators `fidelity` updates."""
    steps = len(trip.sending) + len(trip.receiving) + 2 * trip.n
    if _few_kets(trip, terms):
        return float(sum(len(term.weights) for term in terms) * steps * 4**trip.width)
    # An entry of a large matrix product costs about a tenth of an entry of a step.
    vectors = sum(term.before[..., 0].size for term in terms)
    return float(4**trip.k * (steps * 4**trip.width + vectors * 4**trip.n / 10))


def fidelity(trip: Trip, terms: list[Term]) -> float:
    """Follow each state, or each latent Pauli operator if those are fewer."""
    return _by_states(trip, terms) if _few_kets(trip, terms) else _by_latents(trip, terms)


def stored(storage: list[Step], terms: list[Term]) -> float:
    """The fidelity under one channel on each wire.

    The Kraus operators are products, so every tr(rho K) comes from one linear map on each wire.
    """
    n, total = len(storage), 0.0
    for term in terms:
        for piece in _pieces(len(term.weights), n):
            register = _coefficients(gram(term.before[piece]), n)
            for step in storage:
                if term.after is None:
                    register.apply(_traces(step), step.wires)
                else:
                    register.apply(step.transfer, step.wires)
            moved = _flat(register, n)
            other = moved
            if term.after is not None:
                other = _flat(_coefficients(gram(term.after[piece]), n), n)
            total += np.vecdot(other.T, moved.T).real @ term.weights[piece]
    return float(total)


def _traces(step: Step) -> np.ndarray:
    """tr(K_j s_i) for a one-qubit channel's Kraus operators, padded to four."""
    chances, operators = step.branches
    traces = np.einsum("j,jab,iba->ji", np.sqrt(chances), operators, PAULIS)
    return np.pad(traces, [(0, 4 - len(traces)), (0, 0)])


def _few_kets(trip: Trip, terms: list[Term]) -> bool:
    kets = all(term.after is None and term.before.shape[1] == 1 for term in terms)
    return kets and sum(len(term.weights) for term in terms) < 4**trip.k


def _by_states(trip: Trip, terms: list[Term]) -> float:
    total = 0.0
    for term in terms:
        for piece in _pieces(len(term.weights), trip.width):
            states = _flat(_coefficients(gram(term.before[piece]), trip.n), trip.n)
            sent = _run(states, trip.sending + trip.storage, _ZERO, _IDENTITY, trip.k)
            wanted = _run(states, trip.receiving, _IDENTITY, _ZERO, trip.k)
            total += np.vecdot(sent.T, wanted.T) @ term.weights[piece]
    return float(total)


def _by_latents(trip: Trip, terms: list[Term]) -> float:
    """The round trip is rho -> sum_L tr(A_L rho) B_L, with A_L = E^dagger(s_L), B_L = D(s_L)."""
    undone = [step.adjoint() for step in reversed(trip.sending + trip.storage)]
    decoder = [step.adjoint() for step in reversed(trip.receiving)]
    total = 0.0
    for piece in _pieces(4**trip.k, trip.width):
        latents = np.eye(4**trip.k, piece.stop - piece.start, -piece.start)
        asked = _matrices(_run(latents, undone, _IDENTITY, _ZERO, trip.n), trip.n)
        made = _matrices(_run(latents, decoder, _ZERO, _IDENTITY, trip.n), trip.n)
        total += sum(_added(t, a, b) for a, b in zip(asked, made, strict=True) for t in terms)
    return total


def _added(term: Term, asked: np.ndarray, made: np.ndarray) -> float:
    """The weighted sum of tr(P A P B), or with `after` of tr(P A) tr(Q B)."""

    def moved(factors: np.ndarray, operator: np.ndarray) -> np.ndarray:
        return (factors.reshape(-1, len(operator)) @ operator.T).reshape(factors.shape)

    if term.after is None:
        first, second = (term.before.conj() @ moved(term.before, x).mT for x in (asked, made))
        return float((first * second.mT).sum(axis=(1, 2)).real @ term.weights)
    first = np.vecdot(term.before, moved(term.before, asked)).sum(axis=1)
    second = np.vecdot(term.after, moved(term.after, made)).sum(axis=1)
    return float((first * second).real @ term.weights)


def _run(
    columns: np.ndarray, steps: list[Step], start: np.ndarray, end: np.ndarray, kept: int
) -> np.ndarray:
    """Operators on the first wires, through `steps`, to operators on the first `kept`.

    Other wires begin as `start` when first used, and are contracted with `end` after their last.
    """
    given = (len(columns).bit_length() - 1) // 2
    register = Register(columns.reshape((4,) * given + (-1,)), reversed(range(given)))
    last = {wire: index for index, step in enumerate(steps) for wire in step.wires}
    for wire in set(range(kept, given)) - set(last):
        register.remove(end, wire)
    for index, step in enumerate(steps):
        register.add(start, step.wires)
        register.apply(step.transfer, step.wires)
        for wire in step.wires:
            if wire >= kept and last[wire] == index:
                register.remove(end, wire)
    register.add(start, range(kept))
    return _flat(register, kept)


def _pieces(count: int, width: int) -> Iterator[slice]:
    size = max(CHUNK // 4**width, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def _flat(register: Register, n: int) -> np.ndarray:
    return register.front(reversed(range(n))).reshape(4**n, -1)


def _coefficients(matrices: np.ndarray, n: int) -> Register:
    """Hermitian (count, 2^n, 2^n) matrices in the Pauli basis."""
    axes = [1 + axis + half for axis in range(n) for half in (0, n)]
    tensor = matrices.reshape((-1,) + (2,) * 2 * n).transpose(*axes, 0)
    register = Register(tensor.reshape((4,) * n + (-1,)), reversed(range(n)))
    for wire in range(n):
        register.apply(_TO_ENTRIES.conj().T, [wire])
    return Register(register.tensor.real, register.wires)


def _matrices(columns: np.ndarray, n: int) -> np.ndarray:
    """The inverse of `_coefficients`."""
    register = Register(columns.reshape((4,) * n + (-1,)), reversed(range(n)))
    for wire in range(n):
        register.apply(_TO_ENTRIES, [wire])
    tensor = _flat(register, n).reshape((2,) * 2 * n + (-1,))
    return tensor.transpose(2 * n, *range(0, 2 * n, 2), *range(1, 2 * n, 2)).reshape(-1, 2**n, 2**n)
