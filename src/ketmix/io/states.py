"""States from files."""

import re

import numpy as np

from ketmix.core.ensemble import Ensemble
from ketmix.core.states import as_state
from ketmix.io.files import ARRAY_SUFFIXES, PathLike, existing, read_arrays, reading
from ketmix.io.numbers import amount, complex_number, is_number
from ketmix.io.tables import Row, heading, read_table

_WEIGHT = re.compile(r"weights?|probability|prob|p|w")
_LABEL = re.compile(r"(|unnamed.*|index|id|row|label|name|state|notes?|comments?)")
_PART = re.compile(r"(?<![a-z])(?:(re|real)|im|imag|imaginary)(?![a-z])")


def read_states(path: PathLike, sheet: str | None = None) -> Ensemble:
    """States from .npy, .npz ("states" and perhaps "weights"), or a table with a ket a row."""
    with reading(path):
        return Ensemble(*read_numbers(path, sheet))


def read_state(path: PathLike, dim: int | None = None) -> np.ndarray:
    """One ket, as a row or a column, or one density matrix."""
    with reading(path):
        values = read_numbers(path)[0]
        return as_state(
            "the state", values[0] if values.ndim == 3 and len(values) == 1 else values, dim
        )


def read_numbers(path: PathLike, sheet: str | None = None) -> tuple[np.ndarray, np.ndarray | None]:
    """A file's array of numbers, and its weights if it has any."""
    if existing(path).suffix.lower() in ARRAY_SUFFIXES:
        arrays = read_arrays(path)
        weights = arrays.pop("weights", None)
        if "manifest" in arrays:
            raise ValueError("this is a saved result, not a file of states")
        if "states" not in arrays and len(arrays) != 1:
            raise ValueError(
                f"the file has the arrays {list(arrays)}; call the one with the states 'states'"
            )
        return arrays.get("states", next(iter(arrays.values()))), weights
    table = read_table(path, sheet)
    start = _first_data(table.rows)
    width = len(table.rows[start].cells)
    # Of a title, a header and a row of units, the header says the most about the columns.
    above = [row.cells for row in table.rows[:start] if row.filled > 1 and len(row.cells) >= width]
    header = max(reversed(above), key=_telling, default=[])
    names = list(map(heading, header))
    rows = table.body(start, max(len(names), width))
    numeric = [i for i in range(len(rows[0].cells)) if any(is_number(row.cells[i]) for row in rows)]
    weight = [i for i, name in enumerate(names) if _WEIGHT.fullmatch(name)]
    if len(weight) > 1:
        raise ValueError(
            f"the columns {[header[i] for i in weight]} could each be the weights; keep one"
        )
    real, imaginary = (
        _amplitude_columns({i: names[i] for i in numeric if i not in weight})
        if names
        else (numeric, [])
    )
    values, shares = np.empty((len(rows), len(real)), dtype=complex), np.ones(len(rows))
    for index, row in enumerate(rows):
        with reading(path, row.line):
            values[index] = [complex_number(row.cells[i]) for i in real]
            if imaginary:
                values[index] += [1j * complex_number(row.cells[i]) for i in imaginary]
            if weight:
                shares[index] = amount("weight", row.cells[weight[0]])
    return values, shares if weight else None


def _telling(cells: list[str]) -> int:
    return sum(bool(re.search(r"\d", cell) or _WEIGHT.fullmatch(heading(cell))) for cell in cells)


def _first_data(rows: list[Row]) -> int:
    """The first row that is no title and no header."""
    last = sum(map(is_number, rows[-1].cells))
    for index, row in enumerate(rows):
        numbers = [cell for cell in row.cells if is_number(cell)]
        # "00,01,10,11" and "0,1,2,3" are headers, as no ket has those amplitudes. "0,1" is a ket.
        named = any(_WEIGHT.fullmatch(heading(cell)) for cell in row.cells)
        counting = (
            len(numbers) > 2 and all(map(str.isdecimal, numbers)) and _order(numbers) is not None
        )
        # A damaged row of data must be reported, not passed over as a title.
        wordy = 2 * len(numbers) < last or (
            len(numbers) < last
            and re.match(r"[^\W\d]{3}", row.cells[0])
            and row.filled != rows[-1].filled
        )
        if numbers and not (named or counting or wordy):
            return index
    raise ValueError("there are no rows of numbers")


def _order(names: list[str]) -> list[int] | None:
    """The index that each name gives its amplitude, if they spell each once, in bits or not."""
    digits = [
        re.findall(
            r"\d{1,40}",
            name.replace("h", "0").replace("v", "1") if re.fullmatch("[hv]+", name) else name,
        )
        for name in names
    ]
    if not all(digits):
        return None
    for base, first in (2, 0), (10, 0), (10, 1):
        if all(set(found[-1]) <= set("0123456789"[:base]) for found in digits):
            indices = [int(found[-1], base) - first for found in digits]
            if sorted(indices) == list(range(len(names))):
                return indices
    return None


def _amplitude_columns(names: dict[int, str]) -> tuple[list[int], list[int]]:
    """The columns of the amplitudes in order, and of their imaginary parts if those are apart."""
    names = {i: name for i, name in names.items() if not _LABEL.fullmatch(name)}
    if sum(bool(re.search(r"\d", name)) for name in names.values()) > 1:
        names = {i: name for i, name in names.items() if re.search(r"\d", name)}
    parts = {i: _PART.search(name) for i, name in names.items()}
    imaginary = [i for i, part in parts.items() if part and not part[1]]
    real = [i for i in names if i not in imaginary]
    if imaginary and len(imaginary) != len(real):
        raise ValueError(
            f"there are {len(real)} real and {len(imaginary)} imaginary columns; they must pair up"
        )

    def ordered(columns: list[int]) -> list[int]:
        order = _order([names[i] for i in columns])
        return columns if order is None else [columns[i] for i in np.argsort(order)]

    return ordered(real), ordered(imaginary)
