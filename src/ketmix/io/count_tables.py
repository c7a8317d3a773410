"""Long, wide and projector tables of counts."""

import re
from collections import defaultdict

import numpy as np

from ketmix.estimation import labels
from ketmix.estimation.counts import Counts, check_size
from ketmix.io.files import reading
from ketmix.io.numbers import CountStyle, amount, is_number
from ketmix.io.tables import Row, Table, heading

COLUMNS = {
    "setting": r"(measurement )?(bas[ie]s|settings?)|projectors?|projections?|measurements?|paulis?|polari[sz]ations?",
    "outcome": r"outcomes?|results?|bit ?strings?|bits",
    "count": r"(raw )?(counts?|coincidences?|coinc)|coincidence counts?|n|cc|frequency|occurrences",
    "time": r"((integration|acquisition|measurement|exposure|dwell|count|counting|int) ?)?(times?|duration)( m?s| sec| seconds)?|t|seconds|exposure|dwell",
    "efficiency": r"((relative|detector|detection) )?(efficiency|efficiencies|eff)",
    "accidentals": r"(accidentals?|background|dark)( counts?| coincidences?)?|acc",
}
"""The headings that each kind of column may have."""
POISSON_COLUMNS = {"time": 1.0, "efficiency": 1.0, "accidentals": 0.0}


def _letters(cell: str) -> str:
    return re.sub(r"[\s|<>⟨⟩'\"⊗]", "", cell).upper()


def _digits(cell: str) -> str:
    """An outcome without what protects it from spreadsheets."""
    return re.sub(r"[\s|>⟩'\"=]|^0b|[.,]0+$", "", cell)


def _is_label(cell: str) -> bool:
    return bool(re.fullmatch("[XYZ]+|[HVDARL]+", _letters(cell)))


def _header(table: Table) -> tuple[dict[str, int], dict[int, str], list[Row]]:
    """The named columns, the columns of a wide table with their outcomes, and the rows of data."""
    for index, row in enumerate(table.rows):
        if row.filled > 1 and _is_label(row.cells[0]) and is_number(row.cells[1]):
            if len(row.cells) == 2:
                return {"setting": 0, "count": 1}, {}, table.body(index, 2)
            if len(row.cells) == 3 and all(
                re.fullmatch("[01]+", _digits(r.cells[1])) for r in table.body(index, 3)
            ):
                return {"setting": 0, "outcome": 1, "count": 2}, {}, table.body(index, 3)
            break
        named: dict[str, list[int]] = defaultdict(list)
        for column, cell in enumerate(row.cells):
            for kind, pattern in COLUMNS.items():
                if re.fullmatch(pattern, heading(cell)):
                    named[kind].append(column)
        wide = {
            column: _digits(cell)
            for column, cell in enumerate(row.cells)
            if _digits(cell).isdecimal()
        }
        if "count" not in named and len(wide) < 2:
            continue
        if "setting" not in named:
            below = table.rows[index + 1].cells if index + 1 < len(table.rows) else []
            named["setting"] = [
                column for column, cell in enumerate(below[: len(row.cells)]) if _is_label(cell)
            ]
        if not named["setting"]:
            continue
        for kind, columns in named.items():
            if len(columns) > 1:
                with reading(table.path, row.line):
                    raise ValueError(
                        f"the columns {[row.cells[c] for c in columns]} could each be the {kind}; keep one"
                    )
        return (
            {kind: columns[0] for kind, columns in named.items()},
            wide,
            table.body(index + 1, len(row.cells)),
        )
    raise ValueError(
        "no header was found; it must be like 'basis,outcome,count', 'basis,00,01,10,11' or 'projector,count'"
    )


def table_counts(table: Table, circular: str | None) -> Counts:
    columns, wide, rows = _header(table)
    if "outcome" in columns and "count" in columns:
        wide = {}
    style = CountStyle(
        (row.cells[c] for row in rows for c in wide or [columns["count"]]), table.delimiter
    )
    pauli = bool(wide) or "outcome" in columns
    n, letters = (
        len(_letters(rows[0].cells[columns["setting"]])),
        list("XYZ" if pauli else "HVDARL"),
    )
    check_size([2] * n, 0)
    outcomes = labels.Outcomes((2,) * n)
    names: dict[str, str] = {}
    cells: list[list[float]] = []
    extras: dict[str, list[float]] = {kind: [] for kind in POISSON_COLUMNS}
    settings, indices = [], []
    row = rows[0]
    try:
        for row in rows:
            if (cell := row.cells[columns["setting"]]) not in names:
                names[cell] = "".join(labels.split_setting(_letters(cell), letters, n))
            settings.append(names[cell])
            cells.append([style(row.cells[c]) for c in wide or [columns["count"]]])
            if pauli and not wide:
                outcome = row.cells[columns["outcome"]]
                indices.append(
                    [
                        outcomes.index(
                            (outcome if outcome.isdecimal() else _digits(outcome) or "blank").zfill(
                                n
                            )
                        )
                    ]
                )
            for kind, default in POISSON_COLUMNS.items():
                extras[kind].append(
                    amount(kind, row.cells[columns[kind]]) if kind in columns else default
                )
    except ValueError:
        with reading(table.path, row.line):
            raise
    if not pauli:
        times, efficiencies, accidentals = extras.values()
        return Counts.from_projectors(
            settings, np.ravel(cells), times, efficiencies, accidentals, circular
        )
    if wide:
        indices = [[outcomes.index(digits.zfill(n)) for digits in wide.values()]]
        if sorted(indices[0]) != list(range(2**n)):
            raise ValueError(f"the header must name each of the {2**n} outcomes of {n} qubits once")
    distinct, where = np.unique(settings, return_inverse=True)
    if (
        any(extras["accidentals"])
        or len(set(extras["efficiency"])) > 1
        or len(set(zip(settings, extras["time"], strict=True))) > len(distinct)
    ):
        if wide:
            raise ValueError(
                "times, efficiencies and accidentals need a row for each outcome: 'basis,outcome,count,...'"
            )
        projectors = [
            "".join(
                {"X": "DA", "Y": "RL", "Z": "HV"}[letter][int(bit)]
                for letter, bit in zip(setting, f"{index:0{n}b}", strict=True)
            )
            for setting, (index,) in zip(settings, indices, strict=True)
        ]
        times, efficiencies, accidentals = extras.values()
        return Counts.from_projectors(
            projectors, np.ravel(cells), times, efficiencies, accidentals, "R=H+iV"
        )
    totals = np.zeros((len(distinct), 2**n))
    np.add.at(totals, (where[:, None], np.array(indices)), cells)
    return Counts.from_pauli(dict(zip(distinct.tolist(), totals, strict=True)))
