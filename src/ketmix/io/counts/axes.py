"""A table of the Bloch axis that each site was measured along, in each named setting."""

import numpy as np

from ketmix.core.states import ROUNDING
from ketmix.io.files import PathLike
from ketmix.io.tables.cells import read_table
from ketmix.io.tables.numbers import complex_number
from ketmix.measurements.labels import PAULI_OPERATORS

_HEADINGS = ("basis", "qubit", "x", "y", "z")
_ALSO = {"setting": "basis", "site": "qubit"}


class Axes(dict[str, np.ndarray]):
    """For each setting's name, the (sites, 2, 2, 2) effects."""


def read_axes(path: PathLike) -> Axes:
    """The axis is that of outcome 0. The lowest qubit is the leftmost bit."""
    table = read_table(path)
    header = [_ALSO.get(cell.lower(), cell.lower()) for cell in table.rows[0]]
    if sorted(header) != sorted(_HEADINGS) or len(table.rows) < 2:
        raise ValueError(
            "a file of bases or states must be .npz or JSON, with an array for each name, or a "
            f"table of Bloch axes with the columns {', '.join(_HEADINGS)}"
        )
    found: dict[str, dict[float, list[float]]] = {}
    for line, row in zip(table.lines[1:], table.rows[1:], strict=True):
        try:
            name, *cells = (dict(zip(header, row, strict=True))[key] for key in _HEADINGS)
            qubit, *axis = (complex_number(cell).real for cell in cells)
        except ValueError as error:
            raise ValueError(f"line {line} must have a name and four numbers") from error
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
