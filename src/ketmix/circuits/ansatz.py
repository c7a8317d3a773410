"""Circuits of CZ gates with free rotations between them, and their derivatives."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketmix.core.linalg import dagger
from ketmix.measurements.labels import PAULI_OPERATORS

type Pair = tuple[int, int]

_I, _Y, _Z = (PAULI_OPERATORS[name] for name in "IYZ")
_CZ = np.array([1, 1, 1, -1])


@functools.cache
def index_groups(width: int, wires: tuple[int, ...]) -> np.ndarray:
    """Indices (values of `wires`, first most significant) by (values of the other wires)."""
    tensor = np.arange(2**width).reshape((2,) * width)
    axes = [width - 1 - wire for wire in wires]
    return np.moveaxis(tensor, axes, range(len(axes))).reshape(2 ** len(wires), -1)


def apply(gate: np.ndarray, wires: tuple[int, ...], columns: np.ndarray) -> np.ndarray:
    """`gate` on `wires` of each column; a stack of gates gives a stack of results."""
    groups = index_groups(len(columns).bit_length() - 1, wires)
    moved = gate @ columns[groups].reshape(len(groups), -1)
    result = np.empty((*gate.shape[:-2], *columns.shape), dtype=complex)
    result[..., groups, :] = moved.reshape(*gate.shape[:-2], *groups.shape, -1)
    return result


def _rotations(y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Rz(z) Ry(y) and its derivatives for y and for z, as (..., 3, 2, 2)."""
    tilt = np.cos(y / 2)[..., None, None] * _I - 1j * np.sin(y / 2)[..., None, None] * _Y
    gate = np.exp(-0.5j * z[..., None] * [1, -1])[..., None] * tilt
    return np.stack([gate, gate @ (-0.5j * _Y), (-0.5j * _Z) @ gate], axis=-3)


def _euler(unitaries: np.ndarray) -> np.ndarray:
    """(..., 3) angles (w, y, z) for which each unitary is Rz(z) Ry(y) Rz(w), up to a phase."""
    special = unitaries / np.sqrt(np.linalg.det(unitaries))[..., None, None]
    total, difference = -np.angle(special[..., 0, 0]), np.angle(special[..., 1, 0])
    tilt = 2 * np.arctan2(abs(special[..., 1, 0]), abs(special[..., 0, 0]))
    return np.stack([total - difference, tilt, total + difference], axis=-1)


