"""Long, wide and projector tables of counts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.measurement import as_povm
from ketmix.io.counts.amounts import Amounts, check_repeats, count_column, find_amounts
from ketmix.io.counts.outcomes import Outcomes, find_outcomes, outcome_indices, site_sizes
from ketmix.io.counts.settings import Settings, find_settings, plate_projectors
from ketmix.io.tables.columns import Columns
from ketmix.io.tables.outcomes import symbols
from ketmix.measurements import labels
from ketmix.measurements.counts import Counts, product_projectors

ROLES = (
    *("basis", "outcome", "parity", "count", "probability", "shots", "time", "efficiency"),
    *("accidentals", "singles", "window", "hwp", "qwp"),
)
_PAULI = labels.PAULI | {"I": labels.UNMEASURED}


@dataclass(frozen=True)
class Options:
    """What a table cannot say for itself. See `read_counts`."""

    circular: str | None = None
    shots: int | None = None
    plates: str | None = None
    bases: Mapping[str, Any] | None = None


def table_counts(table: Columns, options: Options) -> Counts:
    if not table.headed:
        _by_position(table)
    if outcomes := find_outcomes(table):
        counts, layout = (
            _basis_counts(table, options, outcomes),
            "wide" if outcomes.wide else "long",
        )
    else:
        counts, layout = _projector_counts(table, options), "projector"
    return replace(counts, reading=table.reading(f"{layout} table"))


def _by_position(table: Columns) -> None:
    """Without a header, only 'projector,count' and 'basis,outcome,count' are certain."""
    roles = {2: ["basis", "count"], 3: ["basis", "outcome", "count"]}.get(len(table.all))
    if any(column.told for column in table.all):
        return
    if not roles or not all(
        column.each(lambda cell: re.fullmatch(r"[01]+|([+-]1?)+", symbols(cell)))
        for column in table.all[1:-1]
    ):
        table.ask(
            "no header was found; it must be like 'basis,outcome,count', 'basis,00,01,10,11' or "
            "'projector,count'",
            table.all[0],
        )
    for column, role in zip(table.all, roles, strict=True):
        column.role = role


def _projector_counts(table: Columns, options: Options) -> Counts:
    counted = count_column(table)
    if options.bases is not None:
        raise ValueError("bases= (--bases) needs a table with outcomes, long or wide")
    if table.having("hwp", "qwp"):
        kets = plate_projectors(table, options.plates)
        keys = np.unique(kets.round(9) + 0.0, axis=0, return_inverse=True)[1].ravel()
    else:
        if any(
            c.each(lambda cell: set(cell.upper()) <= set("XYZI")) for c in table.having("basis")
        ):
            table.ask(
                "the table has bases, and no column is known to hold outcomes", None, "outcome"
            )
        settings = find_settings(table, list("HVDARL"), False, True)
        names, keys = list(map("".join, settings.names)), settings.rows
        kets = labels.polarisations(names, options.circular)[keys]
        circular = re.search("[RL]", "".join(names))
        table.conventions.append("H = |0>, D = H + V" + f", {options.circular}" * bool(circular))
    found = find_amounts(table, [counted], None, kets.shape[1], options.shots)
    table.account(keys)
    check_repeats(table, keys, 0 * keys, found)
    return product_projectors(kets, found.counts[:, 0], found.exposure, found.accidentals)


def _basis_counts(table: Columns, options: Options, outcomes: Outcomes) -> Counts:
    wide, columns = outcomes.wide, outcomes.columns
    counted = columns if wide else [count_column(table)]
    bases = {str(name): basis for name, basis in (options.bases or _PAULI).items()}
    povms = {name: as_povm(f"bases[{name!r}]", basis) for name, basis in bases.items()}
    settings = find_settings(table, list(bases), True, not wide and len(columns) > 1)
    sizes = site_sizes(settings, povms)
    indices, parity = outcome_indices(table, settings, sizes, outcomes)
    found = find_amounts(table, counted, settings.rows, len(sizes), options.shots)
    table.account(keys := settings.rows * (indices.max() + 1) + indices[:, 0])
    check_repeats(table, keys, settings.rows, found)
    timings = np.unique(settings.rows + 1j * found.exposure)
    # A setting's total is fixed only if all its outcomes were counted alike.
    if found.accidentals.any() or (not wide and len(timings) > len(settings.names)):
        if wide or parity or options.bases or any("I" in name for name in settings.names):
            raise ValueError(
                "accidentals, and times or efficiencies that differ between outcomes, need a row "
                "for each outcome of X, Y and Z bases: 'basis,outcome,count,...'"
            )
        table.conventions.append("counts are Poisson, so an outcome with no row was not measured")
        return _as_projectors(settings, indices[:, 0], found)
    totals = np.zeros((len(settings.names), 2 if parity else np.prod(sizes)))
    np.add.at(totals, (settings.rows[:, None], indices), found.counts)
    if parity:
        return _parity_counts(settings, totals, povms)
    return Counts.from_bases(dict(zip(settings.names, totals, strict=True)), povms)


def _as_projectors(settings: Settings, indices: np.ndarray, found: Amounts) -> Counts:
    unitaries = np.array([[labels.PAULI[name] for name in setting] for setting in settings.names])
    sites = np.arange(unitaries.shape[1])
    bits = indices[:, None] >> sites[::-1] & 1
    kets = unitaries[settings.rows[:, None], sites, :, bits]
    return product_projectors(kets, found.counts[:, 0], found.exposure, found.accidentals)


def _parity_counts(settings: Settings, totals: np.ndarray, povms: Mapping[str, Any]) -> Counts:
    """The effects are (1 + P) / 2 and (1 - P) / 2, for each setting's product P."""
    d = 2 ** len(settings.names[0])
    checks.memory("these parities", 200 * len(totals) * d * d)
    signed = {name: povm[0] - povm[1] for name, povm in povms.items()}
    products = [reduce(np.kron, [signed[name] for name in names]) for names in settings.names]
    return Counts.from_povms(
        [[(np.eye(d) + p) / 2, (np.eye(d) - p) / 2] for p in products], list(totals)
    )
