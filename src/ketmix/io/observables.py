"""Pauli strings and sums from a text file."""

import re

from ketmix.io.files import PathLike, read_text, reading
from ketmix.io.tables.cells import ERROR_CELL
from ketmix.measurements import paulis

_NUMBER = r"[+-]?\s*(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_SIZE_LAST = re.compile(rf"([IXYZ][IXYZ\d ]*?)\s*(?:[,;\t]|\s(?=[+-])|\s(?=[\d.]))\s*({_NUMBER})")
_SIZE_FIRST = re.compile(rf"({_NUMBER})\s*[,;\t]\s*([IXYZ].*)")
_COMMENT = re.compile(rf"\s*(?!{ERROR_CELL.pattern})#.*")
"""A spreadsheet's errors, such as #DIV/0!, are not comments."""
_HEADER = re.compile(r"(?i)((pauli|string|term|observable|coeff(icient)?|weight)s?\W*)+")

_DUMPS = {
    rf"(?<![\w.])\(({_NUMBER})(?:[+-]0(?:\.0*)?j\)|\)(?= *[\[*]))": r"\1",
    r"(?<=[IXYZ])\((\d+)\)": r"\1",
    r"\(([IXYZ][IXYZ\d @]*)\)|\[([IXYZ][IXYZ\d ]*|)\]": r"\1\2",
    r" *@ *": " ",
    r"\+ *-": "-",
    r" \+$": "",
    r"^([IXYZ][IXYZ\d ]*; *[+-]?\d+),(?=\d)": r"\1.",
}
"""How Qiskit, PennyLane and OpenFermion print terms, and a spreadsheet a decimal comma."""


def read_observables(path: PathLike, n: int) -> list[str]:
    """One for each line. A string and its coefficient may also be two cells, in either order."""
    found: list[str] = []
    sized, blank = False, 0
    with reading(path):
        lines = read_text(path).split("\n")
    for number, line in enumerate(lines, 1):
        cells = _COMMENT.sub("", line).replace('"', "").replace("\N{MINUS SIGN}", "-").strip(" \r")
        for pattern, plain in _DUMPS.items():
            cells = re.sub(pattern, plain, cells)
        text = cells.rstrip(",;\t ").strip()
        if text and (found or not _HEADER.fullmatch(text)):
            if match := _SIZE_LAST.fullmatch(text):
                text, sized = f"{match[2]} {match[1]}", True
            elif match := _SIZE_FIRST.fullmatch(text):
                text, sized = f"{match[1]} {match[2]}", True
            elif text != cells and text[0] in "IXYZ":
                blank = blank or number
            with reading(path, number):
                paulis.terms("the observable", text, n)
            found.append(text)
    if sized and blank:
        with reading(path, blank):
            raise ValueError("the cell of the coefficient is empty")
    with reading(path):
        if not found:
            raise ValueError("the file holds no observable")
    return found
