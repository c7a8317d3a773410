"""The one reader of tables, from text or spreadsheets, and the one writer."""

import csv
import re
from dataclasses import dataclass
from typing import Any

from ketmix.io.files import FileError, PathLike, existing, read_text, reading

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_DELIMITERS = {"\t": r"[^,;\s] *\t+ *[^,;\s]", ";": ";", ",": ",", "|": r"\|(?!\w+[>⟩])"}
"""How each shows in a line, strongest evidence first: a comma may be a decimal mark."""
_COMMENT = re.compile(r"\s*(#(?!#*[,;\t]|N/A|[A-Z/0]+[!?])|%|\x1a)")
"""A column named # and a spreadsheet's error, such as #DIV/0!, start no comment."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Table:
    """Trimmed cells, without blank rows, blank margins, comments or a closing note."""

    path: PathLike
    rows: list[Row]
    delimiter: str

    def body(self, start: int, width: int) -> list[Row]:
        """The rows from `start` on, which must have `width` cells. Repeated headers are dropped."""
        header = self.rows[start - 1].cells if start else None
        rows = [row for row in self.rows[start:] if row.cells != header]
        for row in rows:
            if len(row.cells) > width:
                raise FileError(
                    f"{self.path}, line {row.line}: ragged rows; this one has "
                    f"{len(row.cells)} cells, not {width}"
                )
        if not rows:
            raise FileError(f"{self.path}: there is no data below the header")
        return [Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in rows]


def read_table(path: PathLike, sheet: str | None = None) -> Table:
    with reading(path):
        if existing(path).suffix.lower() in SPREADSHEETS:
            numbered, delimiter = list(enumerate(_sheet(path, sheet), 1)), ""
        else:
            numbered, delimiter = _delimited(read_text(path))
        rows = [Row(line, [cell.strip() for cell in cells]) for line, cells in numbered]
        rows = [row for row in rows if row.filled]
        while len(rows) > 1 and _is_note(rows[-1]):
            rows.pop()
        if not rows:
            raise ValueError("the file is empty")
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows)
    for row in rows:
        del row.cells[:margin]
        while not row.cells[-1]:
            row.cells.pop()
    return Table(path, rows, delimiter)


def _is_note(row: Row) -> bool:
    first = next(filter(None, row.cells))
    return bool(
        re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", first)
        or (row.filled == 1 and re.search(r"[A-Za-z][a-z]{2,}:? ", first))
    )


def _delimited(text: str) -> tuple[list[tuple[int, list[str]]], str]:
    lines = ["" if _COMMENT.match(line) else line for line in text.split("\n")]
    # Titles sit at the top, so the delimiter is judged from the bottom.
    sample = [re.sub(r'"[^"]*"', "0", line[:2000]) for line in lines if line.strip()][-25:]
    for delimiter, pattern in _DELIMITERS.items():
        if 2 * sum(bool(re.search(pattern, line)) for line in sample) >= max(len(sample), 1):
            reader = csv.reader(
                (line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True
            )
            try:
                return [(reader.line_num, cells) for cells in reader], delimiter
            except csv.Error as error:
                raise ValueError(f"line {reader.line_num} is damaged: {error}") from error
    return [
        (number, re.sub(r" ([+-]) ", r"\1", line).replace('"', "").split())
        for number, line in enumerate(lines, 1)
    ], " "


def _sheet(path: PathLike, name: str | None) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(existing(path)) as book:
            sheets = {
                title: book.get_sheet_by_name(title, load_merged_cells=False)
                for title in book.sheet_names
            }
    except (CalamineError, OSError) as error:
        raise ValueError(f"this is not a whole spreadsheet: {error}") from error
    tables = [title for title, sheet in sheets.items() if sheet.width > 1] or [
        t for t, s in sheets.items() if s.width
    ]
    if name is None and len(tables) < 2:
        name = (tables or list(sheets) or [""])[0]
    if name not in sheets:
        raise ValueError(
            f"the workbook has the sheets {tables}; choose one with sheet= (--sheet on the "
            "command line)"
        )
    return [list(map(_cell, row)) for row in sheets[name].to_python(skip_empty_area=False)]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.16e}"
    return str(value)


def heading(cell: str) -> str:
    """A column's name in lower case, without its unit or punctuation."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"\s*[(\[][^\d]*[)\]]$", "", cell.lower())))
