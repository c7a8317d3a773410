"""The record of what was seen, which says nothing of what the measurements were."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ketmix.core.fields import Fields
from ketmix.core.records import Recordable

MAX_COUNT = 1e15
"""Whole numbers are exact in double precision up to nine times this."""


def _as_one_run(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"runs": None}


@dataclass(frozen=True, eq=False)
class Tally(Recordable, kind="tally", version=2, upgrades=[_as_one_run]):
    """Counts, in memory that grows with the outcomes that occurred.

    settings: (S, sites), which of each site's measurements a setting makes.
    rows, outcomes, counts: for each of E entries its setting, each site's outcome, and how often.
    exposure, background: (S,) for Poisson counts, of which a setting expects
        rate * exposure * probability + background. None if each setting's shots were fixed.
    runs: (S,), the run that each setting of Poisson counts is from, if each has its own rate.
    """

    settings: np.ndarray
    rows: np.ndarray
    outcomes: np.ndarray
    counts: np.ndarray
    exposure: np.ndarray | None = None
    background: np.ndarray | None = None
    runs: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not 0 < (total := self.counts.sum()) < MAX_COUNT:
            raise ValueError(
                f"the counts add up to {total:g}; that must be above 0 and below {MAX_COUNT:g}"
            )

    @classmethod
    def poisson(
        cls, settings: np.ndarray, counts: np.ndarray, exposure: np.ndarray, background: np.ndarray
    ) -> Self:
        """One count for each row of `settings`."""
        rows = np.arange(len(counts))
        return cls(settings, rows, np.zeros(settings.shape, np.uint8), counts, exposure, background)

    @property
    def multinomial(self) -> bool:
        return self.exposure is None

    @property
    def shots(self) -> np.ndarray:
        """Each setting's total count."""
        return np.bincount(self.rows, self.counts, len(self.settings))

    def merged(self) -> Tally:
        """With a single run's equal settings as one, in the order of their first appearance."""
        first, where = distinct_rows(self.settings)
        if len(first) == len(where):
            return replace(self, runs=None)
        exposure, background = (
            None if values is None else np.bincount(where, values)
            for values in (self.exposure, self.background)
        )
        rows = where[self.rows]
        return Tally(self.settings[first], rows, self.outcomes, self.counts, exposure, background)

    def table(self, sizes: tuple[int, ...]) -> np.ndarray:
        """The dense (S, outcomes) counts, for sites with `sizes` outcomes each."""
        width = math.prod(sizes)
        cells = self.rows * width + np.ravel_multi_index(tuple(self.outcomes.T), sizes)
        return np.bincount(cells, self.counts, len(self.settings) * width).reshape(-1, width)

    def to_record(self) -> dict[str, Any]:
        return {
            "settings": self.settings,
            "rows": self.rows,
            "outcomes": self.outcomes,
            "counts": self.counts,
            "exposure": self.exposure,
            "background": self.background,
            "runs": self.runs,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        settings, counts = fields.reals("settings", [None, None]), fields.reals("counts", [None])
        rows = fields.reals("rows", counts.shape, 0, len(settings) - 1)
        outcomes = fields.reals("outcomes", [len(counts), settings.shape[1]])
        whole = all(array.dtype.kind in "iu" for array in (settings, rows, outcomes))
        fields.require(whole, "an index is not a whole number")
        exposure, background = (
            fields.optional(name, fields.reals, [len(settings)])
            for name in ("exposure", "background")
        )
        fields.require((exposure is None) == (background is None), "the background is missing")
        runs = fields.optional("runs", fields.reals, [len(settings)], 0, len(settings) - 1)
        return cls(settings, rows, outcomes, counts, exposure, background, runs)


def distinct_rows(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first appears, in that order, and which of them each row is."""
    array = np.ascontiguousarray(array)
    keys = array.reshape(len(array), -1).view(f"V{array[0].nbytes}").ravel()
    _, first, where = np.unique(keys, True, True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[where]
