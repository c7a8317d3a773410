"""States from files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.ensemble import Ensemble
from ketmix.core.reading import Reading
from ketmix.core.states import as_state, as_states
from ketmix.io.files import ARRAY_SUFFIXES, PathLike, existing, read_arrays, read_text, reading
from ketmix.io.storage import load
from ketmix.io.tables.cells import read_table
from ketmix.io.tables.columns import Column, Columns
from ketmix.io.tables.headings import words
from ketmix.io.tables.numbers import is_numeric
from ketmix.io.tables.outcomes import index_order

ROLES = ("amplitude", "real", "imaginary", "weight")
_PARTS = {"real": "re|real|r", "imaginary": "im|imag|imaginary|i"}
_POLAR = {"abs", "mag", "magnitude", "phase", "arg", "angle", "theta", "phi"}
_WEIGHTS = ("weight", "probability")


@dataclass(frozen=True)
class Numbers:
    """A file's array, its weights if it has any, and how they were read."""

    values: np.ndarray
    weights: np.ndarray | None
    reading: Reading | None


def read_states(
    path: PathLike, sheet: str | None = None, *, columns: Mapping[str, str] | None = None
) -> Ensemble:
    """States from .npy, .npz ("states" and perhaps "weights"), `save`, or a table with a ket a row.

    A .qasm file holds OpenQASM 2 or 3 programs, one after another. Each stands for the ket that it
    prepares from |0...0>.

    columns: the roles of a table's columns, by heading, such as {"field": "ignore"}. The result's
        `reading` says what was used and ignored.

    >>> np.save("kets.npy", np.eye(4)[:3])
    >>> km.read_states("kets.npy")
    3 kets of dimension 4
    """
    return ensemble_of(path, read_numbers(path, sheet, columns))


def ensemble_of(path: PathLike, numbers: Numbers) -> Ensemble:
    with reading(path):
        ensemble = Ensemble(numbers.values, numbers.weights)
    ensemble.reading = numbers.reading
    return ensemble


def read_state(path: PathLike, dim: int | None = None) -> np.ndarray:
    """One ket, as a row, a column or a .qasm circuit, or one density matrix.

    The result is (d,) or (d, d). With `dim`, any other d is refused.

    >>> np.save("target.npy", [0.6, 0.8])
    >>> km.read_state("target.npy").real
    array([0.6, 0.8])
    """
    with reading(path):
        values = read_numbers(path, matrix=True).values
        return as_state(
            "the state", values[0] if values.ndim == 3 and len(values) == 1 else values, dim
        )


def read_numbers(
    path: PathLike,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
    *,
    matrix: bool = False,
    strict: bool = True,
) -> Numbers:
    """The rows of a `matrix` go by their labels, if they have any. `strict` is as for `Columns`."""
    with reading(path):
        suffix = existing(path).suffix.lower()
        if suffix not in (*ARRAY_SUFFIXES, ".qasm"):
            return _from_table(Columns(read_table(path, sheet), columns, ROLES, strict), matrix)
        if columns and strict:
            raise ValueError("columns are for tables; this is none")
        return _from_circuits(path, matrix) if suffix == ".qasm" else _from_arrays(path)


def read_circuits(path: PathLike, single: bool = True) -> list[Any]:
    """The Qiskit circuits in a file of OpenQASM."""
    text = re.sub(r"//[^\n]*|/\*.*?\*/", _line_ends, read_text(path), flags=re.DOTALL)
    programs = [part for part in re.split(r"(?=\bOPENQASM\s)", text) if part.strip()]
    if not programs or (single and len(programs) > 1):
        raise ValueError(f"the file holds {len(programs)} circuits; give a file with one")
    return [_circuit(program, path) for program in programs]


def _from_circuits(path: PathLike, single: bool) -> Numbers:
    return Numbers(as_states("the circuits", read_circuits(path, single)), None, None)


def _line_ends(comment: re.Match[str]) -> str:
    return " " + "\n" * comment[0].count("\n")


def _circuit(program: str, path: PathLike) -> Any:
    qasm2 = checks.extra("qiskit.qasm2", "circuits")
    old = re.match(r"OPENQASM\s+2", program)
    importer = None if old else checks.extra("qiskit_qasm3_import", "circuits")
    try:
        if importer:
            return importer.parse(program)
        return qasm2.loads(
            program,
            include_path=[existing(path).parent],
            custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS,
        )
    except Exception as error:  # The parsers' errors have no narrower base in common.
        raise ValueError(
            f"Qiskit cannot read this as OpenQASM: {str(error) or 'a syntax error'}; correct it, "
            "or save the circuit's ket as a NumPy array"
        ) from error


def _from_arrays(path: PathLike) -> Numbers:
    arrays = read_arrays(path)
    if "manifest" in arrays:
        saved = load(path)
        if not isinstance(source := getattr(saved, "source", saved), Ensemble):
            raise ValueError(f"this is a saved {type(saved).__name__}, not a file of states")
        if getattr(source, "targets", None) is not None:
            raise ValueError(
                "this result has targets, which would be lost; give the files of its states and "
                "targets to compress or narrowest"
            )
        return Numbers(source.states, source.weights, source.reading)
    weights = arrays.pop("weights", None)
    if "states" not in arrays and len(arrays) != 1:
        raise ValueError(
            f"the file has the arrays {list(arrays)}; call the one with the states 'states'"
        )
    states = arrays.pop(name := "states" if "states" in arrays else next(iter(arrays)))
    for other, array in arrays.items():
        shares = array.shape == states.shape[:1] and array.dtype.kind == "f"
        if weights is None and shares and np.isclose(array.sum(), 1):
            raise ValueError(
                f"the array {other!r} may hold weights; call it 'weights' or remove it"
            )
    used = {name: "states"} | ({} if weights is None else {"weights": "weight"})
    ignored = dict.fromkeys(arrays, "neither 'states' nor 'weights'")
    return Numbers(states, weights, Reading("NumPy arrays", used, ignored) if name else None)


