"""Born's rule as a linear map from a state to the probability of every cell, site by site.

A cell is one outcome of one setting. Neither map ever forms the effect of a whole cell.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from ketmix.core import checks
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

    The sites are cut in two. With the state as a real matrix C in the halves' Hermitian bases, and
    a setting's effects on them as the rows of A and B, its probabilities are A C B^T. Cells go
    setting by setting.
    """

    def __init__(
        self,
        effects: tuple[np.ndarray, ...],
        settings: np.ndarray,
        device: Device,
        dtype: type = complex,
    ) -> None:
        dims = np.cumprod([site.shape[-1] for site in effects])
        cut, real = max(int((dims**2 <= dims[-1]).sum()), 1), np.finfo(dtype).dtype
        sizes = [
            math.prod(site[0].size for site in half) for half in (effects[:cut], effects[cut:])
        ]
        checks.memory("these settings", 48 * len(settings) * max(sizes))
        picked = [site[index] for site, index in zip(effects, settings.T, strict=True)]
        self._first, self._second = halves = [
            device.put(pack(reduce(kron_each, half)).astype(real))
            for half in (picked[:cut], picked[cut:])
        ]
        bases = tuple(unpack(np.eye(half.shape[2]))[None] for half in halves)
        self._coordinates, self.dim = Born(bases, device, dtype), int(dims[-1])
        self._sites = [(len(settings), self._first.shape[1] * self._second.shape[1])]
        self._cached = CACHED if device.xp is np else 2**9 * CACHED

    def _chunks(self, batch: int) -> Iterator[tuple[slice, Array, Array]]:
        count, outcomes, size = self._first.shape
        step = max(self._cached // (batch * outcomes * self._second.shape[2]), 16)
        for rows in (slice(start, start + step) for start in range(0, count, step)):
            yield rows, self._first[rows].reshape((-1, size)), self._second[rows]

    def __call__(self, states: Array) -> Array:
        xp, batch, size = namespace(states), states.shape[0], self._first.shape[2]
        matrices = self._coordinates(states).reshape((batch, size, -1))
        found = [
            (first @ matrices).reshape((batch, len(second), -1, second.shape[2])) @ second.mT
            for _, first, second in self._chunks(batch)
        ]
        return xp.concat(found, axis=1).reshape((batch, -1))

    def adjoint(self, weights: Array) -> Array:
        batch = weights.shape[0]
        tables = weights.reshape((batch, *self._first.shape[:2], -1))
        total: Array = 0.0
        for rows, first, second in self._chunks(batch):
            total = total + first.mT @ (tables[:, rows] @ second).reshape((batch, len(first), -1))
        return self._coordinates.adjoint(total.reshape((batch, -1)))
