"""A channel keeps the trace if its Choi state's marginal on the input is maximally mixed.

Matrices are (batch, d, d), with the input, of dimension `inputs`, as their first factor.
"""

import numpy as np

from ketmix.core.arrays import Array, like, namespace
from ketmix.core.linalg import psd_power, trace

STIFFNESS = 2.0
"""Times the counts: the weight of half the squared `excess` marginal in a fit or in the sampler.
The settings' totals give it about one. Whatever is left is removed by `preserving`."""


def _marginal(matrices: Array, inputs: int) -> Array:
    xp, outputs = namespace(matrices), matrices.shape[-1] // inputs
    blocks = matrices.reshape((-1, inputs, outputs, inputs, outputs))
    return xp.sum(xp.linalg.diagonal(xp.permute_dims(blocks, (0, 1, 3, 2, 4))), axis=-1)


def excess(matrices: Array, inputs: int) -> Array:
    """The orthogonal projection onto M (x) I for traceless M, which is zero for a channel."""
    outputs = matrices.shape[-1] // inputs
    first, second = (like(matrices, np.eye(size), matrices.dtype) for size in (inputs, outputs))
    marginal = _marginal(matrices, inputs)
    marginal = (marginal - trace(marginal)[:, None, None] * first / inputs) / outputs
    return (marginal[:, :, None, :, None] * second[:, None, :]).reshape(matrices.shape)


def penalty(matrices: Array, inputs: int, weight: float) -> tuple[Array, Array]:
    """Half of `weight` times the squared traceless marginal, and its gradient."""
    slope = weight * (matrices.shape[-1] // inputs) * excess(matrices, inputs)
    flat = (x.reshape((matrices.shape[0], -1)) for x in (slope, matrices))
    xp = namespace(matrices)
    return xp.real(xp.vecdot(*flat)) / 2, slope


def preserving(matrices: np.ndarray, inputs: int) -> np.ndarray:
    """Choi states of trace one, by K -> K (sum K^dagger K)^(-1/2) on the Kraus operators."""
    if inputs == 1:
        return matrices / trace(matrices)[:, None, None]
    d = matrices.shape[-1]
    # An input that never got through must go somewhere.
    matrices = matrices + 1e-11 * trace(matrices)[:, None, None] * np.eye(d) / d
    scale = np.kron(psd_power(inputs * _marginal(matrices, inputs), -0.5), np.eye(d // inputs))
    return scale @ matrices @ scale
