"""A table of the Bloch axis that each site was measured along, in each named setting."""

import numpy as np

from ketmix.core.states import ROUNDING
from ketmix.io.files import PathLike
from ketmix.io.tables.cells import read_table
from ketmix.io.tables.columns import Columns, harmless
from ketmix.measurements.labels import PAULI_OPERATORS

_HEADINGS = ("basis", "qubit", "x", "y", "z")
_ALSO = {"setting": "basis", "site": "qubit"}


class Axes(dict[str, np.ndarray]):
    """For each setting's name, the (sites, 2, 2, 2) effects."""


def read_axes(path: PathLike) -> Axes:
    """The axis is that of outcome 0. The lowest qubit is the leftmost bit."""
    table = Columns(read_table(path), None, ())
    header = [_ALSO.get(column.name.lower(), column.name.lower()) for column in table.all]
    if any(header.count(key) != 1 for key in _HEADINGS):
        raise ValueError(
            "a file of bases or states must be .npz or JSON, with an array for each name, or a "
            f"table of Bloch axes with the columns {', '.join(_HEADINGS)}"
        )
    names, *numbers = used = [table.all[header.index(key)] for key in _HEADINGS]
    if others := [c.name for c in table.free if c not in used and not harmless(c)]:
        raise ValueError(f"the column {others[0]!r} is no part of an axis; remove it")
    found: dict[str, dict[float, list[float]]] = {}
    rows = np.transpose([column.numbers() for column in numbers]).real.tolist()
    for line, name, (qubit, *axis) in zip(table.lines, names.cells, rows, strict=True):
        if not abs(np.linalg.norm(axis) - 1) <= ROUNDING:
            raise ValueError(f"in line {line}, the axis does not have length one")
        if found.setdefault(name, {}).setdefault(qubit, axis) != axis:
            raise ValueError(f"in line {line}, qubit {qubit:g} of {name!r} gets a second axis")
    qubits = sorted(set().union(*found.values()))
    if short := [name for name, axes in found.items() if len(axes) < len(qubits)]:
        raise ValueError(
            f"the setting {short[0]!r} lacks the axis of some of the {len(qubits)} qubits"
        )
    axes = np.array([[each[qubit] for qubit in qubits] for each in found.values()])
    axes /= np.linalg.norm(axes, axis=-1, keepdims=True)
    operators = np.tensordot(axes, [PAULI_OPERATORS[letter] for letter in "XYZ"], 1)
    effects = np.stack([np.eye(2) + operators, np.eye(2) - operators], axis=2) / 2
    return Axes(zip(found, effects, strict=True))
