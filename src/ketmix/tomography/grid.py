"""Counts laid out densely, as the likelihood of a whole state needs them."""

import math
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Self

import numpy as np

from ketmix.core import checks
from ketmix.core.arrays import Device
from ketmix.core.linalg import dagger
from ketmix.measurements.apparatus import misread
from ketmix.measurements.counts import Counts
from ketmix.measurements.limits import check_size
from ketmix.tomography.born import Born, Listed

MAX_CELLS = 2**22
"""The most outcomes over all settings, unmeasured ones of the grid included. 6^8 fits."""
JOINED_UP_TO = 2**17
"""Up to this many entries, the settings' whole effects are quicker than their factors."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Every product of the sites' measurements, whether it was run or not; or the `listed` ones.

    effects: for each site, (settings, outcomes, d, d) operators, with readout error multiplied in.
    counts, exposure, background: (settings, outcomes) arrays. A cell expects
        rate * exposure * tr(effect rho) + background counts.
    multinomial: whether each setting's total was fixed.
    tallies: those of a readout calibration.
    places: the row here of each setting of the `Counts`.
    inputs: the dimension of the input of a process that keeps the trace, and otherwise one.
    slopes, shifts: of the apparatus's fitted parameters, in units of their prior spreads: the
        (count, settings, outcomes) changes of the mean counts, and the values that are built in.
    """

    effects: tuple[np.ndarray, ...]
    counts: np.ndarray
    exposure: np.ndarray
    background: np.ndarray
    multinomial: bool
    dims: tuple[int, ...]
    tallies: np.ndarray | None = None
    listed: np.ndarray | None = None
    places: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    inputs: int = 1
    slopes: np.ndarray | None = None
    shifts: np.ndarray | None = None

    @classmethod
    def of(cls, data: Counts) -> Self:
        tally = data.tally
        check_size(data.dims)
        used, outcomes = len(tally.settings), math.prod(data.apparatus.sizes)
        _check_cells(used * outcomes)
        apparatus = data.apparatus.folded() if data.apparatus.local else data.apparatus
        effects, confusion, listed = apparatus.effects, apparatus.misreadings, None
        choices = [len(site) for site in effects]
        size = math.prod(choices)
        # A product grid costs about four operations a cell, and a setting of its own 8 d^2.
        sparse = size * outcomes > min(2 * used * data.dim**2, MAX_CELLS)
        if len(effects) > 1 and (sparse or confusion is not None):
            size, places = used, np.arange(used)
            if confusion is None and used * outcomes * data.dim**2 > JOINED_UP_TO:
                listed = tally.settings
            else:
                effects = (apparatus.joined(tally.settings),)
        else:
            _check_cells(size * outcomes)
            places = np.ravel_multi_index(tuple(tally.settings.T), choices)
        if confusion is not None:
            effects = (misread(reduce(np.kron, confusion), effects[0]),)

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
            data.apparatus.tallies,
            listed,
            places,
            1 if apparatus.lossy else apparatus.input_dim,
        )

    def born_on(self, device: Device, dtype: type = complex) -> Born:
        if self.listed is None:
            return Born(self.effects, device, dtype)
        return Listed(self.effects, self.listed, device, dtype)

    @cached_property
    def born(self) -> Born:
        return self.born_on(Device())

    @cached_property
    def dual(self) -> Born | None:
        """The effects' dual frame, if every product of the sites' complete settings was run.

        Plain linear inversion is then sum_x D_x n_x / e_x.
        """
        duals = []
        for site in self.effects if self.exposure.all() and self.listed is None else ():
            flat = site.reshape(-1, site.shape[-1] ** 2)
            if flat.shape[1] > 256 or np.linalg.matrix_rank(flat, rtol=1e-3) < flat.shape[1]:
                return None
            duals.append(dagger(np.linalg.pinv(flat)).reshape(site.shape))
        return Born(tuple(duals), Device()) if duals else None

    def spread(self, values: np.ndarray) -> np.ndarray:
        """(..., settings, outcomes) values for the settings of the `Counts`, in the rows here."""
        table = np.zeros((*values.shape[:-2], *self.counts.shape))
        table[..., self.places, :] = values
        return table

    @property
    def settings(self) -> np.ndarray:
        """(settings, sites), which of each site's measurements a row makes."""
        shape = [len(site) for site in self.effects]
        return np.indices(shape).reshape(len(shape), -1).T if self.listed is None else self.listed

    @property
    def dim(self) -> int:
        return math.prod(self.dims)

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def measured(self) -> int:
        """How many of the counts are free, given the totals that say nothing of the state."""
        totals = self.exposure.any(axis=1).sum() if self.multinomial else 1
        return int(np.count_nonzero(self.exposure) - totals)

    @property
    def freedom(self) -> int:
        """At most how many independent numbers about the state were measured."""
        flats = [site.reshape(-1, site.shape[-1] ** 2) for site in self.effects]
        rank = math.prod(int(np.linalg.matrix_rank(flat)) for flat in flats)
        if self.listed is not None and self.multinomial and self.inputs == 1:
            # On each set of sites, a setting sees only so many products of traceless operators.
            seen, needed = (
                reduce(np.kron, [np.array([1, size(site) - 1]) for site in self.effects])
                for size in (lambda site: site.shape[1], lambda site: site.shape[2] ** 2)
            )
            rank = min(rank, int(np.minimum(len(self.listed) * seen, needed).sum()))
        return min(rank - 1, self.parameters, self.measured)

    @property
    def parameters(self) -> int:
        """How many numbers it takes to fix the state."""
        return self.dim**2 - self.inputs**2


def _check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise checks.TooLargeError(
            f"the data has {cells} outcomes in all; the limit is {MAX_CELLS}"
        )
