"""A subsystem's intervals, where it has no counts of its own."""

import math
from dataclasses import dataclass

import numpy as np

from ketmix.core.linalg import embedded, partial_trace
from ketmix.tomography.intervals.extremes import Tangents


@dataclass(frozen=True)
class Subsystem:
    """The `sites` of a system of `dims`. A partial trace keeps a function's bend."""

    dims: tuple[int, ...]
    sites: tuple[int, ...]

    @property
    def dim(self) -> int:
        return math.prod(self.dims[site] for site in self.sites)

    @property
    def whole(self) -> bool:
        return self.sites == tuple(range(len(self.dims)))

    def down(self, states: np.ndarray) -> np.ndarray:
        return states if self.whole else partial_trace(states, self.dims, self.sites)

    def up(self, operators: np.ndarray) -> np.ndarray:
        return operators if self.whole else embedded(operators, self.dims, self.sites)

    def lifted(self, tangents: Tangents) -> Tangents:
        """A function of the subsystem, as one of the whole."""

        def function(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = tangents(self.down(states))
            return values, self.up(gradients)

        return function
