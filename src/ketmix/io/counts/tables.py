"""Long, wide and projector tables of counts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.measurement import as_povm
from ketmix.io.counts.amounts import (
    Amounts,
    check_not_totals,
    check_repeats,
    count_column,
    find_amounts,
    rows_are_shots,
    single_shots,
)
from ketmix.io.counts.axes import Axes
from ketmix.io.counts.outcomes import Outcomes, find_outcomes, outcome_indices, site_sizes
from ketmix.io.counts.preparations import find_preparations
from ketmix.io.counts.settings import Settings, find_settings, plate_settings
from ketmix.io.tables.columns import Columns
from ketmix.io.tables.outcomes import symbols
from ketmix.measurements import labels, preparations
from ketmix.measurements.apparatus import Apparatus
from ketmix.measurements.building import counted_shots, product_projectors
from ketmix.measurements.combining import Run
from ketmix.measurements.counts import PAULI, Counts
from ketmix.measurements.limits import check_size
from ketmix.measurements.plates import Plates
from ketmix.measurements.tally import Tally, distinct_rows
from ketmix.planning.blank import MARK

ROLES = (
    *("basis", "outcome", "parity", "count", "probability", "shots", "time", "efficiency"),
    *("accidentals", "singles", "window", "hwp", "qwp", "preparation"),
)


@dataclass(frozen=True)
class Options:
    """What a table cannot say for itself. See `read_counts`."""

    circular: str | None = None
    shots: int | None = None
    plates: str | None = None
    bases: Mapping[str, Any] | None = None
    states: Mapping[str, Any] | None = None
    lossy: bool | None = None


def table_counts(table: Columns, options: Options) -> Counts:
    if MARK[2:] in " ".join([*table.comments, *table.skipped.values()]) and not any(
        table.all[-1].cells
    ):
        raise ValueError("this is a plan whose counts have not been filled in")
    if not table.headed:
        _by_position(table)
    prepared = find_preparations(table, options.states, options.circular)
    if options.lossy is not None and not prepared:
        table.ask("lossy is for a process, and no column holds preparations", None, "preparation")
    for column in table.having(*["shots"] * bool(options.lossy)):
        if table.having("count"):
            column.role = "efficiency"  # Lost shots are then no fault.
    inputs = prepared[0].rows if prepared else np.zeros(len(table.lines), int)
    if outcomes := find_outcomes(table):
        run, rows, times = _basis_counts(table, options, outcomes, inputs)
        layout = "wide" if outcomes.wide else "long"
    else:
        run, layout = _projector_counts(table, options, inputs), "projector"
        rows, times = np.arange(len(inputs)), np.ones(len(inputs))
    if prepared:
        poisson = not run[0].multinomial
        lossy = poisson and options.lossy is not False
        run = preparations.prepared(run, prepared[0].each(rows), prepared[1], lossy)
        run = run if poisson else preparations.with_loss(run, options.lossy, times)
    return Counts(run[0].merged(), run[1], table.reading(f"{layout} table"))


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


def _projector_counts(table: Columns, options: Options, inputs: np.ndarray) -> Run:
    """A setting for each row. `inputs` numbers the rows' preparations."""
    counted = count_column(table)
    if options.bases is not None:
        raise ValueError("bases= (--bases) needs a table with outcomes, long or wide")
    if table.having("hwp", "qwp"):
        angles, order = plate_settings(table, options.plates)
        picks, apparatus = Apparatus.behind(angles, order, 1)
    else:
        if any(
            c.each(lambda cell: set(cell.upper()) <= set("XYZI")) for c in table.having("basis")
        ):
            table.ask(
                "the table has bases, and no column is known to hold outcomes", None, "outcome"
            )
        settings = find_settings(table, dict.fromkeys("HVDARL"), False, True)
        names = list(map("".join, settings.names))
        each = Counts.from_projectors(names, np.ones(len(names)), circular=options.circular)
        picks, apparatus = each.tally.settings[settings.rows], each.apparatus
        circular = re.search("[RL]", "".join(names))
        table.conventions.append("H = |0>, D = H + V" + f", {options.circular}" * bool(circular))
    keys = distinct_rows(np.column_stack([inputs, picks]))[1]
    found = find_amounts(table, [counted], None, picks.shape[1], options.shots)
    table.account(keys)
    check_repeats(table, keys, 0 * keys, found)
    return Tally.poisson(picks, found.counts[:, 0], found.exposure, found.accidentals), apparatus


def _named_bases(table: Columns, options: Options) -> dict[str, Any]:
    """The user's bases; or X, Y, Z, I and those whose names give their Bloch axes."""
    if options.bases is not None:
        return {str(name): basis for name, basis in options.bases.items()}
    cells = " ".join(cell for column in table.having("basis") for cell in column.values)
    return PAULI | {axis[0]: labels.named_basis(axis[0]) for axis in labels.AXIS.finditer(cells)}