@dataclass(frozen=True, eq=False)
class Ansatz:
    """Rz, Ry, Rz on each wire; then for each pair a CZ, and Ry, Rz on both of its wires.

    That is every circuit with this layout of CNOTs, since a further Rz commutes through a CZ.
    """

    width: int
    layout: tuple[Pair, ...]
    angles: np.ndarray

    @staticmethod
    def random(width: int, layout: tuple[Pair, ...], rng: np.random.Generator) -> Ansatz:
        return Ansatz(width, layout, rng.uniform(-np.pi, np.pi, 3 * width + 4 * len(layout)))

    def moved(self, angles: np.ndarray) -> Ansatz:
        return Ansatz(self.width, self.layout, angles)

    @functools.cached_property
    def stacks(self) -> tuple[np.ndarray, np.ndarray]:
        """Each gate's matrix stacked on its derivative for each of its angles.

        Those of the wires' first rotations are (width, 4, 2, 2), and the pairs' (CZs, 5, 4, 4).
        """
        first = self.angles[: 3 * self.width].reshape(-1, 3)
        singles = (
            _rotations(first[:, 1], first[:, 2])
            * np.exp(-0.5j * first[:, :1] * [1, -1])[:, None, None]
        )
        singles = np.concatenate(
            [singles[:, :1], singles[:, :1] @ (-0.5j * _Z), singles[:, 1:]], axis=1
        )
        rest = self.angles[3 * self.width :].reshape(-1, 2, 2)
        both = _rotations(rest[..., 0], rest[..., 1])
        left, right = both[:, 0, [0, 1, 2, 0, 0]], both[:, 1, [0, 0, 0, 1, 2]]
        products = left[..., :, None, :, None] * right[..., None, :, None, :]
        return singles, products.reshape(-1, 5, 4, 4) * _CZ

    @property
    def wires(self) -> list[tuple[int, ...]]:
        """Those of each gate: the first rotations, and then the pairs."""
        return [*((wire,) for wire in range(self.width)), *self.layout]

    @functools.cached_property
    def gates(self) -> list[tuple[tuple[int, ...], np.ndarray]]:
        return list(zip(self.wires, [*self.stacks[0], *self.stacks[1]], strict=True))

    def rotations(self) -> tuple[np.ndarray, np.ndarray]:
        """The (width, 2, 2) first rotations, and the (CZs, 2, 2, 2) two after each CZ."""
        rest = self.angles[3 * self.width :].reshape(-1, 2, 2)
        return self.stacks[0][:, 0].copy(), _rotations(rest[..., 0], rest[..., 1])[:, :, 0]

    def last_rotation(self, wire: int, cz: int, first: np.ndarray, after: np.ndarray) -> np.ndarray:
        """A view of the one of these `rotations` that `wire` last had before that CZ."""
        earlier = [i for i in range(cz) if wire in self.layout[i]]
        return after[earlier[-1], self.layout[earlier[-1]].index(wire)] if earlier else first[wire]

    @staticmethod
    def from_rotations(layout: tuple[Pair, ...], first: np.ndarray, after: np.ndarray) -> Ansatz:
        """The inverse of `rotations`, for any unitaries, up to a phase."""
        pending, rest = np.zeros(len(first)), np.zeros((len(layout), 2, 2))
        euler = _euler(after)
        for index, pair in reversed(list(enumerate(layout))):
            # The first Rz of a rotation passes back through the CZ, into the rotation before.
            rest[index] = euler[index, :, 1:]
            rest[index, :, 1] += pending[list(pair)]
            pending[list(pair)] = euler[index, :, 0]
        start = _euler(first)
        start[:, 2] += pending
        return Ansatz(len(first), layout, np.concatenate([start.ravel(), rest.ravel()]))

    @property
    def depth(self) -> int:
        """In CZs."""
        clocks = [0] * self.width
        for a, b in self.layout:
            clocks[a] = clocks[b] = 1 + max(clocks[a], clocks[b])
        return max(clocks)

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        for wires, gate in self.gates:
            columns = apply(gate[0], wires, columns)
        return columns

    def inverse(self, columns: np.ndarray) -> np.ndarray:
        for wires, gate in reversed(self.gates):
            columns = apply(dagger(gate[0]), wires, columns)
        return columns

    def without(self, index: int) -> Ansatz:
        layout = self.layout[:index] + self.layout[index + 1 :]
        return Ansatz(
            self.width, layout, np.delete(self.angles, 3 * self.width + 4 * index + np.arange(4))
        )

    def inserted(self, index: int, pair: Pair, angles: Any = (0, 0, 0, 0)) -> Ansatz:
        layout = (*self.layout[:index], pair, *self.layout[index:])
        return Ansatz(
            self.width, layout, np.insert(self.angles, 3 * self.width + 4 * index, angles)
        )

    def widened(self, width: int) -> Ansatz:
        return Ansatz(
            width,
            self.layout,
            np.insert(self.angles, 3 * self.width, np.zeros(3 * (width - self.width))),
        )

    def jacobian(self, columns: np.ndarray, first_row: int = 0) -> np.ndarray:
        """The derivative for each angle of the output, from `first_row` on."""
        slopes = []
        for wires, gate in self.gates:
            stack = apply(gate, wires, columns)
            columns = stack[0]
            slopes.append(stack[1:])
        rest = np.eye(len(columns), dtype=complex)[:, first_row:]
        for index, (wires, gate) in reversed(list(enumerate(self.gates))):
            slopes[index] = rest.T @ slopes[index]
            rest = apply(gate[0].T, wires, rest)
        return np.concatenate(slopes)

    def pull_back(self, columns: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The derivative for each angle of 2 Re <gradient, output>, for the output `columns`."""
        slopes = []
        for wires, gate in reversed(self.gates):
            groups = index_groups(self.width, wires)
            columns = apply(dagger(gate[0]), wires, columns)
            local = (
                gradient[groups].reshape(len(groups), -1).conj()
                @ columns[groups].reshape(len(groups), -1).T
            )
            slopes.append(2 * (gate[1:] * local).sum(axis=(1, 2)).real)
            gradient = apply(dagger(gate[0]), wires, gradient)
        return np.concatenate(slopes[::-1])

    def circuit(self) -> Any:
        """The gates as a Qiskit circuit, with each CZ as a CNOT between Hadamards."""
        from qiskit import QuantumCircuit

        circuit = QuantumCircuit(self.width)
        for wire, (before, y, z) in enumerate(self.angles[: 3 * self.width].reshape(-1, 3)):
            circuit.u(y, z, before, wire)
        for pair, angles in zip(
            self.layout, self.angles[3 * self.width :].reshape(-1, 2, 2), strict=True
        ):
            circuit.h(pair[1])
            circuit.cx(*pair)
            circuit.h(pair[1])
            for wire, (y, z) in zip(pair, angles, strict=True):
                circuit.u(y, z, 0, wire)
        return circuit


def least_squares(
    ansatz: Ansatz,
    residual: Callable[[Ansatz], np.ndarray],
    jacobian: Callable[[Ansatz], np.ndarray],
    steps: int,
    enough: float,
    stall: float,
) -> tuple[Ansatz, float, int]:
    """Levenberg-Marquardt: the best ansatz, its squared residual and the steps taken.

    It stops at `enough`, or when two steps gain less than the fraction `stall`. SciPy's version
    factors the Jacobian by QR, many times slower at these sizes than the normal equations.
    """
    error = residual(ansatz).ravel().view(float)
    history, damping = [error @ error], 0.3
    while len(history) <= steps and history[-1] > enough:
        slopes = jacobian(ansatz).reshape(len(ansatz.angles), -1).view(float)
        normal, gradient = slopes @ slopes.T, slopes @ error
        for _ in range(8):
            ridge = damping * history[-1] * np.eye(len(normal))
            trial = ansatz.moved(
                ansatz.angles
                - np.linalg.solve(normal + ridge + 1e-14 * np.eye(len(normal)), gradient)
            )
            new = residual(trial).ravel().view(float)
            if new @ new < history[-1]:
                ansatz, error, damping = trial, new, damping / 3
                break
            damping *= 4
        history.append(error @ error)
        if len(history) > 3 and history[-1] > (1 - stall) * history[-3]:
            break
    return ansatz, float(history[-1]), len(history) - 1
