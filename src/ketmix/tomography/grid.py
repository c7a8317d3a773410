"""Counts laid out densely, as the likelihood of a whole state needs them."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from ketmix.core import checks
from ketmix.measurements.counts import Counts, check_size

MAX_CELLS = 2**22
"""The most outcomes over all settings, unmeasured ones of the grid included. 6^8 fits."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Every product of the sites' measurements, whether it was run or not.

    effects: for each site, (settings, outcomes, d, d) operators, with readout error multiplied in.
    counts, exposure, background: (settings, outcomes) arrays. A cell expects
        rate * exposure * tr(effect rho) + background counts.
    multinomial: whether each setting's total was fixed, and is its exposure.
    tallies: those of a readout calibration.
    """

    effects: tuple[np.ndarray, ...]
    counts: np.ndarray
    exposure: np.ndarray
    background: np.ndarray
    multinomial: bool
    dims: tuple[int, ...]
    tallies: np.ndarray | None = None

    @classmethod
    def of(cls, data: Counts) -> Self:
        tally, apparatus = data.tally, data.apparatus
        check_size(data.dims)
        effects, confusion = apparatus.effects, apparatus.confusion
        if confusion is not None and apparatus.sizes == confusion.shape[1:2] * len(confusion):
            effects, confusion = tuple(map(_misread, confusion, effects)), None
        choices, outcomes = [len(site) for site in effects], math.prod(apparatus.sizes)
        size, used = math.prod(choices), len(tally.settings)
        # A product grid costs about four operations a cell, and a setting of its own d^2.
        sparse = 4 * size > used * data.dim**2 or size * outcomes > MAX_CELLS
        if len(effects) > 1 and (sparse or confusion is not None):
            _check_cells(used * outcomes)
            checks.memory("these settings", 64 * used * outcomes * data.dim**2)
            picked = [site[index] for site, index in zip(effects, tally.settings.T, strict=True)]
            effects = (np.array([reduce(np.kron, row) for row in zip(*picked, strict=True)]),)
            size, places = used, np.arange(used)
        else:
            _check_cells(size * outcomes)
            places = np.ravel_multi_index(tuple(tally.settings.T), choices)
        if confusion is not None:
            effects = (_misread(reduce(np.kron, confusion), effects[0]),)

        def spread(values: np.ndarray) -> np.ndarray:
            table = np.zeros((size, values.size // used))
            np.add.at(table, places, values.reshape(used, -1))
            return np.broadcast_to(table, (size, outcomes))

        return cls(
            effects,
            spread(data.counts),
            spread(tally.shots if tally.exposure is None else tally.exposure),
            spread(np.zeros(used) if tally.background is None else tally.background),
            tally.multinomial,
            data.dims,
            apparatus.tallies,
        )

    @property
    def dim(self) -> int:
        return math.prod(self.dims)

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def freedom(self) -> int:
        """At most how many independent numbers about the state were measured."""
        ranks = [
            np.linalg.matrix_rank(site.reshape(-1, site.shape[-1] ** 2)) for site in self.effects
        ]
        totals = self.exposure.any(axis=1).sum() if self.multinomial else 1
        return int(min(math.prod(ranks) - 1, np.count_nonzero(self.exposure) - totals))


def _misread(confusion: np.ndarray, effects: np.ndarray) -> np.ndarray:
    return np.einsum("xy,syab->sxab", confusion, effects)


def _check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise checks.TooLargeError(
            f"the data has {cells} outcomes in all; the limit is {MAX_CELLS}"
        )
