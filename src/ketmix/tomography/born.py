"""Born's rule as a linear map from a state to the probability of every cell, site by site.

A cell is one outcome of one setting. Neither map ever forms the effect of a whole cell.
"""

import math
from functools import reduce
from typing import Any

import numpy as np

from ketmix.core.arrays import Array, Device, namespace
from ketmix.core.linalg import normalize, pack, unpack
from ketmix.measurements.apparatus import kron_each

PAIRED = 4
"""Sites are taken together up to this dimension, which makes the products large enough for BLAS."""
WHOLE = 2**14
"""Up to this many entries, the effects of all the sites are one block."""
CACHED = 2**17
"""The numbers in the largest intermediate of `Listed`: a megabyte."""


def _hermitian_basis(d: int) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal real matrices as rows, and which are antisymmetric, and so are taken times i."""
    rows, columns = np.indices((d, d)).reshape(2, -1)
    units = np.eye(d * d)
    return normalize(
        units + np.sign(columns - rows)[:, None] * units[columns * d + rows]
    ), rows > columns


class _Product:
    """The Kronecker product of some real matrices, applied to flat rows one factor at a time."""

    def __init__(self, factors: list[np.ndarray], device: Device, dtype: Any) -> None:
        self._factors = [device.put(factor.astype(dtype)) for factor in factors]

    def __call__(self, x: Array) -> Array:
        *first, last = self._factors
        batch, rest = x.shape
        for factor in first:
            rest //= factor.shape[1]
            x = factor @ x.reshape((-1, factor.shape[1], rest))
        return (x.reshape((-1, rest)) @ last.mT).reshape((batch, -1))

    def adjoint(self, x: Array) -> Array:
        *first, last = self._factors
        batch, rest = x.shape[0], last.shape[1]
        x = x.reshape((-1, last.shape[0])) @ last
        for factor in reversed(first):
            x = factor.mT @ x.reshape((-1, factor.shape[0], rest))
            rest *= factor.shape[1]
        return x.reshape((batch, -1))


class Born:
    """For every product of the sites' measurements, in real arithmetic.

    The state is expanded in products of each block's Hermitian basis. One with k imaginary factors
    is i^k times a real matrix, so it packs to that matrix with the sign + + - - for k mod 4.
    Cells are in grid order: each site's setting and outcome in turn.
    """

    def __init__(
        self, effects: tuple[np.ndarray, ...], device: Device, dtype: type = complex
    ) -> None:
        self._sites = [site.shape[:2] for site in effects]
        self.dim, real = math.prod(site.shape[-1] for site in effects), np.finfo(dtype).dtype
        whole = math.prod(site.size for site in effects) <= WHOLE
        blocks: list[np.ndarray] = []
        for site in reversed(effects):
            flat = site.reshape(-1, *site.shape[2:])
            if blocks and (whole or blocks[0].shape[-1] * flat.shape[-1] <= PAIRED):
                blocks[0] = np.kron(flat, blocks[0])
            else:
                blocks.insert(0, flat)
        self._dims, factors = [block.shape[-1] for block in blocks], list(map(pack, blocks))
        if (n := len(blocks)) > 1:
            bases, imaginary = zip(*map(_hermitian_basis, self._dims), strict=True)
            factors = [factor @ basis.T for factor, basis in zip(factors, bases, strict=True)]
            signs = 1 - (reduce(np.add.outer, [1 * flags for flags in imaginary]).ravel() & 2)
            self._expand, self._signs = (
                _Product([*bases], device, real),
                device.put(signs.astype(real)),
            )
            self._paired = (0, *(1 + site + n * side for site in range(n) for side in (0, 1)))
            self._unpaired = tuple(int(axis) for axis in np.argsort(self._paired))
        self._effects = _Product(factors, device, real)

    def __call__(self, states: Array) -> Array:
        """Hermitian (batch, d, d) to (batch, cells)."""
        x = pack(states)
        if len(self._dims) > 1:
            tensor = namespace(x).permute_dims(x.reshape((-1, *self._dims * 2)), self._paired)
            x = self._expand(tensor.reshape(x.shape)) * self._signs
        return self._effects(x)

    def adjoint(self, weights: Array) -> Array:
        """(batch, cells) to the weighted sums of the effects, (batch, d, d)."""
        x = self._effects.adjoint(weights)
        if len(self._dims) > 1:
            shape = (-1, *(d for d in self._dims for _ in (0, 1)))
            tensor = self._expand.adjoint(x * self._signs).reshape(shape)
            x = namespace(x).permute_dims(tensor, self._unpaired).reshape(x.shape)
        return unpack(x)

    def to_cells(self, table: np.ndarray) -> np.ndarray:
        """(..., settings, outcomes) tables as (..., cells)."""
        n = len(self._sites)
        order = [0, *(1 + site + n * side for site in range(n) for side in (0, 1))]
        tensor = table.reshape(-1, *np.transpose(self._sites).ravel())
        return tensor.transpose(order).reshape(*table.shape[:-2], -1)

    def to_table(self, cells: np.ndarray) -> np.ndarray:
        """The inverse of `to_cells`."""
        n = len(self._sites)
        tensor = cells.reshape(-1, *np.ravel(self._sites))
        tensor = tensor.transpose([0, *range(1, 2 * n, 2), *range(2, 2 * n + 1, 2)])
        return tensor.reshape(*cells.shape[:-1], math.prod(tensor.shape[1 : n + 1]), -1)

    def by_setting(self, cells: np.ndarray) -> np.ndarray:
        """In each of (batch, cells), the sum over its setting."""
        shape = (len(cells), *np.ravel(self._sites))
        sums = cells.reshape(shape)
        for axis in range(2, len(shape), 2):
            sums = sums.sum(axis=axis, keepdims=True)
        return np.broadcast_to(sums, shape).reshape(cells.shape)


class Listed(Born):
    """For the (settings, sites) products that were run, where the whole grid would be far larger.

    The state is expanded in products of each block's Hermitian basis. Every setting then contracts
    one block after another with its own effects, in real numbers. Cells go setting by setting.
    """

    def __init__(
        self,
        effects: tuple[np.ndarray, ...],
        settings: np.ndarray,
        device: Device,
        dtype: type = complex,
    ) -> None:
        blocks: list[np.ndarray] = []
        for site, index in zip(effects, settings.T, strict=True):
            if blocks and blocks[-1].shape[-1] * site.shape[-1] <= PAIRED:
                blocks[-1] = kron_each(blocks[-1], site[index])
            else:
                blocks.append(site[index])
        bases = tuple(unpack(np.eye(block.shape[-1] ** 2))[None] for block in blocks)
        self._coordinates = Born(bases, device, dtype)
        self.dim = self._coordinates.dim
        self._sites = [(len(settings), math.prod(block.shape[1] for block in blocks))]
        real = np.finfo(dtype).dtype
        self._blocks = [device.put(pack(block).astype(real)) for block in blocks]
        self._cached = CACHED if device.xp is np else 2**9 * CACHED

    def _chunks(self, batch: int) -> list[slice]:
        count, outcomes, size = self._blocks[0].shape
        step = max(self._cached * size // (batch * self.dim**2 * outcomes), 4)
        return [slice(start, start + step) for start in range(0, count, step)]

    def __call__(self, states: Array) -> Array:
        xp, batch, (first, *others) = namespace(states), states.shape[0], self._blocks
        coordinates = self._coordinates(states).mT.reshape((first.shape[2], -1))
        found = []
        for rows in self._chunks(batch):
            shape = first[rows].shape[:2]
            x = first[rows].reshape((-1, first.shape[2])) @ coordinates
            for block in others:
                x = x.reshape((*shape, block.shape[2], -1)).mT @ block[rows, None].mT
            found.append(x.reshape((shape[0] * shape[1], batch, -1)))
        return xp.permute_dims(xp.concat(found), (1, 0, 2)).reshape((batch, -1))

    def adjoint(self, weights: Array) -> Array:
        xp, batch, (first, *others) = namespace(weights), weights.shape[0], self._blocks
        weights = xp.permute_dims(weights.reshape((batch, *first.shape[:2], -1)), (1, 2, 0, 3))
        total: Array = 0.0
        for rows in self._chunks(batch):
            x, shape = weights[rows], first[rows].shape[:2]
            for block in reversed(others):
                x = block[rows, None].mT @ x.reshape((*shape, -1, block.shape[1])).mT
            flat = first[rows].reshape((-1, first.shape[2]))
            total = total + flat.mT @ x.reshape((flat.shape[0], -1))
        return self._coordinates.adjoint(total.reshape((-1, batch)).mT)
