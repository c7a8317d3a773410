"""Functions of (batch, d, d) Choi states J, whose input, of dimension `inputs`, comes first."""

import itertools

import numpy as np

from ketmix.core.arrays import Device
from ketmix.core.linalg import dagger, embedded, partial_trace, projectors, psd_power, trace
from ketmix.measurements import paulis
from ketmix.tomography import functions
from ketmix.tomography.born import Born

MAX_STEPS, GAIN = 200, 1e-4
"""The search for the diamond norm ends when a step gains less than this share."""
TURN = 1e-6
"""Radians, for a finite difference."""


def choi_kets(kraus: np.ndarray) -> np.ndarray:
    """Rows whose `gram` is the Choi state of (..., d_out, d_in) operators."""
    return kraus.mT.reshape(*kraus.shape[:-2], -1) / kraus.shape[-1] ** 0.5


def pauli_names(n: int) -> list[str]:
    return list(map("".join, itertools.product(paulis.LETTERS, repeat=n)))


def transfer_matrices(inputs: int, outputs: int, chois: np.ndarray) -> np.ndarray:
    """R[P, Q] = tr(P channel(Q)) / d_in = tr((Q^T (x) P) J), on these numbers of qubits."""
    site = paulis.matrices(np.arange(4)[:, None])[None]
    values = Born((site.mT,) * inputs + (site,) * outputs, Device())(chois)
    return values.reshape(len(chois), 4**inputs, -1).mT


def unital_block(inputs: int, chois: np.ndarray) -> np.ndarray:
    """The orthogonal projection onto products of traceless operators."""
    dims = inputs, chois.shape[-1] // inputs
    for site in 0, 1:
        chois = chois - embedded(partial_trace(chois, dims, [site]), dims, [site]) / dims[1 - site]
    return chois


def diamond(inputs: int, target: np.ndarray, chois: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half the diamond norm of the difference from the Choi state `target`, and its gradient.

    It is the most of ||X||_1 / 2, where X = (sqrt(s) (x) I) d_in (J - target) (sqrt(s) (x) I), over
    the input states s (Watrous, arXiv:1207.5726). That is concave in s, and greatest where s is the
    input's marginal of |X|, which is iterated. Any s gives a valid tangent.
    """
    dims = inputs, len(target) // inputs
    states = np.tile(np.eye(inputs, dtype=complex), (len(chois), 1, 1)) / inputs
    last = np.zeros(len(chois))
    difference, identity = inputs * (chois - target), np.eye(dims[1])
    for _ in range(MAX_STEPS):
        root = np.kron(psd_power(states, 0.5), identity)
        values, vectors = np.linalg.eigh(root @ difference @ root)
        norms = abs(values).sum(axis=1)
        if (norms - last <= GAIN * norms).all():
            break
        marginal = partial_trace((vectors * abs(values)[:, None]) @ dagger(vectors), dims, [0])
        # The step is taken twice over, as in an over-relaxation, which keeps s positive.
        ratio = marginal @ psd_power(states, -1)
        states, last = ratio @ states @ dagger(ratio) + 1e-14 * np.eye(inputs), norms
        states /= trace(states)[:, None, None]
    turned = root @ vectors
    return norms / 2, inputs / 2 * (turned * np.sign(values)[:, None]) @ dagger(turned)


def rotation(choi: np.ndarray, unitary: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The angles t_P for which V = exp(-i sum_P t_P P / 2) U is nearest, and their slopes.

    The fidelity F = <V|J|V> is stationary there. If J changes, a Newton step moves the angles by
    -H^-1 dg, where g_P = 2 Re <dV/dt_P|J|V> and H_PQ = 2 Re <dV/dt_P|(J - F)|dV/dt_Q>.
    The last value is the least curvature, as the gap in F to the next unitary.
    """
    from scipy.linalg import expm, schur

    d = len(unitary)
    basis = paulis.matrices(paulis.codes(pauli_names(d.bit_length() - 1)[1:]))
    (fidelity,), (nearest,) = functions.bell_fidelity(choi[None])
    column = nearest[:, np.diagonal(nearest).real.argmax()]
    error = column.reshape(d, d).T @ dagger(unitary)
    phases, frame = schur(error * np.exp(-1j * np.angle(np.trace(error))), "complex")
    generator = (frame * np.angle(np.diagonal(phases))) @ dagger(frame)
    angles = -2 * trace(basis @ generator) / d
    steps = angles + TURN * np.vstack([0 * angles, np.eye(len(angles))])
    ket, *moved = choi_kets(expm(-0.5j * np.tensordot(steps, basis, 1)) @ unitary)
    slopes = (np.array(moved) - ket) / TURN
    slopes -= np.outer(slopes @ ket.conj(), ket)
    hessian = 2 * (slopes.conj() @ (choi - fidelity * np.eye(d * d)) @ slopes.T).real
    half = -np.linalg.solve(hessian - 1e-9 * np.eye(len(angles)), slopes)[..., None] * ket.conj()
    return angles, half + dagger(half), float(-2 * np.linalg.eigvalsh(hessian)[-1])


def coherent(ket: np.ndarray, chois: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the best unitary correction would add to the fidelity with the Choi `ket`."""
    values, slopes = functions.bell_fidelity(chois)
    return values - trace(chois @ projectors(ket)), slopes - projectors(ket)
