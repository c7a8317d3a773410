"""The model of the apparatus: what each site can measure, and how its outcomes are misread."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from operator import mul
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.fields import Fields, are_positive, spot_checks
from ketmix.core.records import Recordable
from ketmix.measurements.plates import Plates
from ketmix.measurements.tally import distinct_rows

COLUMN_SUM = 2e-3
"""How far a column of a confusion matrix may miss one: three decimals in each of four entries."""
SHORTFALL = 4
"""By how many of its errors a calibration may show fewer flips than the preparation makes."""


def _with_nothing_known(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"light": "", "plates": None, "inputs": 0, "lossy": False, "preparation": None}


@dataclass(frozen=True, eq=False)
class Apparatus(Recordable, kind="apparatus", version=2, upgrades=[_with_nothing_known]):
    """A setting's effects are the Kronecker products of those of the measurements that it picks.

    effects: for each site, (measurements, outcomes, d, d) operators. A measurement that is no
        product is one site, of several subsystems.
    dims: the subsystems' dimensions.
    confusion: (sites, x, y) probabilities of reading x for the outcome y, or (1, x, y) over all
        the outcomes.
    tallies: the calibration counts that `confusion` came from, if it is not exactly known.
    light: for polarisation, the user's letters for the first of `labels.POLARISATIONS`.
    plates: the wave plates that make the effects.
    inputs: for a process, how many of the subsystems are prepared. Those come first.
    lossy: whether the process may lose some inputs more than others.
    preparation: if its error is built into the effects, each prepared site's [x, y] probabilities
        of starting in x for y.
    """

    effects: tuple[np.ndarray, ...]
    dims: tuple[int, ...]
    confusion: np.ndarray | None = None
    tallies: np.ndarray | None = None
    light: str = ""
    plates: Plates | None = None
    inputs: int = 0
    lossy: bool = False
    preparation: tuple[np.ndarray, ...] | None = None

    @classmethod
    def behind(cls, angles: np.ndarray, order: str, ports: int) -> tuple[np.ndarray, Self]:
        """The settings and the apparatus for wave plates at (rows, photons, 2) `angles`."""
        settings, distinct = distinct_by_site(angles.swapaxes(0, 1))
        plates = Plates(order, distinct)
        effects = tuple(plates.effects(site, ports) for site in range(len(distinct)))
        return settings, cls(effects, (2,) * len(effects), light="HVDA", plates=plates)

    @classmethod
    def named(
        cls, settings: Sequence[Sequence[str]], povms: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, Self]:
        """The indices and the apparatus for settings that name a POVM for each site."""
        sites, picks = [], []
        for column in zip(*settings, strict=True):
            places = {name: place for place, name in enumerate(sorted(set(column)))}
            sites.append([povms[name] for name in places])
            picks.append(np.fromiter(map(places.get, column), np.min_scalar_type(len(places))))
        return np.stack(picks, axis=1), cls.of(sites)

    @classmethod
    def of(
        cls, sites: Sequence[Sequence[np.ndarray] | np.ndarray], dims: Sequence[int] | None = None
    ) -> Self:
        """From each site's POVMs. By default one site of dimension 2^n is n qubits."""
        effects = tuple(map(stacked, sites))
        sizes = [site.shape[-1] for site in effects]
        dims = sizes if dims is None and len(sizes) > 1 else dims
        return cls(effects, checks.subsystems(dims, math.prod(sizes)))

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many outcomes each site has."""
        return tuple(site.shape[1] for site in self.effects)

    @property
    def input_dim(self) -> int:
        return math.prod(self.dims[: self.inputs])

    @property
    def prepared_sites(self) -> int:
        ends = list(accumulate((site.shape[-1] for site in self.effects), mul, initial=1))
        return ends.index(self.input_dim)

    @property
    def misreadings(self) -> np.ndarray | None:
        """`confusion`, less the preparation error that a calibration's own states had too."""
        flips, measured = self.preparation, self.confusion
        if measured is None or self.tallies is None or flips is None:
            return measured
        if all(np.array_equal(flips[0], each) for each in flips):
            flips = flips[:1] * (len(self.dims) - self.inputs)
        if len(measured) == 1:
            flips = (reduce(np.kron, flips),)
        if [each.shape for each in flips] != [each.shape for each in measured]:
            raise ValueError(
                "the prepared and the measured sites differ, so the calibration's own preparation "
                "error is not known; give one error for all sites, or use with_readout_error"
            )
        found = measured @ np.linalg.inv(np.array(flips))
        shots = self.tallies.sum(axis=1, keepdims=True)
        if (found < -SHORTFALL * np.sqrt((measured - found).clip(0) / shots) - 1e-12).any():
            raise ValueError(
                "the preparation error is more than the readout calibration shows, though that "
                "includes it"
            )
        return found.clip(0) / found.clip(0).sum(axis=1, keepdims=True)

    @property
    def readout_row(self) -> tuple[str, str]:
        given = "taken as exact" if self.tallies is None else "calibrated, with its noise"
        return "readout error", "none given" if self.confusion is None else given

    @property
    def local(self) -> bool:
        """Whether each subsystem is measured, and misread, on its own."""
        matrices = self.confusion
        apart = matrices is None or self.sizes[self.inputs :] == matrices.shape[1:2] * len(matrices)
        return len(self.effects) == len(self.dims) and apart

    def joined(self, settings: np.ndarray) -> np.ndarray:
        """The (settings, outcomes, d, d) effects on the whole system, without misreadings."""
        size = len(settings) * math.prod(self.sizes) * math.prod(self.dims) ** 2
        checks.memory("these settings", 64 * size)
        return reduce(kron_each, map(np.ndarray.__getitem__, self.effects, settings.T, strict=True))

    def folded(self) -> Self:
        """With the misreadings multiplied into the effects, which needs them to be site by site."""
        if (matrices := self.misreadings) is None:
            return self
        first = len(self.effects) - len(matrices)
        effects = (
            *self.effects[:first],
            *map(misread, matrices, self.effects[first:], strict=True),
        )
        return replace(self, effects=effects, confusion=None, tallies=None, plates=None)

    def misreading(self, confusion: np.ndarray, tallies: np.ndarray | None = None) -> Self:
        """This apparatus followed by misreadings: one matrix, one a subsystem, or a joint one."""
        if self.tallies is not None or (tallies is not None and self.confusion is not None):
            raise ValueError("a readout calibration must be the counts' only readout error")
        if confusion.ndim not in (2, 3) or confusion.shape[-1] != confusion.shape[-2]:
            raise ValueError(f"confusion has shape {confusion.shape}; it must hold square matrices")
        if max(self.sizes) == 1:
            raise ValueError("readout error needs whole bases, and these are single projectors")
        if not np.allclose(sums := confusion.sum(axis=-2, keepdims=True), 1, atol=COLUMN_SUM):
            raise ValueError(
                "confusion's columns must each sum to 1: entry [x, y] is the probability of "
                "reading x when the outcome was y, so yours may need transposing"
            )
        matrices, outcomes = confusion / sums, math.prod(self.sizes)
        if np.linalg.matrix_rank(matrices).min() < matrices.shape[-1]:
            raise ValueError("a confusion matrix is singular, so the readings say nothing there")
        if matrices.ndim == 2:
            count = 1 if len(matrices) == outcomes else len(self.dims) - self.inputs
            matrices = np.array([matrices] * count)
        if matrices.shape[1] ** len(matrices) != outcomes:
            raise ValueError(
                f"confusion has shape {confusion.shape}, which does not fit {outcomes} "
                "outcomes a setting"
            )
        if (earlier := self.confusion) is not None:
            if earlier.shape != matrices.shape:
                earlier, matrices = (reduce(np.kron, x)[None] for x in (earlier, matrices))
            matrices = matrices @ earlier
        return replace(self, confusion=matrices, tallies=tallies)

    def to_record(self) -> dict[str, Any]:
        return {
            "effects": self.effects,
            "dims": self.dims,
            "confusion": self.confusion,
            "tallies": self.tallies,
            "light": self.light,
            "plates": self.plates,
            "inputs": self.inputs,
            "lossy": self.lossy,
            "preparation": self.preparation,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        effects = fields.each("effects", Fields.array, [None] * 4)
        dims = fields.each("dims", Fields.integer, 1)
        shape = [math.prod(site.shape[axis] for site in effects) for axis in (2, 3)]
        fields.require(
            effects and shape == [math.prod(dims)] * 2,
            f"the effects do not act on subsystems of the dimensions {dims}",
        )
        for site in effects:
            operators = spot_checks(site.reshape(-1, *site.shape[2:]), site.shape[-1])
            fields.require(are_positive(operators), "an effect is not positive")
        confusion, tallies = (
            fields.optional(name, fields.reals, [None] * 3) for name in ("confusion", "tallies")
        )
        plates = fields.optional("plates", fields.part, Plates)
        fields.require(
            not plates or list(map(len, plates.angles)) == list(map(len, effects)),
            "the wave plates' angles are not those of the effects",
        )
        ideal = cls(
            effects,
            dims,
            light=fields.text("light"),
            plates=plates,
            inputs=fields.integer("inputs", 0, len(dims) - 1),
            lossy=fields.part("lossy", bool),
            preparation=fields.optional("preparation", fields.each, Fields.fractions, [None] * 2),
        )
        return (
            ideal
            if confusion is None
            else replace(ideal.misreading(confusion, tallies), confusion=confusion)
        )


def misread(confusion: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """A site that was not measured has no reading to get wrong."""
    idle = ~effects[:, 1:].any(axis=(1, 2, 3), keepdims=True)
    return np.where(idle, effects, np.einsum("xy,syab->sxab", confusion, effects))


def kron_each(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each setting of two (settings, outcomes, d, d) arrays, the products of its effects."""
    d = first.shape[-1] * second.shape[-1]
    return np.einsum("sxab,sycd->sxyacbd", first, second).reshape(len(first), -1, d, d)


def distinct_by_site(sites: Iterable[np.ndarray]) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """From what each site has in each row: the (rows, sites) indices, and its distinct items."""
    found = [(site, *distinct_rows(site.round(12) + 0.0)) for site in sites]
    return np.transpose([where for *_, where in found]), tuple(s[first] for s, first, _ in found)


def stacked(povms: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Measurements in one array, the shorter ones padded with outcomes that cannot occur."""
    if isinstance(povms, np.ndarray):
        return povms
    if len(dims := {povm.shape[-1] for povm in povms}) > 1:
        raise ValueError(
            f"one system is measured in the dimensions {sorted(dims)}; they must agree"
        )
    most = max(map(len, povms))
    return np.array([np.pad(povm, ((0, most - len(povm)), (0, 0), (0, 0))) for povm in povms])
