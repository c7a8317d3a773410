"""A log-density that is put together from blocks of parameters.

With each block b mapping its coordinates x_b to a quantity q_b, the energy, which is minus the
log-density, is

    U(x) = L(q_1, q_2, ...) + sum_b P_b(x_b).

L couples the blocks, as a likelihood does. P_b is a block's own prior and Jacobian.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Protocol

from ketmix.core.arrays import Array, namespace

type Finish = Callable[[Array, Array], tuple[Array, Array]]
"""From the energy so far and dL/dq, to that energy plus P and the gradient of L + P for x."""
type Coupling = Callable[[Sequence[Array], bool], tuple[Array, Sequence[Array]]]
"""From the quantities, and whether the value is wanted, to L and each dL/dq."""


class Block(Protocol):
    size: int

    def __call__(self, point: Array, value: bool) -> tuple[Array, Finish]:
        """The quantity at (chains, size) coordinates. Without `value`, energies are None."""


class Energy:
    """U and its gradient, for (chains, size) points that hold each block's coordinates in turn."""

    def __init__(self, blocks: Sequence[Block], coupling: Coupling) -> None:
        self.blocks, self.coupling = blocks, coupling
        edges = [0, *accumulate(block.size for block in blocks)]
        self.size, self.slices = edges[-1], [slice(*pair) for pair in pairwise(edges)]

    def __call__(self, point: Array, value: bool = True) -> tuple[Array, Array]:
        parts = [b(point[:, part], value) for b, part in zip(self.blocks, self.slices, strict=True)]
        energy, forces = self.coupling([quantity for quantity, _ in parts], value)
        slopes = []
        for (_, finish), force in zip(parts, forces, strict=True):
            energy, slope = finish(energy, force)
            slopes.append(slope)
        return energy, slopes[0] if len(slopes) == 1 else namespace(point).concat(slopes, axis=1)
