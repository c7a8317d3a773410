"""Files of the Kwiat laboratory's Quantum-Tomography: rows, and the text that assigns them."""

import ast
import itertools
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.io.files import read_text, reading
from ketmix.io.kwiat import model as kwiat_model
from ketmix.io.kwiat.document import json_counts
from ketmix.io.kwiat.model import Cells, Notes, corrects_accidentals, is_unset
from ketmix.measurements.counts import Counts
from ketmix.measurements.labels import orthogonal
from ketmix.measurements.limits import check_size

__all__ = ["ASSIGNMENT", "json_counts", "row_counts", "text_counts"]

ASSIGNMENT = re.compile(r"(?im)^\s*(tomo_input\s*=|conf\s*\[|conf\.\w+\s*=)")

_DATA = {"tomo_input", "intensity"}
_USED = _DATA | {"nqubits", "ndetectors", "crosstalk", "efficiency", "window"}
_SWITCH = "doaccidentalcorrection"
_UNUSED = {
    "dodriftcorrection": kwiat_model.DRIFT_OPTION,
    "nmeasurementsperqubit": "the rows give the measurements",
    **dict.fromkeys(
        ("bellstate", "doerrorestimation", "usederivative", "method", "rhostart", "beta"),
        kwiat_model.FIT_OPTION,
    ),
    **dict.fromkeys(("ftol", "xtol", "gtol", "maxfev"), kwiat_model.FIT_OPTION),
}
_KNOWN = {*_USED, _SWITCH, *_UNUSED}
_LEADING_I = re.compile(r"(?<![\w.])i\*?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)")


def text_counts(path: Path, text: str) -> Counts:
    """From `tomo_input`, `intensity` and `conf`, in one file or in a "data" and a "conf" file."""
    notes = Notes("Quantum-Tomography text")
    values = _assignments(path, text, notes)
    if "tomo_input" not in values or set(values) <= _DATA:
        if other := _companion(path, "tomo_input" in values):
            notes.used[other.name] = "the other half of this file"
            values = _assignments(other, read_text(other), notes) | values
        else:
            notes.conventions.append("no conf is in this file or beside it, so defaults apply")
    if "tomo_input" not in values:
        raise ValueError(
            "there is no tomo_input here, nor in a file named like this one with 'data' for 'conf'"
        )
    return _counts(values["tomo_input"], values, notes)


def row_counts(rows: Any, conf: dict[str, Any]) -> Counts:
    """From rows of time, singles, coincidences and kets. `conf` has lower-case keys."""
    for name in conf:
        _require_known(name)
    return _counts(rows, conf, Notes("Quantum-Tomography rows"))


def _companion(path: Path, is_data: bool) -> Path | None:
    for conf, data in ("config", "data"), ("Config", "Data"), ("conf", "data"), ("Conf", "Data"):
        other = path.with_name(path.name.replace(*((data, conf) if is_data else (conf, data))))
        if other != path and other.is_file():
            return other
    return None


def _require_known(name: str) -> None:
    if name.lower() not in _KNOWN:
        raise ValueError(
            f"{name!r} is no setting of Quantum-Tomography; remove it, or correct it to one of "
            f"{', '.join(sorted(_KNOWN))}"
        )


def _assignments(path: Path, text: str, notes: Notes) -> dict[str, Any]:
    """The literal values that a file assigns, by lower-case name."""
    values: dict[str, Any] = {}
    for statement in _statements(path, text):
        with reading(path, statement.lineno):
            match statement:
                case ast.Import() | ast.ImportFrom():
                    continue
                case ast.Assign([ast.Name(name)], ast.Constant(str())) if (
                    name.lower() not in _KNOWN
                ):
                    notes.ignored[name] = "a note"
                    continue
                case ast.Assign(
                    [
                        ast.Name(name)
                        | ast.Attribute(attr=name)
                        | ast.Subscript(slice=ast.Constant(str(name)))
                    ],
                    node,
                ):
                    _require_known(name)
                case _:
                    raise ValueError("only plain assignments are allowed")
            if name.lower() in values:
                notes.ignored[f"earlier {name.lower()}"] = f"replaced in line {statement.lineno}"
            values[name.lower()] = _literal(name, node)
    return values


def _statements(path: Path, text: str) -> list[ast.stmt]:
    """The file parsed as Python, and never run. The web form writes 0.7i or i0.7 for 0.7j."""
    code = "\n".join(line.strip() for line in text.split("\n"))
    code = _LEADING_I.sub(r"\1j", re.sub(r"(?<=\d)i\b", "j", code))
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code).body
    except (SyntaxError, RecursionError, MemoryError) as error:
        with reading(path, getattr(error, "lineno", None)):
            raise ValueError(
                f"this is not a list of assignments: {getattr(error, 'msg', 'too deeply nested')}"
            ) from error


def _literal(name: str, node: ast.expr) -> Any:
    match node:
        case ast.Name(word):
            return word
        case ast.Call(ast.Name("array") | ast.Attribute(attr="array"), [content, *_]):
            node = content
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError, OverflowError) as error:
        raise ValueError(
            f"{name} must be written out in plain numbers; nothing is evaluated"
        ) from error


