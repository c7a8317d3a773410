"""What an estimated state and an estimated process share: counts, and intervals from them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property

import numpy as np

from ketmix.core.threads import serial_blas
from ketmix.measurements.counts import Counts
from ketmix.tomography.fit import residuals
from ketmix.tomography.flaws.result import Flaws, corrected
from ketmix.tomography.intervals.estimate import Estimate
from ketmix.tomography.intervals.method import Intervals
from ketmix.tomography.sampling.sampler import Diagnostics

SERIAL_DIM = 32
"""Up to this dimension BLAS gets one thread, since the products are too small to share."""


class Measured:
    """A base for a dataclass with these fields, which `Posterior` describes."""

    counts: Counts
    diagnostics: Diagnostics | None
    widening: float
    flaws: Flaws | None
    sites: tuple[int, ...] | None = None

    @property
    def converged(self) -> bool:
        return self.diagnostics is None or self.diagnostics.converged

    def residuals(self) -> np.ndarray:
        """(settings, outcomes): by how many errors each count exceeds the best fit's.

        Each is the signed root of the count's share of the deviance. The order is `counts.counts`'.
        """
        with self._serial():
            return residuals(corrected(self.counts, self.flaws))

    def _serial(self) -> AbstractContextManager[None]:
        return serial_blas(self.counts.dim <= SERIAL_DIM)

    @cached_property
    def _intervals(self) -> Intervals:
        with self._serial():
            return Intervals(corrected(self.counts, self.flaws), self.widening, self.sites)

    def _from_counts(
        self, find: Callable[[Intervals], Estimate], limits: tuple[float, float] = (0, 1)
    ) -> Estimate:
        with self._serial():
            return replace(find(self._intervals), limits=limits)