def _plate_bases(table: Columns, options: Options) -> tuple[Settings, dict[str, Any], Plates]:
    """Wave plates with a detector on each port of the polariser. H is outcome 0."""
    if options.bases is not None:
        raise ValueError("the table gives wave-plate angles; leave out bases= (--bases)")
    picks, apparatus = Apparatus.behind(*plate_settings(table, options.plates), 2)
    assert apparatus.plates
    first, rows = distinct_rows(picks)
    # `Apparatus.named` sorts each site's names, and these sort as the plates' angles are listed.
    names = [tuple(f"{site} {m:09}" for site, m in enumerate(row)) for row in picks[first]]
    bases = {
        f"{site} {m:09}": povm
        for site, effects in enumerate(apparatus.effects)
        for m, povm in enumerate(effects)
    }
    return Settings(names, rows), bases, apparatus.plates


def _axis_bases(table: Columns, axes: Axes) -> tuple[Settings, dict[str, Any]]:
    """Each setting has one name, which stands for an axis on every site."""
    settings = find_settings(table, axes, True, False)
    if len(settings.names[0]) > 1:
        raise ValueError("with a table of axes, each setting must have one of its names")
    names = [tuple(f"{name} {s}" for s in range(len(axes[name]))) for (name,) in settings.names]
    povms = {f"{name} {s}": povm for name, sites in axes.items() for s, povm in enumerate(sites)}
    return Settings(names, settings.rows), povms


def _basis_counts(
    table: Columns, options: Options, outcomes: Outcomes, inputs: np.ndarray
) -> tuple[Run, np.ndarray, np.ndarray]:
    """The counts, and for each of their settings a row of the table and the time in all."""
    wide, columns = outcomes.wide, outcomes.columns
    counted = columns if wide else [] if rows_are_shots(table) else [count_column(table, True)]
    plates = None
    if table.having("hwp", "qwp"):
        settings, povms, plates = _plate_bases(table, options)
    elif isinstance(options.bases, Axes):
        settings, povms = _axis_bases(table, options.bases)
    else:
        bases = _named_bases(table, options)
        settings = find_settings(table, bases, True, not wide and len(columns) > 1)
        povms = {name: as_povm(f"bases[{name!r}]", basis) for name, basis in bases.items()}
    first, groups = distinct_rows(np.column_stack([inputs, settings.rows]))
    settings = Settings(settings.each(first), groups)
    sizes = site_sizes(settings, povms)
    indices, digits, parity = outcome_indices(table, settings, sizes, outcomes)
    keys = settings.rows * (indices.max() + 1) + indices[:, 0]
    found = (
        find_amounts(table, counted, settings.rows, len(sizes), options.shots)
        if counted
        else single_shots(table, keys, settings.rows, sizes, options.shots)
    )
    if len(counted) == 1:
        check_not_totals(table, counted[0], keys, settings.rows, found)
    table.account(keys)
    check_repeats(table, keys, settings.rows, found)
    timings = np.unique(settings.rows + 1j * found.exposure)
    # A setting's total is fixed only if all its outcomes were counted alike.
    if found.accidentals.any() or (not wide and len(timings) > len(settings.names)):
        if wide or parity or any("I" in name for name in settings.names):
            raise ValueError(
                "accidentals, and times or efficiencies that differ between outcomes, need a row "
                "for each outcome of every site: 'basis,outcome,count,...'"
            )
        table.conventions.append("counts are Poisson, so an outcome with no row was not measured")
        run = _as_projectors(settings, povms, digits[indices[:, 0]], found, "HVDA" * bool(plates))
        return run, np.arange(len(groups)), found.exposure
    times = np.zeros(len(first))
    np.maximum.at(
        times, groups, np.bincount(cells := distinct_rows(keys)[1], found.exposure)[cells]
    )
    picks, apparatus = (
        _parities(settings, povms) if parity else Apparatus.named(settings.names, povms)
    )
    if len(apparatus.sizes) < digits.shape[1]:  # One basis for several qubits has a bit for each.
        digits = np.ravel_multi_index(tuple(digits.T), sizes)[:, None]
    rows, places = np.nonzero(found.counts)
    tally = counted_shots(
        Tally(picks, groups[rows], digits[indices[rows, places]], found.counts[rows, places])
    )
    return (tally, replace(apparatus, light="HVDA" * bool(plates), plates=plates)), first, times


def _as_projectors(
    settings: Settings, povms: Mapping[str, Any], digits: np.ndarray, found: Amounts, light: str
) -> Run:
    sites = [np.array([povms[name] for name in site]) for site in zip(*settings.names, strict=True)]
    effects = [site[settings.rows, outcome] for site, outcome in zip(sites, digits.T, strict=True)]
    return product_projectors(effects, found.counts[:, 0], found.exposure, found.accidentals, light)


def _parities(settings: Settings, povms: Mapping[str, Any]) -> tuple[np.ndarray, Apparatus]:
    """The effects are (1 + P) / 2 and (1 - P) / 2, for each setting's product P."""
    check_size([2] * len(settings.names[0]))
    d = 2 ** len(settings.names[0])
    checks.memory("these parities", 200 * len(settings.names) * d * d)
    signed = {name: povm[0] - povm[1] for name, povm in povms.items()}
    products = [reduce(np.kron, [signed[name] for name in names]) for names in settings.names]
    effects = np.array([[np.eye(d) + p, np.eye(d) - p] for p in products]) / 2
    return np.arange(len(effects))[:, None], Apparatus.of([effects])