def _counts(rows: Any, conf: dict[str, Any], notes: Notes) -> Counts:
    table = checks.finite_array("tomo_input", rows)
    n, detectors = _layout(table, conf)
    numbers, kets = table[:, : -2 * n], table[:, -2 * n :].reshape(-1, 1, n, 2)
    if (bad := np.flatnonzero(((numbers.real < 0) | (numbers.imag != 0)).any(axis=1))).size:
        raise ValueError(f"row {bad[0] + 1} has a negative or complex time or count")
    times, singles, counts = np.split(numbers.real, [1, 1 + detectors * n], axis=1)
    ports = np.array(list(itertools.product(range(detectors), repeat=n)))
    notes.used |= {"times": "in seconds", "coincidences": "counts", "kets": "at the first ports"}
    notes.ignored |= {name: _UNUSED[name] for name in conf if name in _UNUSED}
    columns = np.broadcast_arrays(
        counts,
        times,
        _intensities(conf.get("intensity"), len(table), notes)[:, None],
        _efficiencies(conf.get("efficiency"), len(ports), notes),
        *_windows_and_singles(conf, singles, ports, notes),
    )
    seen = np.where(ports[..., None], orthogonal(kets), kets).reshape(-1, n, 2)
    cells = Cells(seen, np.tile(ports, (len(table), 1)), *(column.ravel() for column in columns))
    return cells.model(detectors, conf.get("crosstalk"), notes)


def _layout(table: np.ndarray, conf: dict[str, Any]) -> tuple[int, int]:
    """The number of photons, and of detectors for each. No two layouts have the same width."""
    for n, detectors in itertools.product(range(1, 13), (1, 2)):
        if (
            table.shape[1:] == (1 + detectors * n + detectors**n + 2 * n,)
            and conf.get("nqubits", n) == n
            and conf.get("ndetectors", detectors) == detectors
        ):
            check_size([2] * n)
            return n, detectors
    raise ValueError(
        f"rows of shape {table.shape} fit no single layout. A one-detector row has 3n + 2 numbers "
        "and a two-detector row 2^n + 4n + 1, for the n of conf['NQubits'] and with "
        "conf['NDetectors']"
    )


def _vector(name: str, given: Any, size: int) -> np.ndarray:
    """`size` values, or one that stands for all."""
    values = checks.nonnegative_array(name, given).ravel()
    if len(values) != size and len(set(values)) != 1:
        raise ValueError(f"{name} has {len(values)} entries; it must have {size}")
    return values if len(values) == size else values[:1]


def _intensities(given: Any, rows: int, notes: Notes) -> np.ndarray:
    if is_unset(given):
        return np.ones(1)
    notes.used["intensity"] = "each row's relative pump power"
    return _vector("intensity", given, rows)


def _efficiencies(given: Any, size: int, notes: Notes) -> np.ndarray:
    if given is not None and size == 1:
        notes.ignored["efficiency"] = kwiat_model.ONE_DETECTOR
    if size == 1 or is_unset(given):
        return np.ones(1)
    notes.used["efficiency"] = "relative, for each coincidence column"
    return _vector("efficiency", given, size)


def _windows_and_singles(
    conf: dict[str, Any], singles: np.ndarray, ports: np.ndarray, notes: Notes
) -> tuple[np.ndarray, np.ndarray]:
    """Each coincidence column's window, and the product of its singles in each row."""
    if not corrects_accidentals("DoAccidentalCorrection", conf.get(_SWITCH), ports.shape[1], notes):
        unused = ["singles", *{"window"} & set(conf)]
        notes.ignored |= dict.fromkeys(unused, kwiat_model.UNCORRECTED)
        return np.zeros(1), np.zeros(1)
    if "window" not in conf and len(ports) > 1:
        raise ValueError("DoAccidentalCorrection is on; give conf['Window'], in nanoseconds")
    if "window" not in conf:
        notes.conventions.append("no Window is given, so it is 1 ns, as in Quantum-Tomography")
    windows = _vector("window", conf.get("window", 1), len(ports))
    notes.used["window"] = f"{', '.join(f'{window:g}' for window in windows)} ns"
    if len(ports) == 1:
        notes.used["singles"] = "one column for each photon"
        return windows, singles.prod(axis=1, keepdims=True)
    columns = _singles_columns(ports.shape[1])
    notes.used["singles"] = ", ".join(
        f"photon {photon} in columns {first} and {second}"
        for photon, (first, second) in enumerate(columns + 1, 1)
    )
    return windows, singles[:, columns[np.arange(len(columns)), ports]].prod(axis=-1)


def _singles_columns(n: int) -> np.ndarray:
    """Where Quantum-Tomography looks for the singles of [photon, port].

    The last two photons come first, by port and then by photon. Each photon before them then adds
    a pair of columns, the first photon's last.
    """
    earlier = [[2 * place, 2 * place + 1] for place in range(n - 1, 1, -1)]
    return np.array([*earlier, [0, 2], [1, 3]])
