"""Counts from a file, in whichever format it has."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.reading import Reading
from ketmix.core.states import MatrixLike, StateLike
from ketmix.io.counts.axes import Axes, read_axes
from ketmix.io.counts.tables import ROLES, Options, table_counts
from ketmix.io.files import ARRAY_SUFFIXES, PathLike, existing, read_arrays, read_text, reading
from ketmix.io.kwiat import text as kwiat
from ketmix.io.storage import load
from ketmix.io.tables.cells import SPREADSHEETS, Table, read_table, text_table
from ketmix.io.tables.columns import Columns
from ketmix.io.tables.numbers import complex_number, is_number
from ketmix.measurements import labels
from ketmix.measurements.counts import Counts
from ketmix.measurements.plates import ORDERS
from ketmix.measurements.qiskit import data as qiskit_data


def read_counts(
    path: PathLike,
    circular: str | None = None,
    *,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
    shots: int | None = None,
    plates: str | None = None,
    bases: Mapping[str, MatrixLike] | PathLike | None = None,
    condition: str | None = None,
    states: Mapping[str, StateLike] | PathLike | None = None,
    lossy: bool | None = None,
) -> Counts:
    """Counts from a table, qiskit-experiments JSON, a shadow, a Quantum-Tomography file or `save`.

    A column that could change the answer, and is not understood, stops the read. The result's
    `reading` says what was used, ignored and assumed.

    circular: "R=H+iV" or "R=H-iV", for tables that use the letters R and L.
    sheet: which one to read, in a workbook with several.
    columns: the roles of columns, by heading, such as {"acq": "time (ms)", "room": "ignore"}.
    shots: those of each setting, for a table of probabilities.
    plates: "qwp-hwp" or "hwp-qwp", in the order that the light meets them.
    bases: a unitary or POVM for each name in the settings, or an .npz or JSON file of them; or
        a table of each setting's Bloch axes, with the columns basis, qubit, x, y and z.
    condition: the heralding bits of conditional Qiskit data.
    states: for a process, the state of each name in the preparations, or a file as for `bases`.
    lossy: whether a process's totals show its loss. By default those of projectors do.

    >>> from pathlib import Path
    >>> _ = Path("counts.json").write_text('{"ZZ": {"00": 48, "11": 52}}')
    >>> km.read_counts("counts.json").dim
    4
    """
    options = Options(
        circular and checks.choice("circular", circular, labels.CIRCULAR),
        None if shots is None else checks.integer("shots", shots, 1),
        plates and checks.choice("plates", plates, ORDERS),
        read_bases(bases) if isinstance(bases, str | os.PathLike) else bases,
        read_bases(states) if isinstance(states, str | os.PathLike) else states,
        lossy,
    )
    with reading(path):
        content = _content(existing(path), sheet, condition)
        if isinstance(content, Counts):
            if any(option is not None for option in (columns, shots, plates, bases, states, lossy)):
                raise ValueError(
                    "columns, shots, plates, bases, states and lossy are for tables; this is none"
                )
            return content
        table = Columns(content, columns, ROLES)
        if not (table.headed or columns) and len(table.all) > 4 and table.all[0].each(is_number):
            return _bare_rows(table)
        return table_counts(table, options)


def _content(path: Path, sheet: str | None, condition: str | None) -> Counts | Table:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _from_json(path, condition)
    if condition is not None:
        raise ValueError("condition is for qiskit-experiments' JSON; this is none")
    if suffix in ARRAY_SUFFIXES:
        arrays = read_arrays(path)
        return _saved(path) if "manifest" in arrays else _shadow(arrays)
    if suffix == ".toml":
        raise ValueError(
            "this holds Quantum-Tomography's settings and no counts; read its JSON data file"
        )
    if suffix in SPREADSHEETS:
        return read_table(path, sheet)
    text = read_text(path)
    return (
        kwiat.text_counts(path, text) if kwiat.ASSIGNMENT.search(text) else text_table(path, text)
    )


def _saved(path: Path) -> Counts:
    saved = load(path)
    counts = saved if isinstance(saved, Counts) else getattr(saved, "counts", None)
    if not isinstance(counts, Counts):
        raise ValueError(f"this is a saved {type(saved).__name__}, which holds no counts")
    return counts


def _bare_rows(table: Columns) -> Counts:
    rows = np.transpose([c.numbers() for c in table.all])
    if abs(rows[:, -2:]).max() > 1.001:
        table.ask(
            "there is no header, and these are not Quantum-Tomography's rows, which end in a ket",
            table.all[0],
        )
    return kwiat.row_counts(rows, {})


def _shadow(arrays: Mapping[str, Any]) -> Counts:
    only = list(arrays.values())
    if {"bits", "recipes"} <= set(arrays):
        counts = Counts.from_shadows(arrays["bits"], arrays["recipes"])
    elif len(only) == 1 and only[0].ndim == 3:
        counts = Counts.from_shadows(only[0])
    else:
        raise ValueError(
            "an array file must hold a shadow: 'bits' and 'recipes', or one (2, shots, n) array"
        )
    others = [name for name in arrays if name not in ("bits", "recipes") and len(arrays) > 1]
    order = ("recipes 0, 1 and 2 are X, Y and Z", "the first wire is the first Kronecker factor")
    found = Reading("PennyLane shadow", {}, dict.fromkeys(others, "not part of a shadow"), order)
    return replace(counts, reading=found)


class _Object(dict[str, Any]):
    """A JSON object that remembers every one of its pairs, even under a repeated key."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _read_json(path: PathLike) -> tuple[Any, list[str]]:
    """The document, and the keys that some object of it has twice."""
    repeated: list[str] = []

    def build(pairs: list[tuple[str, Any]]) -> _Object:
        if len(node := _Object(pairs)) < len(pairs):
            repeated.extend(key for key, value in pairs if value != node[key])
        return node

    try:
        return json.loads(read_text(path), object_pairs_hook=build), repeated
    except RecursionError as error:
        raise ValueError("the JSON is nested too deeply") from error


