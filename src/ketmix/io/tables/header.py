"""Where a table's header is, and where its data starts and ends."""

import re
from dataclasses import dataclass

import numpy as np

from ketmix.io.files import FileError
from ketmix.io.tables.cells import ERROR_CELL, Table
from ketmix.io.tables.headings import read_heading
from ketmix.io.tables.numbers import is_numeric
from ketmix.io.tables.outcomes import index_order, is_label

SAMPLE = 25
"""How many of the last rows show what each column holds."""


@dataclass(frozen=True)
class Body:
    """names: the headings, with any row of units joined on, or None without a header.
    skipped: the text of each title or closing note, by its line.
    blocks: for each row, how often the header was repeated above it.
    """

    names: list[str] | None
    rows: list[list[str]]
    lines: list[int]
    skipped: dict[int, str]
    blocks: np.ndarray


def _is_footer(row: list[str]) -> bool:
    first, *others = filter(None, row)
    total = re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", first)
    return bool(total or (not others and re.search(r"[A-Za-z][a-z]{2,}:? ", first)))


def _telling(row: list[str]) -> int:
    """How many cells read as headings."""
    return sum(
        bool(re.search(r"(?i)\d|^(re|im|real|imag|imaginary)\b", cell) or read_heading(cell).role)
        for cell in row
        if cell
    )


class _Shape:
    """Which columns hold numbers and which hold labels, judged from the last rows."""

    def __init__(self, rows: list[list[str]]) -> None:
        sample = rows[len(rows) // 2 :][-SAMPLE:]
        self.width = max(map(len, sample))
        columns = [[row[i] for row in sample if i < len(row) and row[i]] for i in range(self.width)]
        self.numbers, self.labels = (
            [i for i, cells in enumerate(columns) if 2 * sum(map(kind, cells)) > len(cells)]
            for kind in (is_numeric, is_label)
        )

    def _cells(self, row: list[str], columns: list[int]) -> list[str]:
        return [row[i] for i in columns if i < len(row) and row[i]]

    def labelled(self, row: list[str]) -> bool:
        return bool(self.labels) and all(i < len(row) and is_label(row[i]) for i in self.labels)

    def numeric(self, row: list[str]) -> bool:
        """Whether it has numbers where the data does, that do not just name the outcomes."""
        cells = self._cells(row, self.numbers)
        found = [cell for cell in cells if is_numeric(cell) or ERROR_CELL.fullmatch(cell)]
        # No ket is 0,1,2,3, but 0,1 is one.
        named = len(found) > 2 or len(cells) < len(self.numbers) or self.labels or found != cells
        several = len(found) > 1 or (row[0], found) == ("", ["0"])
        return bool(found) and not (several and named and index_order(found))

    def is_data(self, row: list[str]) -> bool:
        whole = all(i < len(row) and is_numeric(row[i]) for i in self.numbers)
        return self.labelled(row) if self.labels else whole and self.numeric(row)

    def is_wordy(self, row: list[str]) -> bool:
        """Whether it could be the header or its units."""
        return not (self.labelled(row) or self.numeric(row))

    def is_damaged_data(self, row: list[str]) -> bool:
        numbers = sum(map(is_numeric, self._cells(row, self.numbers)))
        return self.numeric(row) and (len(row) >= self.width or 2 * numbers >= len(self.numbers))


def find_body(table: Table) -> Body:
    """Everything below the header is data, so a damaged row is reported and never skipped."""
    rows, lines, end = table.rows, table.lines, len(table.rows)
    if table.whole and end > 1:
        return Body(rows[0], rows[1:], lines[1:], {}, np.zeros(end - 1, int))
    while end > 1 and _is_footer(rows[end - 1]):
        end -= 1
    shape = _Shape(rows[:end])
    first = next((i for i in range(end) if shape.is_data(rows[i])), end)
    candidates = [
        i
        for i in range(min(first, 1000))
        if (shape.is_wordy(rows[i]) or 2 * _named(rows[i]) >= len(rows[i]) > 2)
        and shape.width < 2 * len(list(filter(None, rows[i]))) + (not rows[i][0])
    ]
    names = None
    if candidates:
        top = max(reversed(candidates), key=lambda i: (_telling(rows[i]), -(i - 1 in candidates)))
        names, start = rows[top], top + 1
        if start < first and shape.is_wordy(rows[start]):
            units = rows[start] + [""] * len(names)
            names = [
                f"{name} ({unit.strip('()[]')})" if unit.strip("-") else name
                for name, unit in zip(names, units, strict=False)
            ]
            start += 1
        repeats = rows[top:start]
    else:
        top = start = next((i for i in range(first) if shape.is_damaged_data(rows[i])), first)
        repeats = []
        if start < end:
            names = _in_a_comment(table, lines[start], shape.width)
    kept = [i for i in range(start, end) if rows[i] not in repeats]
    if not kept:
        raise FileError(f"{table.path}: there are no rows of data")
    skipped = {
        lines[i]: " ".join(filter(None, rows[i])) for i in (*range(top), *range(end, len(rows)))
    }
    blocks = np.cumsum(np.diff(kept, prepend=start) > 1)
    return Body(names, [rows[i] for i in kept], [lines[i] for i in kept], skipped, blocks)


def _named(row: list[str]) -> int:
    return sum(bool(cell and read_heading(cell).role) for cell in row)


def _in_a_comment(table: Table, line: int, width: int) -> list[str] | None:
    """The header as `numpy.savetxt` writes it: a comment that reads as a heading a column."""
    for text in reversed([text for number, text in table.comments.items() if number < line]):
        for delimiter in table.delimiter.strip() or None, ",", None:
            names = [name.strip() for name in text.rpartition(":")[2].split(delimiter)]
            if len(names) == width and 2 * _telling(names) > width:
                return names
    return None
