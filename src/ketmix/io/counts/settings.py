"""Which measurement each row of a table of counts is from."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ketmix.io.tables.columns import Column, Columns
from ketmix.io.tables.numbers import complex_number
from ketmix.io.tables.outcomes import is_label, letters
from ketmix.measurements import labels
from ketmix.measurements.limits import check_sites, check_size
from ketmix.measurements.plates import ORDERS


@dataclass(frozen=True)
class Settings:
    """The distinct settings, each a name for each site, and which of them each row has."""

    names: list[tuple[str, ...]]
    rows: np.ndarray

    def each(self, rows: np.ndarray | slice) -> list[tuple[str, ...]]:
        """The names in these rows."""
        return [self.names[index] for index in self.rows[rows]]


def joined(parts: list[Column]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct rows of some columns as text, each row's index there, and each one's first."""
    codes = np.zeros(len(parts[0].cells), int)
    for part in parts:
        _, first, codes = np.unique(codes * len(part.values) + part.codes, True, True)
    rows = first.tolist()
    cells = zip(*([part.cells[row] for row in rows] for part in parts), strict=True)
    return list(map(" ".join, cells)), codes, first


def by_site(table: Columns, found: list[Column], role: str, may_sort: bool) -> list[Column]:
    """One column, or one for each site in the sites' order."""
    sites = [column.site for column in found if column.site is not None]
    if len(found) > 1 and not all(column.told for column in found):
        if len(set(sites)) < len(found):
            names = [column.name for column in found]
            table.ask(
                f"the columns {names} could be the {role} of one site each, from the left, or some "
                "could be something else, such as a preparation",
                next(column for column in found if not column.told),
            )
        if sites != sorted(sites) and not may_sort:
            table.ask(
                f"the columns {[column.name for column in found]} are not in the order of their "
                "qubits, so the order of the outcome's bits is unclear. If all go from left to "
                "right, name each of these columns",
                next(column for column in found if not column.told),
                role,
            )
        found = sorted(found, key=lambda column: column.site or 0)
    for index, column in enumerate(found):
        column.parse(str)  # A spreadsheet's error stops here.
        table.use(column, role + f" of site {index}" * (len(found) > 1))
    return found


def find_settings(
    table: Columns, alphabet: Mapping[str, Any], has_outcomes: bool, may_sort: bool
) -> Settings:
    """From a column of bases or projectors, or one for each site."""

    def is_named(cell: str) -> bool:
        return is_label(cell) or bool(set(re.findall(r"[^\s,]+|\S", cell)) & alphabet.keys())

    labelled = [
        column
        for column in table.free
        if (column.told and column.role == "basis")
        or (not column.told and column.role in ("", "basis") and _mostly(column, is_named))
    ]
    titled = [c for c in labelled if c.role == "basis" or c.site is not None]
    fallback = [c for c in table.having("state", "preparation", "note") if c.each(is_label)]
    found = titled or labelled or table.having("basis") or fallback[:1]
    if not found:
        table.ask("no column is known to hold the bases or projectors", None, "basis")
    found = by_site(table, found, "basis", may_sort)
    return distinct_settings(table, found, partial(_split, alphabet), has_outcomes)


def distinct_settings(
    table: Columns,
    found: list[Column],
    split: Callable[[str, int | None], tuple[str, ...]],
    merged_cells: bool,
) -> Settings:
    """`split` takes a row's text, and the first row's number of sites, to each site's name."""
    texts, codes, first = joined(found)
    if merged_cells and (blank := np.array([not text.strip() for text in texts])[codes]).any():
        # A basis may be named only in the first of its rows, as merged cells have it.
        codes = codes[np.maximum.accumulate(np.where(blank, 0, np.arange(len(codes))))]
        table.conventions.append(f"a blank {found[0].role or 'basis'} repeats the one above")
    names: dict[tuple[str, ...], int] = {}
    indices, sites = np.zeros(len(texts), int), None
    for code in sorted(np.unique(codes), key=first.__getitem__):
        try:
            setting = split(texts[code], sites)
            if sites is None:
                check_sites(sites := len(setting))
        except ValueError as error:
            found[0].refuse(first[code], error)
        indices[code] = names.setdefault(setting, len(names))
    return Settings(list(names), indices[codes])


def _mostly(column: Column, test: Any) -> bool:
    filled = list(filter(None, column.values[:100]))
    return 2 * sum(map(test, filled)) > len(filled)


def _split(alphabet: Mapping[str, Any], text: str, sites: int | None) -> tuple[str, ...]:
    if not text.strip():
        raise ValueError("the basis or projector is missing")
    parts = tuple(text.replace(",", " ").split())
    for setting in (text,), parts, tuple("".join(parts)):
        if set(setting) <= alphabet.keys():
            return labels.split_setting(setting, alphabet, sites)
    try:
        return labels.split_setting(letters(text), alphabet, sites)
    except ValueError as error:
        if set(letters(text)) <= alphabet.keys():
            raise
        if is_label(text):
            raise ValueError(
                f"{text!r} does not suit the other columns: bases X, Y and Z need outcomes, in a "
                "column or as the headings of the counts, and projectors H, V, ... need one count"
            ) from None
        unknown = [part for part in parts if part not in alphabet and len(parts) > 1]
        cause = f"the name {unknown[0]!r} is not known" if unknown else error
        raise ValueError(
            f"{cause}. If the settings have names or numbers of your own, say which basis each "
            "is with bases= (--bases FILE)"
        ) from None


def plate_settings(table: Columns, plates: str | None) -> tuple[np.ndarray, str]:
    """The (rows, photons, 2) angles of the half- and quarter-wave plates, and their order."""
    notes = " ".join([*table.comments, *table.skipped.values()])
    if stated := re.search(f"plates: ({'|'.join(ORDERS)})", notes):
        if plates not in (None, stated[1]):
            raise ValueError(f"plates was {plates!r}, and the file says {stated[0]!r}")
        plates = stated[1]
    halves, quarters = (by_site(table, table.having(r), r, True) for r in ("hwp", "qwp"))
    if quarters and [c.site for c in halves] != [c.site for c in quarters]:
        raise ValueError("each photon needs one column of HWP angles and one of QWP angles")
    if quarters and plates is None:
        raise ValueError(
            "the table gives wave-plate angles, and the projectors depend on the plates' order. "
            "Say which the light meets first: plates='qwp-hwp' or plates='hwp-qwp' (--plates on "
            "the command line)"
        )

    def degrees(column: Column) -> np.ndarray:
        values = np.array(column.parse(lambda cell: complex_number(cell.rstrip("°")).real))
        if not np.isfinite(values).all():
            column.refuse(int(np.isfinite(values[column.codes]).argmin()), "an angle is not finite")
        return values[column.codes] * (column.unit.scale if column.unit else 1)

    hwp = np.transpose([degrees(column) for column in halves])
    bare = [c for c in halves + quarters if not (c.unit or "°" in "".join(c.values))]
    if 0 < max((abs(degrees(column)).max() for column in bare), default=0) <= 2 * np.pi:
        cause = "the plates' angles have no unit, and are small enough to be radians"
        table.ask(f"{cause}. Give each column 'rad' or 'deg'", bare[0], f"{bare[0].role} (rad)")
    table.conventions.append(
        f"the light meets {plates if quarters else 'hwp'}, then H is transmitted; angles are the "
        "fast axis's from H, and a QWP at 0 is diag(1, i)"
    )
    qwp = np.transpose(list(map(degrees, quarters))) if quarters else 0 * hwp
    check_size([2] * len(halves))
    return np.stack([hwp, qwp], axis=-1), str(plates) if quarters else "hwp"
