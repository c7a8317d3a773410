"""Linear algebra on stacks of matrices. The leading axes are batch axes throughout."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from array_api_compat import is_torch_array

from ketmix.core.arrays import Array, as_complex, like, namespace

RANK_TOLERANCE = 1e-13
"""Eigenvalues below this fraction of the largest are rounding noise."""


def dagger(matrix: Array) -> Array:
    return namespace(matrix).conj(matrix).mT


def trace(matrix: Array) -> Array:
    """The real part of the trace."""
    xp = namespace(matrix)
    return xp.sum(xp.real(xp.linalg.diagonal(matrix)), axis=-1)


def projectors(kets: Array) -> Array:
    return kets[..., :, None] * namespace(kets).conj(kets)[..., None, :]


def gram(factors: Array) -> Array:
    """The sum of |f><f| over the rows f of `factors`."""
    if factors.shape[-2] == 1:
        return projectors(factors[..., 0, :])
    return factors.mT @ namespace(factors).conj(factors)


def partial_trace(matrices: np.ndarray, dims: Sequence[int], kept: Sequence[int]) -> np.ndarray:
    """What is left on the sites `kept`, in that order."""
    order = [*kept, *(site for site in range(len(dims)) if site not in kept)]
    size, d = math.prod(dims[site] for site in kept), matrices.shape[-1]
    tensor = permuted(matrices, dims, order).reshape(*matrices.shape[:-2], *(size, d // size) * 2)
    return np.einsum("...axbx->...ab", tensor, order="C")


def embedded(operators: np.ndarray, dims: Sequence[int], sites: Sequence[int]) -> np.ndarray:
    """`operators` on `sites` and the identity elsewhere: the adjoint of `partial_trace`."""
    order = [*sites, *(site for site in range(len(dims)) if site not in sites)]
    whole = np.kron(operators, np.eye(math.prod(dims) // operators.shape[-1]))
    return permuted(whole, [dims[site] for site in order], np.argsort(order).tolist())


def permuted(matrices: np.ndarray, dims: Sequence[int], order: Sequence[int]) -> np.ndarray:
    """The same operators with their sites in this `order`."""
    axes = [0, *(1 + side + site for side in (0, len(dims)) for site in order)]
    return matrices.reshape(-1, *dims, *dims).transpose(axes).reshape(matrices.shape)


def pack(hermitian: Array) -> Array:
    """Hermitian (..., d, d) to real (..., d * d), such that tr(a b) = pack(a) . pack(b)."""
    xp = namespace(hermitian)
    return (xp.real(hermitian) + xp.imag(hermitian)).reshape((*hermitian.shape[:-2], -1))


def packed_gram(factors: np.ndarray) -> np.ndarray:
    """pack(gram(factors)), in real arithmetic."""
    x, y = factors.real, factors.imag
    square = np.concatenate([x + y, y - x], axis=-2).mT @ np.concatenate([x, y], axis=-2)
    return square.reshape(*factors.shape[:-2], -1)


def unpack(packed: Array) -> Array:
    """The inverse of `pack`, extended linearly to complex input."""
    d = math.isqrt(packed.shape[-1])
    square = packed.reshape((*packed.shape[:-1], d, d))
    return (0.5 + 0.5j) * square + (0.5 - 0.5j) * square.mT


def eigh_descending(hermitian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(hermitian)
    return values[..., ::-1], vectors[..., ::-1]


def onto_simplex(values: np.ndarray, total: float) -> np.ndarray:
    """The nearest non-negative rows that sum to `total`, for rows in descending order."""
    shifts = (np.cumsum(values, axis=-1) - total) / np.arange(1, values.shape[-1] + 1)
    return (values - shifts.max(axis=-1, keepdims=True, initial=-np.inf)).clip(0)


def support(eigenvalues: Array) -> Array:
    """Which eigenvalues of a positive matrix are more than rounding noise."""
    xp = namespace(eigenvalues)
    return eigenvalues > RANK_TOLERANCE * xp.max(eigenvalues, axis=-1, keepdims=True)


def psd_power(matrix: Array, power: float) -> Array:
    """A power of a positive matrix on its support, and zero on its kernel."""
    xp = namespace(matrix)
    values, vectors = xp.linalg.eigh(matrix)
    kept = support(values)
    scale = xp.where(kept, values, xp.ones_like(values)) ** power * kept
    return (vectors * scale[..., None, :]) @ dagger(vectors)


def factorize(matrices: np.ndarray) -> np.ndarray:
    """Rows whose `gram` is each positive matrix, as few as the highest rank allows."""
    values, vectors = eigh_descending(matrices)
    kept = support(values)
    rank = max(int(kept.sum(axis=-1).max()), 1)
    return (vectors * np.sqrt(values * kept)[..., None, :]).mT[..., :rank, :].copy()


def ginibre(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Independent complex normal entries with unit variance."""
    return as_complex(rng.normal(scale=math.sqrt(0.5), size=(*shape[:-1], 2 * shape[-1])))


def normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def haar_isometries(rng: np.random.Generator, *shape: int) -> np.ndarray:
    q, r = np.linalg.qr(ginibre(rng, *shape))
    return q * np.sign(np.linalg.diagonal(r))[..., None, :]


def nearest_isometry(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def inverse_cholesky(positive: Array) -> Array:
    """The inverse of the lower triangular L with L L^dagger = `positive`.

    Only NumPy raises for a matrix that is not positive. The others give NaN, since to raise they
    would have to wait for the GPU.
    """
    xp = namespace(positive)
    if not is_torch_array(positive):
        return xp.linalg.inv(xp.linalg.cholesky(positive))
    lower, failed = xp.linalg.cholesky_ex(positive)
    identity = xp.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
    inverse = xp.linalg.solve_triangular(lower, identity, upper=False)
    return inverse.masked_fill(failed[..., None, None] != 0, math.nan)


class Orthonormalizer:
    """Gram-Schmidt on the columns of tall matrices, with the chain rule through it.

    It goes by Cholesky, which is unaffected by the columns' scales, so those are free to serve
    as a preconditioner.
    """

    def __init__(self, columns: int, reference: Array) -> None:
        upper = np.triu(np.ones((columns, columns))) - 0.5 * np.eye(columns)
        self._upper = like(reference, upper, reference.dtype)

    def __call__(self, matrix: Array) -> tuple[Array, Callable[[Array], Array]]:
        inverse = inverse_cholesky(dagger(matrix) @ matrix)
        isometry = matrix @ dagger(inverse)

        def pull_back(gradient: Array) -> Array:
            half = (dagger(isometry) @ gradient) * self._upper
            return (gradient - isometry @ (half + dagger(half))) @ inverse

        return isometry, pull_back


class Complement:
    """An orthonormal basis of what the columns of a (d, s) isometry leave out, never formed.

    With the isometry's columns rotated so that its top block T is positive, and B the rest,
    the basis is the columns of [-B^dagger; I - B (I + T)^-1 B^dagger].
    """

    def __init__(self, isometry: np.ndarray) -> None:
        s = isometry.shape[1]
        left, values, right = np.linalg.svd(isometry[:s])
        self._bottom = isometry[s:] @ dagger(left @ right)
        self._inverse = (left / (1 + values)) @ dagger(left)

    def coordinates(self, vectors: np.ndarray) -> np.ndarray:
        """Rows of length d to their d - s coordinates in the basis."""
        s = len(self._inverse)
        top, rest = vectors[..., :s], vectors[..., s:]
        return rest - (top + rest @ self._bottom.conj() @ self._inverse.T) @ self._bottom.T

    def vectors(self, coordinates: np.ndarray) -> np.ndarray:
        """Rows of d - s coordinates to the vectors that they stand for."""
        top = coordinates @ self._bottom.conj()
        return np.concatenate([-top, coordinates - top @ self._inverse.T @ self._bottom.T], -1)


def complete(isometry: np.ndarray, columns: int) -> np.ndarray:
    """`isometry` with orthonormal columns added, up to `columns` in all."""
    d, s = isometry.shape
    if columns == s:
        return isometry
    return np.hstack([isometry, Complement(isometry).vectors(np.eye(columns - s, d - s)).T])