def _from_table(table: Columns, matrix: bool) -> Numbers:
    if table.headed:
        _assign(table)
    else:
        _by_position(table)
    whole, real, imaginary = (_ordered(table, role) for role in ROLES[:3])
    if (whole and (real or imaginary)) or len(real) != len(imaginary):
        raise ValueError(
            f"there are {len(real)} real, {len(imaginary)} imaginary and {len(whole)} complex "
            "columns; the parts must pair up"
        )
    if not (whole or real):
        table.ask("no column is known to hold amplitudes", None, "amplitude")
    values = np.transpose([_numbers(table, column) for column in whole or real])
    if imaginary:
        values = values + 1j * np.transpose([_numbers(table, column) for column in imaginary])
    for column in table.having(*_WEIGHTS):
        column.role = "weight"
    weights = table.amounts(weight) if (weight := table.one("weight")) else None
    for column in table.free if matrix else []:
        if (order := _order(list(column.cells))) and len(order) > 1:
            values = values[np.argsort(order)]
            table.use(column, "the row's index")
        elif column.role != "note" and len(column.values) > 1 and column.each(_is_level):
            raise ValueError(
                f"the rows are labelled {column.values[:4]}, and their order or basis is unclear. "
                "Give the amplitudes of 0, 1, ... or H, V, and label the rows so"
            )
    table.account()
    return Numbers(values, weights, table.reading("table with a ket in each row"))


def _numbers(table: Columns, column: Column) -> np.ndarray:
    table.use(column)
    return column.numbers()


def _by_position(table: Columns) -> None:
    below = [cell for column in table.all[:2] for cell in column.cells[1:]]
    whole = any(cell.lstrip("-").isdecimal() for cell in below)
    if [column.cells[0] for column in table.all] == ["0", "1"] and below and not whole:
        raise ValueError(
            "the first row, 0,1, may be a ket or a header, as pandas writes one. Change it to "
            "'0.0,1.0' if it is a ket, or to 'a0,a1' if it is a header"
        )
    for column in table.free:
        if not column.told and any(map(is_numeric, column.cells)):
            column.role = "amplitude"


def _index(name: str) -> str:
    """The last digits in a heading, or its polarisations as bits."""
    found = re.findall(r"\d+|(?<![a-z])[hv]+(?![a-z])", re.sub(r"(\d)\.0\b", r"\1", name.lower()))
    return found[-1].translate(str.maketrans("hv", "01")) if found else ""


def _is_level(name: str) -> bool:
    """Whether this names a state of some basis, such as D, +, eg or up."""
    return bool(re.fullmatch(r"(?i)[|<⟨]?([hvdarl]+|[-+↑↓]+|[eg]+|(up|down|_)+)[>⟩|]?", name))


def _order(names: list[str]) -> list[int] | None:
    return index_order(list(map(_index, names)))


def _part(name: str) -> tuple[str, str]:
    """A heading's role as a part of an amplitude, and the rest of its words."""
    parts = [word for word in words(name) if not re.fullmatch(r"\d+|[hv]+|part", word)]
    for role, pattern in _PARTS.items():
        if len(rest := [word for word in parts if not re.fullmatch(pattern, word)]) < len(parts):
            return role, " ".join(rest)
    return "amplitude", " ".join(parts)


def _assign(table: Columns) -> None:
    """The amplitudes are the one family of headings that differ only in their number and part."""
    if any(column.told and column.role in ROLES[:3] for column in table.free):
        return
    open_ = [c for c in table.free if not c.told and any(map(is_numeric, c.cells))]
    unknown = [c for c in open_ if not c.untitled and c.role in ("", "basis")]
    families: dict[str, list[Column]] = {}
    for column in [c for c in open_ if c in unknown or (_index(c.name) and c.role != "row")]:
        role, stem = _part(column.name)
        if _index(column.name) or role != "amplitude":
            families.setdefault(stem, []).append(column)
    found = [columns for stem, columns in families.items() if len(columns) > 1]
    if len(found) == 1 and not _POLAR & set(words(found[0][0].name)):
        for column in found[0]:
            column.role = _part(column.name)[0]
    elif (
        not found
        and not any(_is_level(c.name) for c in unknown[1:])
        and (len(unknown) < 3 or any(re.search(r"\d ?[ij]", v) for v in unknown[-1].values))
    ):
        # Too few, or too complex, to be parts.
        for column in unknown:
            column.role = "amplitude"
    else:
        table.ask(
            "the headings do not say which columns are amplitudes and which are real or imaginary "
            "parts. A * in a name stands for any text",
            (unknown or open_)[0],
        )


def _ordered(table: Columns, role: str) -> list[Column]:
    """The columns with this role, by their numbers if they have any."""
    columns = table.having(role)
    if not table.headed or len(columns) < 2:
        return columns
    if order := _order([column.name for column in columns]):
        return [columns[i] for i in np.argsort(order)]
    if any(_index(column.name) and not column.told for column in columns):
        table.ask(
            f"the numbers in the headings {[c.name for c in columns[:12]]} skip or repeat one. "
            "Give each amplitude a column, or take these as they stand",
            columns[0],
            role,
        )
    return columns
