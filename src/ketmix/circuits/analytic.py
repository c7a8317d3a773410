"""Exact circuits for isometries, by cosine-sine decompositions. Wires go lowest bit first."""

from typing import Any

import numpy as np

from ketmix.circuits.simulate import simulate
from ketmix.core.linalg import complete, dagger

BLOCK_ERROR = 1e-9
"""The Frobenius error allowed in one unitary: a twentieth of `exact.TOLERANCE`."""


def estimated_cnots(inputs: int, width: int) -> int:
    """Roughly the CNOTs that `isometry` takes from `inputs` qubits to `width`."""
    added = width - inputs
    return (2 ** (added + 1) - 1) * (22 * 4**inputs // 48) + added * 2**width


def split(isometry: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A unitary B, angles, and isometries V0 and V1 such that this one is [V0 cos B; V1 sin B]."""
    from scipy.linalg import cossin

    d = isometry.shape[1]
    frames, squares = np.linalg.qr(isometry.reshape(2, -1, d))
    turns, angles, (before, _) = cossin(
        complete(squares.reshape(-1, d), 2 * d), d, d, separate=True
    )
    return before, angles, frames @ np.array(turns)


def rotate(
    circuit: Any,
    axis: str,
    angles: np.ndarray,
    controls: list[int],
    target: int,
    close: bool = True,
) -> None:
    """Rotate `target` by angles[x] when `controls` hold x. Unless `close`, omit the last CNOT."""
    codes = np.arange(len(angles)) ^ (np.arange(len(angles)) >> 1)
    signs = (-1.0) ** np.bitwise_count(codes[:, None] & np.arange(len(angles)))
    for index, angle in enumerate(signs @ angles / len(angles)):
        getattr(circuit, "r" + axis)(angle, target)
        if close or index + 1 < len(angles):
            changed = int(codes[index] ^ codes[(index + 1) % len(angles)])
            circuit.cx(controls[changed.bit_length() - 1], target)


def branch(circuit: Any, angles: np.ndarray, controls: list[int], ancilla: int) -> None:
    """Take a fresh ancilla to cos |0> + sin |1> of angles[x] when `controls` hold x."""
    # Without the last CNOT, cosine and sine trade places in the upper half.
    low, high = angles.reshape(2, -1)
    rotate(circuit, "y", 2 * np.concatenate([low, np.pi / 2 - high]), controls, ancilla, False)


def multiplex(
    circuit: Any,
    unitaries: np.ndarray,
    wires: list[int],
    controls: list[int],
    discarded: bool = False,
) -> None:
    """Apply unitaries[x] to `wires` when `controls` hold x, up to a unitary if `discarded`."""
    from scipy.linalg import schur

    if not controls:
        if not discarded:
            unitary(circuit, unitaries[0], wires)
        return
    first, second = unitaries.reshape(2, -1, *unitaries.shape[1:])
    triangles, after = map(
        np.array, zip(*(schur(x, "complex") for x in first @ dagger(second)), strict=True)
    )
    phases = np.angle(np.linalg.diagonal(triangles))
    *rest, top = controls
    multiplex(circuit, np.exp(0.5j * phases)[..., None] * (dagger(after) @ second), wires, rest)
    rotate(circuit, "z", -phases.ravel(), wires + rest, top)
    multiplex(circuit, after, wires, rest, discarded)


def unitary(circuit: Any, matrix: np.ndarray, wires: list[int]) -> None:
    """Qiskit's decomposition where it is exact; it rounds some nearly special gates."""
    from qiskit.synthesis import qs_decomposition
    from scipy.linalg import cossin

    d, block = len(matrix), qs_decomposition(matrix)
    (built,) = simulate(block, d, d).channel.kraus
    overlap = np.vdot(matrix, built)
    if d == 2 or np.linalg.norm(built - matrix * np.sign(overlap)) < BLOCK_ERROR:
        circuit.compose(block, wires, inplace=True)
        return
    after, angles, before = cossin(matrix, d // 2, d // 2, separate=True)
    multiplex(circuit, np.array(before), wires[:-1], wires[-1:])
    rotate(circuit, "y", 2 * angles, wires[:-1], wires[-1])
    multiplex(circuit, np.array(after), wires[:-1], wires[-1:])


def isometry(
    circuit: Any, matrix: np.ndarray, wires: list[int], ancillas: list[int], discarded: bool = False
) -> None:
    """Apply `matrix` to `wires`, with fresh `ancillas` as the high bits of its rows."""
    stack = matrix[None]
    for level in reversed(range(len(ancillas))):
        before, angles, halves = map(np.array, zip(*map(split, stack), strict=True))
        multiplex(circuit, before, wires, ancillas[level + 1 :])
        branch(circuit, angles.ravel(), wires + ancillas[level + 1 :], ancillas[level])
        stack = halves.reshape(-1, *halves.shape[2:])
    multiplex(circuit, stack, wires, ancillas, discarded)
