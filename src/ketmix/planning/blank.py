"""A plan as a table of counts with the counts left out."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ketmix.core import checks
from ketmix.measurements.plates import ORDERS, plate_angles

MARK = "# A plan from ketmix."
Settings = Sequence[tuple[str, ...]]


def label(setting: tuple[str, ...]) -> str:
    return ("" if max(map(len, setting)) == 1 else " ").join(setting)


def is_blank(text: str) -> bool:
    """Whether this is such a table with no count filled in, so that replacing it loses nothing."""
    mark, header, *rows = [*text.splitlines(), "", ""]
    blanks = len(re.findall(r",(n\d+|counts)\b", header))
    unfilled = all(row.endswith("," * blanks) for row in rows if row)
    return mark.startswith(MARK) and blanks > 0 and unfilled


def _text(note: str, given: list[str], blanks: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"{MARK} {note}", ",".join(given + blanks)]
    return "\n".join([*lines, *(",".join(row) + "," * len(blanks) for row in rows), ""])


def _outcomes(sizes: list[int]) -> list[str]:
    """A spreadsheet would drop the leading zeros of a bare 01."""
    return ["n" + "".join(map(str, outcome)) for outcome in np.ndindex(*sizes)]


def by_name(settings: Settings, shots: np.ndarray, bases: Mapping[str, np.ndarray]) -> str:
    outcomes = _outcomes([len(bases[name]) for name in settings[0]])
    rows = ([label(setting), str(n)] for setting, n in zip(settings, shots, strict=True))
    return _text("Fill in every count.", ["basis", "planned shots"], outcomes, rows)


def by_angle(
    settings: Settings,
    shots: np.ndarray,
    bases: Mapping[str, np.ndarray],
    order: str,
    rate: float,
    detectors: int,
) -> str:
    checks.choice("plates", order, ORDERS)
    times = shots / checks.number("rate", rate, 1e-9)
    if any(len(basis) != 2 for basis in bases.values()):
        raise ValueError("wave plates measure qubits, and this plan has qudits")
    n, single = len(settings[0]), checks.integer("detectors", detectors, 1, 2) == 1
    angles = {}
    for name, basis in bases.items():
        (hwp, qwp), other = plate_angles(basis.T, order)
        # If the light meets it last, turning the half-wave plate alone swaps the ports.
        pairs = [(hwp, qwp), ((hwp + 45) % 90, qwp) if order == "qwp-hwp" else other]
        angles[name] = [
            ",".join(f"{angle:.3f}".rstrip("0").rstrip(".") for angle in pair) for pair in pairs
        ]
    ports = list(np.ndindex(*[1 + single] * n))
    rows = (
        [*(angles[name][port] for name, port in zip(setting, each, strict=True)), f"{time:.4g}"]
        for setting, time in zip(settings, times, strict=True)
        for each in ports
    )
    plates = [f"{plate}{site + 1} (deg)" for site in range(n) for plate in ("HWP", "QWP")]
    note = f"Fill in every count and correct the times. Order of the plates: {order}"
    return _text(
        note, [*plates, "integration time (s)"], ["counts"] if single else _outcomes([2] * n), rows
    )
