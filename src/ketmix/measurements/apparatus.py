"""The model of the apparatus: what each site can measure, and how its outcomes are misread."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.fields import Fields, are_positive, spot_checks
from ketmix.core.records import Recordable

COLUMN_SUM = 2e-3
"""How far a column of a confusion matrix may miss one: three decimals in each of four entries."""


@dataclass(frozen=True, eq=False)
class Apparatus(Recordable, kind="apparatus"):
    """A setting's effects are the Kronecker products of those of the measurements that it picks.

    effects: for each site, (measurements, outcomes, d, d) operators. A measurement that is no
        product is one site, of several subsystems.
    dims: the subsystems' dimensions.
    confusion: (sites, x, y) probabilities of reading x for the outcome y, or (1, x, y) over all
        the outcomes.
    tallies: the calibration counts that `confusion` came from, if it is not exactly known.
    """

    effects: tuple[np.ndarray, ...]
    dims: tuple[int, ...]
    confusion: np.ndarray | None = None
    tallies: np.ndarray | None = None

    @classmethod
    def of(
        cls, sites: Sequence[Sequence[np.ndarray] | np.ndarray], dims: Sequence[int] | None = None
    ) -> Self:
        """From each site's POVMs. By default one site of dimension 2^n is n qubits."""
        effects = tuple(map(_stacked, sites))
        sizes = [site.shape[-1] for site in effects]
        if dims is None and len(sizes) == 1 and not sizes[0] & (sizes[0] - 1):
            dims = [2] * (sizes[0].bit_length() - 1)
        if dims is not None and math.prod(dims) != math.prod(sizes):
            raise ValueError(f"dims was {dims}; its product must be the dimension, {sizes[0]}")
        return cls(effects, tuple(checks.integer("dims", size, 2) for size in dims or sizes))

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many outcomes each site has."""
        return tuple(site.shape[1] for site in self.effects)

    def misreading(self, confusion: np.ndarray, tallies: np.ndarray | None = None) -> Self:
        """This apparatus followed by misreadings: one matrix, one a subsystem, or a joint one."""
        if self.tallies is not None or (tallies is not None and self.confusion is not None):
            raise ValueError("a readout calibration must be the counts' only readout error")
        if confusion.ndim not in (2, 3) or confusion.shape[-1] != confusion.shape[-2]:
            raise ValueError(f"confusion has shape {confusion.shape}; it must hold square matrices")
        if not np.allclose(sums := confusion.sum(axis=-2, keepdims=True), 1, atol=COLUMN_SUM):
            raise ValueError(
                "confusion's columns must each sum to 1: entry [x, y] is the probability of "
                "reading x when the outcome was y, so yours may need transposing"
            )
        matrices, outcomes = confusion / sums, math.prod(self.sizes)
        if np.linalg.matrix_rank(matrices).min() < matrices.shape[-1]:
            raise ValueError("a confusion matrix is singular, so the readings say nothing there")
        if matrices.ndim == 2:
            matrices = np.array([matrices] * (1 if len(matrices) == outcomes else len(self.dims)))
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
        ideal = cls(effects, dims)
        return (
            ideal
            if confusion is None
            else replace(ideal.misreading(confusion, tallies), confusion=confusion)
        )


def _stacked(povms: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Measurements in one array, the shorter ones padded with outcomes that cannot occur."""
    if isinstance(povms, np.ndarray):
        return povms
    if len(dims := {povm.shape[-1] for povm in povms}) > 1:
        raise ValueError(
            f"one system is measured in the dimensions {sorted(dims)}; they must agree"
        )
    most = max(map(len, povms))
    return np.array([np.pad(povm, ((0, most - len(povm)), (0, 0), (0, 0))) for povm in povms])
