"""Which column of a table of counts is which."""

import re
from collections import defaultdict
from dataclasses import dataclass

from ketmix.io.files import reading
from ketmix.io.numbers import is_number
from ketmix.io.tables import Row, Table, heading

HEADINGS = {
    "setting": (
        r"(measurement )?(bas[ie]s|settings?)|projectors?|projections?|measurements?|paulis?"
        r"|polari[sz]ations?"
    ),
    "outcome": r"outcomes?|results?|bit ?strings?|bits",
    "count": r"(raw )?(counts?|coincidences?|coinc)|coincidence counts?|n|cc|frequency|occurrences",
    "time": (
        r"((integration|acquisition|measurement|exposure|dwell|count|counting|int) ?)?"
        r"(times?|duration)( m?s| sec| seconds)?|t|seconds|exposure|dwell"
    ),
    "efficiency": r"((relative|detector|detection) )?(efficiency|efficiencies|eff)",
    "accidentals": r"(accidentals?|background|dark)( counts?| coincidences?)?|acc",
}


def letters(cell: str) -> str:
    return re.sub(r"[\s|<>⟨⟩'\"⊗]", "", cell).upper()


def digits(cell: str) -> str:
    """An outcome without what protects it from spreadsheets."""
    return cell if cell.isdecimal() else re.sub(r"[\s|>⟩'\"=]|^0b|[.,]0+$", "", cell)


def _is_label(cell: str) -> bool:
    return bool(re.fullmatch("[XYZ]+|[HVDARL]+", letters(cell)))


@dataclass(frozen=True)
class Columns:
    """settings: one column, or one for each qubit in order.
    named: the column of each other kind in `HEADINGS`.
    wide: in a wide table, the outcome that each column counts.
    """

    settings: list[int]
    named: dict[str, int]
    wide: dict[int, str]
    rows: list[Row]


def find_columns(table: Table) -> Columns:
    for index, row in enumerate(table.rows):
        if row.filled > 1 and _is_label(row.cells[0]) and is_number(row.cells[1]):
            if len(row.cells) == 2:
                return Columns([0], {"count": 1}, {}, table.body(index, 2))
            rows = table.body(index, 3) if len(row.cells) == 3 else []
            if rows and all(re.fullmatch("[01]+", digits(r.cells[1])) for r in rows):
                return Columns([0], {"outcome": 1, "count": 2}, {}, rows)
            break
        if columns := _under_header(table, index):
            return columns
    raise ValueError(
        "no header was found; it must be like 'basis,outcome,count', 'basis,00,01,10,11' or "
        "'projector,count'"
    )


def _under_header(table: Table, index: int) -> Columns | None:
    """The columns, if the row at `index` is a header."""
    header, named = table.rows[index], defaultdict(list)
    for column, cell in enumerate(header.cells):
        for kind, pattern in HEADINGS.items():
            if re.fullmatch(pattern, heading(cell)):
                named[kind].append(column)
    wide = {i: digits(cell) for i, cell in enumerate(header.cells) if digits(cell).isdecimal()}
    if "count" not in named and len(wide) < 2:
        return None
    # A row of units may follow the header.
    below = table.rows[index + 1 : index + 3]
    units = len(below) == 2 and not any(is_number(c) or _is_label(c) for c in below[0].cells)
    first = below[units].cells[: len(header.cells)] if below else []
    settings = named.pop("setting", [i for i, cell in enumerate(first) if _is_label(cell)])
    if not settings:
        return None
    split = all(i < len(first) and len(letters(first[i])) == 1 for i in settings)
    for kind, columns in (named | {"setting": [] if split else settings}).items():
        if len(columns) > 1:
            with reading(table.path, header.line):
                names = [header.cells[column] for column in columns]
                raise ValueError(f"the columns {names} could each be the {kind}; keep one")
    # Columns such as "photon 2, photon 1" go by their numbers.
    settings.sort(key=lambda i: re.findall(r"\d", header.cells[i]))
    rows = table.body(index + 1, len(header.cells))[units:]
    long = "outcome" in named and "count" in named
    return Columns(settings, {kind: c[0] for kind, c in named.items()}, {} if long else wide, rows)
