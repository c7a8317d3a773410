"""A plan as a table of counts with the counts left out."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ketmix.core import checks
from ketmix.measurements.plates import ORDERS, plate_angles

MARK = "# A plan from ketmix."
WIDEST = 256
"""With more outcomes than this, each gets a row and not a column."""
Settings = Sequence[tuple[str, ...]]


def label(setting: tuple[str, ...]) -> str:
    return ("" if max(map(len, setting)) == 1 else " ").join(setting)


def is_blank(text: str) -> bool:
    """Whether this is such a table with no count filled in, so that replacing it loses nothing."""
    mark, header, *rows = [*text.splitlines(), "", ""]
    blanks = len(re.findall(r",(n\d+|outcome|counts)\b", header))
    unfilled = all(row.endswith("," * blanks) for row in rows if row)
    return mark.startswith(MARK) and blanks > 0 and unfilled


def _text(
    note: str, preparations: list[str], given: list[str], blanks: list[str], rows: list[list[str]]
) -> str:
    """Each setting has equally many `rows`. The brackets keep a spreadsheet from taking +0 as 0."""
    if preparations:
        each = len(rows) // len(preparations)
        rows = [[f"|{preparations[index // each]}>", *row] for index, row in enumerate(rows)]
        given = ["preparation", *given]
    lines = [f"{MARK} {note}", ",".join(given + blanks)]
    return "\n".join([*lines, *(",".join(row) + "," * len(blanks) for row in rows), ""])


def _decimal(angle: float) -> str:
    return f"{angle:.3f}".rstrip("0").rstrip(".")


def _outcomes(sizes: list[int]) -> list[str]:
    """A spreadsheet would drop the leading zeros of a bare 01."""
    return ["n" + "".join(map(str, outcome)) for outcome in np.ndindex(*sizes)]


def by_name(
    settings: Settings, preparations: list[str], shots: np.ndarray, bases: Mapping[str, np.ndarray]
) -> str:
    sizes = [len(bases[name]) for name in settings[0]]
    rows = [[label(setting), str(n)] for setting, n in zip(settings, shots, strict=True)]
    note, blanks = "Repeat a setting's row for each outcome that it gave.", ["outcome", "counts"]
    if math.prod(sizes) <= WIDEST:
        note, blanks = "Fill in every count.", _outcomes(sizes)
    return _text(note, preparations, ["basis", "planned shots"], blanks, rows)


def by_angle(
    settings: Settings,
    preparations: list[str],
    shots: np.ndarray,
    bases: Mapping[str, np.ndarray],
    order: str,
    rate: float,
    detectors: int,
) -> str:
    checks.choice("plates", order, ORDERS)
    times = shots / checks.number("rate", rate, 1e-9)
    if any(basis.shape != (2, 2) for basis in bases.values()) or 2 ** len(settings[0]) > WIDEST:
        raise ValueError("a table of wave plates is for up to eight qubits, each of them measured")
    n, single = len(settings[0]), checks.integer("detectors", detectors, 1, 2) == 1
    angles = {
        name: [",".join(map(_decimal, pair)) for pair in plate_angles(basis.T, order)]
        for name, basis in bases.items()
    }
    ports = list(np.ndindex(*[1 + single] * n))
    rows = (
        [
            *(angles[name][port] for name, port in zip(setting, each, strict=True)),
            f"{time:.2f}" if time > 0.9 else f"{time:.3g}",
        ]
        for setting, time in zip(settings, times, strict=True)
        for each in ports
    )
    plates = [f"{plate}{site + 1} (deg)" for site in range(n) for plate in ("HWP", "QWP")]
    note = f"Order of the plates: {order}. Fill in every count and correct the times."
    return _text(
        note,
        preparations,
        [*plates, "integration time (s)"],
        ["counts"] if single else _outcomes([2] * n),
        list(rows),
    )
