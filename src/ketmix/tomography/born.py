"""Born's rule as a linear map from a state to the probability of every cell, site by site.

A cell is one outcome of one setting. Neither map ever forms the effect of a whole cell.
"""

import math

import numpy as np

from ketmix.core.arrays import Array, Device, as_complex, as_real, namespace
from ketmix.core.linalg import pack, unpack
from ketmix.measurements.apparatus import kron_each

PAIRED = 4
"""Sites are taken together up to this dimension, which makes the products large enough for BLAS."""
CACHED = 2**17
"""The numbers in the largest intermediate of `Listed`: a megabyte."""


class Born:
    """For every product of the sites' measurements.

    Cells are in grid order: each site's setting and outcome in turn.
    """

    def __init__(
        self, effects: tuple[np.ndarray, ...], device: Device, dtype: type = complex
    ) -> None:
        self._sites = [site.shape[:2] for site in effects]
        blocks: list[np.ndarray] = []
        for site in effects:
            flat = site.reshape(-1, *site.shape[2:])
            if blocks and blocks[-1].shape[-1] * flat.shape[-1] <= PAIRED:
                blocks[-1] = np.kron(blocks[-1], flat)
            else:
                blocks.append(flat)
        self._dims = [block.shape[-1] for block in blocks]
        self.dim = math.prod(self._dims)
        flats: list[np.ndarray] = [b.reshape(len(b), -1).astype(dtype) for b in blocks]
        *first, last = flats
        self._forward = [device.put(block.conj()) for block in first]
        self._backward = [device.put(block.T) for block in first]
        self._last = as_real(device.put(last))
        n = len(blocks)
        self._paired = (0, *(1 + site + n * side for site in range(n) for side in (0, 1)))
        self._unpaired = tuple(int(axis) for axis in np.argsort(self._paired))

    def __call__(self, states: Array) -> Array:
        """(batch, d, d) to (batch, cells)."""
        batch = states.shape[0]
        x = states.reshape((batch, *self._dims, *self._dims))
        x, rest = namespace(x).permute_dims(x, self._paired), self.dim**2
        for block in self._forward:
            rest //= block.shape[1]
            x = block @ x.reshape((-1, block.shape[1], rest))
        return (as_real(x.reshape((-1,))).reshape((-1, 2 * rest)) @ self._last.mT).reshape(
            (batch, -1)
        )

    def adjoint(self, weights: Array) -> Array:
        """(batch, cells) to the weighted sums of the effects, (batch, d, d)."""
        batch = weights.shape[0]
        x = as_complex(weights.reshape((-1, self._last.shape[0])) @ self._last)
        rest = x.shape[1]
        for block in reversed(self._backward):
            x = block @ x.reshape((-1, block.shape[1], rest))
            rest *= block.shape[0]
        x = x.reshape((batch, *(d for d in self._dims for _ in (0, 1))))
        return namespace(x).permute_dims(x, self._unpaired).reshape((batch, self.dim, self.dim))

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
        self._expand = Born(bases, device, dtype)
        self.dim = self._expand.dim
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
        coordinates = self._expand(states).mT.reshape((first.shape[2], -1))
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
        return self._expand.adjoint(total.reshape((-1, batch)).mT)