def _from_json(path: Path, condition: str | None) -> Counts | Table:
    document, repeated = _read_json(path)
    keys = set(document) if isinstance(document, dict) else set()
    qiskit = qiskit_data.recognises(document)
    if condition is not None and not qiskit:
        raise ValueError("condition is for qiskit-experiments' JSON; this is none")
    if not (qiskit or keys & {"measurement_states", "recipes"}):
        return _json_table(path, document)
    if repeated:
        raise ValueError(f"the key {repeated[0]!r} appears twice with different values; keep one")
    if qiskit:
        return Counts.from_qiskit(document, condition)
    return _shadow(document) if {"bits", "recipes"} <= keys else kwiat.json_counts(path, document)


def _holds_rows(node: Any) -> bool:
    return (
        isinstance(node, dict)
        and bool(node)
        and all(isinstance(x, dict | list) for x in node.values())
    )


def _json_table(path: Path, document: Any) -> Table:
    """{basis: {outcome: count}}, {basis: [counts]} or {projector: count}, as a table's rows.

    A process has one of the first two for each preparation.
    """
    pairs = getattr(document, "pairs", [])
    if pairs and all(isinstance(row, int | float) for _, row in pairs):
        rows = [["projector", "count"], *([name, str(count)] for name, count in pairs)]
    elif pairs and all(_holds_rows(part) for _, part in pairs):
        rows = [["preparation", "basis", "outcome", "count"]]
        rows += ([name, *row] for name, part in pairs for row in _json_table(path, part).rows[1:])
    elif pairs and all(isinstance(row, dict | list) for _, row in pairs):
        rows = [["basis", "outcome", "count"]]
        for name, row in pairs:
            if isinstance(row, list):
                if len(row) < 2 or len(row) & (len(row) - 1):
                    raise ValueError(f"{name!r} has {len(row)} counts; it must have each outcome's")
                row = _Object([(f"{len(row) + i:b}"[1:], count) for i, count in enumerate(row)])
            rows += ([name, outcome, str(count)] for outcome, count in row.pairs)
    else:
        raise ValueError(
            "the JSON must be qiskit-experiments data, a Quantum-Tomography file, a shadow or "
            "{basis: {outcome: count}}"
        )
    return Table(path, rows, [0] * len(rows), ",", whole=True)


def read_bases(*paths: PathLike) -> Mapping[str, Any]:
    """The arrays in these files, by name. A name must mean the same in them all."""
    first, *others = map(_read_bases, paths)
    found = Axes(first) if isinstance(first, Axes) else dict(first)
    for path, more in zip(paths[1:], others, strict=True):
        with reading(path):
            if isinstance(more, Axes) != isinstance(first, Axes):
                raise ValueError("tables of axes and files of matrices cannot be mixed")
            for name, basis in more.items():
                if not np.array_equal(found.setdefault(name, basis), basis):
                    raise ValueError(f"{name!r} is another basis in an earlier file")
    return found


def _read_bases(path: PathLike) -> Mapping[str, Any]:
    with reading(path):
        if existing(path).suffix.lower() in ARRAY_SUFFIXES:
            return read_arrays(path)
        if Path(path).suffix.lower() != ".json":
            return read_axes(path)
        document = _read_json(path)[0]
        if not isinstance(document, dict):
            raise ValueError(
                "a file of bases or states must be .npz or JSON, with an array by name"
            )
        parse = np.vectorize(lambda entry: complex_number(str(entry)), [complex])
        return {name: parse(np.array(matrix, object)) for name, matrix in document.items()}
