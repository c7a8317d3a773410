"""Long, wide and projector tables of counts."""

from dataclasses import dataclass, field

import numpy as np

from ketmix.estimation import labels
from ketmix.estimation.counts import Counts, check_size
from ketmix.io.count_columns import Columns, digits, find_columns, letters
from ketmix.io.files import reading
from ketmix.io.numbers import CountStyle, amount
from ketmix.io.tables import Table

POISSON_COLUMNS = {"time": 1.0, "efficiency": 1.0, "accidentals": 0.0}
EIGENSTATES = {"X": "DA", "Y": "RL", "Z": "HV"}


@dataclass
class _Entries:
    """For each row: its setting, its outcome if the table is long, and its numbers."""

    settings: list[str] = field(default_factory=list)
    outcomes: list[int] = field(default_factory=list)
    counts: list[list[float]] = field(default_factory=list)
    poisson: dict[str, list[float]] = field(default_factory=dict)

    def as_projectors(self, projectors: list[str], circular: str | None) -> Counts:
        times, efficiencies, accidentals = (
            self.poisson.get(*item) for item in POISSON_COLUMNS.items()
        )
        return Counts.from_projectors(
            projectors, np.ravel(self.counts), times, efficiencies, accidentals, circular
        )

    @property
    def multinomial(self) -> bool:
        """Whether the outcomes of each setting were all counted alike."""
        timings = set(zip(self.settings, self.poisson.get("time", self.settings), strict=True))
        even = len(set(self.poisson.get("efficiency", []))) < 2 and len(timings) == len(
            set(self.settings)
        )
        return even and not any(self.poisson.get("accidentals", []))


def table_counts(table: Table, circular: str | None) -> Counts:
    columns = find_columns(table)
    entries = _read(table, columns)
    n = len(entries.settings[0])
    if columns.wide:
        outcomes = labels.Outcomes((2,) * n)
        indices = np.array([[outcomes.index(name.zfill(n)) for name in columns.wide.values()]])
        if sorted(indices[0]) != list(range(2**n)):
            raise ValueError(f"the header must name each of the {2**n} outcomes of {n} qubits once")
        if not entries.multinomial:
            raise ValueError(
                "times, efficiencies and accidentals need a row for each outcome: "
                "'basis,outcome,count,...'"
            )
    elif not entries.outcomes:
        return entries.as_projectors(entries.settings, circular)
    elif entries.multinomial:
        indices = np.array(entries.outcomes)[:, None]
    else:
        projectors = [
            "".join(EIGENSTATES[a][int(b)] for a, b in zip(setting, f"{index:0{n}b}", strict=True))
            for setting, index in zip(entries.settings, entries.outcomes, strict=True)
        ]
        return entries.as_projectors(projectors, "R=H+iV")
    distinct, where = np.unique(entries.settings, return_inverse=True)
    totals = np.zeros((len(distinct), 2**n))
    np.add.at(totals, (where[:, None], indices), entries.counts)
    return Counts.from_pauli(dict(zip(distinct.tolist(), totals, strict=True)))


def _read(table: Table, columns: Columns) -> _Entries:
    named, rows = columns.named, columns.rows
    counted = list(columns.wide) or [named["count"]]
    style = CountStyle((row.cells[i] for row in rows for i in counted), table.delimiter)
    long = "outcome" in named and not columns.wide
    alphabet = list("XYZ" if long or columns.wide else "HVDARL")
    entries = _Entries(poisson={kind: [] for kind in POISSON_COLUMNS if kind in named})
    known: dict[str, str] = {}
    row, n, cell = rows[0], None, ""
    try:
        for row in rows:
            # A long table may name a basis only in the first of its rows, as merged cells do.
            cell = "".join([row.cells[i] for i in columns.settings]) or cell * long
            if cell not in known:
                if not cell:
                    raise ValueError("the basis or projector is missing")
                known[cell] = "".join(labels.split_setting(letters(cell), alphabet, n))
            if n is None:
                check_size([2] * (n := len(known[cell])), 0)
                outcomes = labels.Outcomes((2,) * n)
            entries.settings.append(known[cell])
            entries.counts.append([style(row.cells[i]) for i in counted])
            if long:
                outcome = digits(row.cells[named["outcome"]]) or "blank"
                entries.outcomes.append(outcomes.index(outcome.zfill(n)))
            for kind, values in entries.poisson.items():
                values.append(amount(kind, row.cells[named[kind]]))
    except ValueError:
        with reading(table.path, row.line):
            raise
    return entries
