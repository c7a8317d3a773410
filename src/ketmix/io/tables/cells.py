"""The cells of a table, from text or a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ketmix.io.files import PathLike, existing, read_text, reading

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
ERROR_CELL = re.compile(r"#(N/A|[A-Z/0_]+[!?])|Err:\d+")
"""What a spreadsheet shows in place of a value, such as #REF!."""
_DELIMITERS = {"\t": r"[^,;\s] *\t+ *[^,;\s]", ";": ";", ",": ",", "|": r"\|(?![\w+-]+[>⟩])"}
"""How each shows in a line, strongest evidence first: a comma may be a decimal mark."""
_COMMENT = re.compile(rf"\s*((?!{ERROR_CELL.pattern})#(?!#*[,;\t])|%|\x1a)")
"""A column named # and a spreadsheet's error start no comment."""


@dataclass(frozen=True)
class Table:
    """Trimmed cells, without blank rows or margins.

    lines: each row's line in the file.
    comments: the text of each comment, by its line.
    whole: whether the first row is the header and all the others are data.
    """

    path: PathLike
    rows: list[list[str]]
    lines: list[int]
    delimiter: str = ""
    comments: dict[int, str] = field(default_factory=dict)
    whole: bool = False


def read_table(path: PathLike, sheet: str | None = None) -> Table:
    with reading(path):
        if existing(path).suffix.lower() in SPREADSHEETS:
            return _trimmed(path, enumerate(_sheet(path, sheet), 1), "", {})
        return text_table(path, read_text(path))


def text_table(path: PathLike, text: str) -> Table:
    lines, comments = text.split("\n"), {}
    for index, line in enumerate(lines):
        if _COMMENT.match(line):
            comments[index + 1], lines[index] = line.strip().lstrip("#% "), ""
    # Titles sit at the top, so the delimiter is judged from the bottom.
    last = list(filter(str.strip, lines))[-25:]
    sample = [re.sub(r'"[^"]*"', "0", line[:2000]) for line in last]
    for delimiter, pattern in _DELIMITERS.items():
        if 2 * sum(bool(re.search(pattern, line)) for line in sample) >= max(len(sample), 1):
            reader = csv.reader(
                (line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True
            )
            try:
                numbered = ((reader.line_num, cells) for cells in reader)
                return _trimmed(path, numbered, delimiter, comments)
            except csv.Error as error:
                raise ValueError(f"line {reader.line_num} is damaged: {error}") from error
    spaced = (re.sub(r" ([+-]) (?=[\d.]+[ij])", r"\1", line).replace('"', "") for line in lines)
    return _trimmed(path, enumerate(map(str.split, spaced), 1), " ", comments)


def _trimmed(
    path: PathLike,
    numbered: Iterable[tuple[int, list[str]]],
    delimiter: str,
    comments: dict[int, str],
) -> Table:
    rows, lines = [], []
    for line, cells in numbered:
        row = list(map(str.strip, cells))
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append(row)
            lines.append(line)
    if not rows:
        raise ValueError("the file is empty")
    while not any(row[0] for row in rows):
        rows = [row[1:] for row in rows]
    return Table(path, rows, lines, delimiter, comments)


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
    rows = sheets[name].to_python(skip_empty_area=False, preserve_errors=True)
    return [list(map(_cell, row)) for row in rows]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.16e}"
    return str(getattr(value, "value", value))  # An error cell has its text there.
