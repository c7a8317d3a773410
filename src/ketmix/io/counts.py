"""Counts from a file, in whichever format it has."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ketmix.core import checks
from ketmix.estimation.counts import Counts
from ketmix.estimation.labels import CIRCULAR
from ketmix.io import kwiat
from ketmix.io.count_tables import table_counts
from ketmix.io.files import ARRAY_SUFFIXES, PathLike, existing, read_arrays, read_text, reading
from ketmix.io.numbers import complex_number, is_number
from ketmix.io.tables import SPREADSHEETS, read_table


def read_counts(path: PathLike, circular: str | None = None, *, sheet: str | None = None) -> Counts:
    """Counts from a table, qiskit-experiments JSON, a shadow or a Quantum-Tomography file.

    circular: "R=H+iV" or "R=H-iV", for tables that use the letters R and L.
    sheet: which one to read, in a workbook with several.
    """
    if circular is not None:
        checks.choice("circular", circular, CIRCULAR)
    suffix = existing(path).suffix.lower()
    with reading(path):
        if suffix in ARRAY_SUFFIXES:
            return _shadow(read_arrays(path))
        if suffix == ".json":
            return _from_json(read_text(path))
        if suffix == ".toml":
            raise ValueError(
                "this holds Quantum-Tomography's settings and no counts; read its JSON data file"
            )
        if suffix not in SPREADSHEETS and kwiat.ASSIGNMENT.search(text := read_text(path)):
            return kwiat.text_counts(Path(path), text)
        table = read_table(path, sheet)
        last = table.rows[-1].cells
        start = next(
            (i for i, row in enumerate(table.rows) if is_number(row.cells[0]) and row.filled > 2),
            None,
        )
        if start is None or len(last) < 5 or not all(map(is_number, last)):
            return table_counts(table, circular)
        rows = []
        for row in table.body(start, len(table.rows[start].cells)):
            with reading(path, row.line):
                rows.append(list(map(complex_number, row.cells)))
        return kwiat.row_counts(rows, {})


def _shadow(arrays: dict[str, Any]) -> Counts:
    if {"bits", "recipes"} <= set(arrays):
        return Counts.from_shadows(arrays["bits"], arrays["recipes"])
    only = list(arrays.values())
    if len(only) != 1 or only[0].ndim != 3:
        raise ValueError(
            "an array file must hold a shadow: 'bits' and 'recipes', or one (2, shots, n) array"
        )
    return Counts.from_shadows(only[0])


def _from_json(text: str) -> Counts:
    try:
        document = json.loads(text)
        records = list(_qiskit_records(document))
    except RecursionError as error:
        raise ValueError("the JSON is nested too deeply") from error
    if records:
        return Counts.from_qiskit(records)
    if isinstance(document, dict) and "measurement_states" in document:
        return kwiat.json_counts(document)
    if isinstance(document, dict) and {"bits", "recipes"} <= set(document):
        return _shadow(document)
    if isinstance(document, dict) and all(
        isinstance(row, dict | list) for row in document.values()
    ):
        return Counts.from_pauli(document)
    raise ValueError(
        "the JSON must be qiskit-experiments data, a Quantum-Tomography file, a shadow or "
        "{basis: {outcome: count}}"
    )


def _qiskit_records(node: Any) -> Iterator[Any]:
    """Records at any depth, since Qiskit's encoder wraps them in its own containers."""
    if isinstance(node, dict) and {"counts", "metadata"} <= set(node):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _qiskit_records(child)
