"""What was found to be wrong with the apparatus."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from ketmix.core.fields import Fields
from ketmix.core.records import Recordable
from ketmix.core.results import attributes
from ketmix.measurements.apparatus import Apparatus
from ketmix.measurements.counts import Counts
from ketmix.tomography.fit import Fit
from ketmix.tomography.grid import Grid


@dataclass(frozen=True, eq=False, repr=False)
class Flaws(Recordable, kind="flaws"):
    """Drift, efficiencies and wave-plate errors, as fitted to the counts.

    found: a description of each flaw, by its name.
    values, errors: by the same names. A drift has each setting's relative rate, a detector its
        efficiency over that of its site's first, and a wave plate its error in degrees.
    ideal_fit: how well the counts fit without the flaws.
    apparatus, gains: the corrected effects, and the (settings, outcomes) factors on the exposures.
    slopes, shifts: as a `Grid` has them, which carry the fit's errors into every interval.

    >>> rows = {a + b: 1100 if {a, b} <= set("HV") else 900 for a in "HVDARL" for b in "HVDARL"}
    >>> counts = km.Counts.from_projectors(list(rows), list(rows.values()), circular="R=H+iV")
    >>> list(km.estimate(counts, rng=0).flaws.found)
    ['drift between bases']
    """

    found: dict[str, str]
    values: dict[str, np.ndarray]
    errors: dict[str, np.ndarray]
    ideal_fit: Fit | None
    apparatus: Apparatus
    gains: np.ndarray
    slopes: np.ndarray
    shifts: np.ndarray

    def __repr__(self) -> str:
        return "; ".join(f"{name}: {text}" for name, text in self.found.items())

    def explained(self, fit: Fit) -> float | None:
        """The share of the deviance in excess of counting noise that is gone, in `fit`."""
        ideal = self.ideal_fit
        if ideal is None or ideal.deviance <= ideal.expected:
            return None
        left = (fit.deviance - fit.expected) / (ideal.deviance - ideal.expected)
        return float(np.clip(1 - left, 0, 1))

    def to_record(self) -> dict[str, Any]:
        return attributes(self, "found values errors ideal_fit apparatus gains slopes shifts")

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        found, gains = fields.texts("found"), fields.reals("gains", [None, None])
        slopes = fields.reals("slopes", [None, *gains.shape], -math.inf)
        values, errors = (
            {name: part.reals(name, [None], -math.inf) for name in found}
            for part in (Fields("flaws", fields.part(key, dict)) for key in ("values", "errors"))
        )
        return cls(
            found,
            values,
            errors,
            fields.optional("ideal_fit", fields.part, Fit),
            fields.part("apparatus", Apparatus),
            gains,
            slopes,
            fields.reals("shifts", [len(slopes)], -math.inf),
        )


def saved_flaws(fields: Fields, counts: Counts) -> Flaws | None:
    flaws = fields.optional("flaws", fields.part, Flaws)
    fits = flaws is None or (
        flaws.gains.shape == (len(counts.tally.settings), math.prod(counts.apparatus.sizes))
        and [e.shape for e in flaws.apparatus.effects]
        == [e.shape for e in counts.apparatus.effects]
    )
    fields.require(fits, "the flaws are not those of the counts")
    return flaws


def model_rows(fit: Fit, flaws: Flaws | None) -> list[tuple[str, str]]:
    """The rows of a result on how its counts fit, and with what apparatus."""
    rows = [("fit", fit.describe()), *(flaws.found.items() if flaws else ())]
    if flaws and flaws.ideal_fit and (share := flaws.explained(fit)) is not None:
        text = f"{flaws.ideal_fit.describe()}; the flaws explain {share:.0%} of its excess"
        rows.append(("ideal apparatus", text))
    return rows


def model_figures(fit: Fit, flaws: Flaws | None) -> dict[str, Any]:
    if flaws is None:
        return {"fit": asdict(fit), "flaws": None}
    found = {
        name: {"values": values.tolist(), "errors": flaws.errors[name].tolist()}
        for name, values in flaws.values.items()
    }
    ideal = flaws.ideal_fit and asdict(flaws.ideal_fit)
    return {
        "fit": asdict(fit),
        "flaws": {"found": found, "ideal_fit": ideal, "explained": flaws.explained(fit)},
    }


def scaled(counts: Counts, apparatus: Apparatus, gains: np.ndarray) -> Grid:
    grid = Grid.of(replace(counts, apparatus=apparatus))
    return replace(grid, exposure=grid.exposure * grid.spread(gains))


def corrected(counts: Counts, flaws: Flaws | None) -> Grid:
    """The grid of `counts`, for the apparatus as it was fitted."""
    if flaws is None:
        return Grid.of(counts)
    grid = scaled(counts, flaws.apparatus, flaws.gains)
    return replace(grid, slopes=grid.spread(flaws.slopes), shifts=flaws.shifts)
