"""Files of the Kwiat laboratory's Quantum-Tomography, as text and as JSON."""

import ast
import itertools
import re
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.linalg import normalize, projectors
from ketmix.estimation.counts import Counts, check_size, product_projectors
from ketmix.estimation.labels import PAULI_OPERATORS
from ketmix.io.files import read_text, reading
from ketmix.io.numbers import complex_number

ASSIGNMENT = re.compile(r"(?im)^\s*(tomo_input\s*=|conf\s*\[|conf\.\w+\s*=)")


def text_counts(path: Path, text: str) -> Counts:
    """From `tomo_input`, `intensity` and `conf`, in one file or in a "data" and a "conf" file."""
    values = _assignments(path, text)
    if "tomo_input" not in values or set(values) <= {"tomo_input", "intensity"}:
        swap = (
            {"data": "conf", "Data": "Conf"}
            if "tomo_input" in values
            else {"conf": "data", "Conf": "Data"}
        )
        other = path.with_name(re.sub("|".join(swap), lambda word: swap[word[0]], path.name))
        if other != path and other.is_file():
            values = _assignments(other, read_text(other)) | values
    if "tomo_input" not in values:
        raise ValueError(
            "there is no tomo_input here, nor in a file named like this one with 'data' for 'conf'"
        )
    return row_counts(values.pop("tomo_input"), values)


def _assignments(path: Path, text: str) -> dict[str, Any]:
    """The literal values that a file assigns. It is parsed as Python and never run.

    The web form of the files, with conf.Name and i for the imaginary unit, parses too.
    """
    code = "\n".join(line.strip() for line in text.split("\n"))
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(re.sub(r"(?<=\d)i\b", "j", code)).body
    except (SyntaxError, RecursionError, MemoryError) as error:
        with reading(path, getattr(error, "lineno", None)):
            raise ValueError(
                f"this is not a list of assignments: {getattr(error, 'msg', 'too deeply nested')}"
            ) from error
    values = {}
    for statement in statements:
        with reading(path, statement.lineno):
            match statement:
                case ast.Import() | ast.ImportFrom():
                    continue
                case ast.Assign(
                    [
                        ast.Name(name)
                        | ast.Attribute(attr=name)
                        | ast.Subscript(slice=ast.Constant(str(name)))
                    ],
                    node,
                ):
                    if (
                        isinstance(node, ast.Call)
                        and getattr(node.func, "attr", getattr(node.func, "id", "")) == "array"
                        and node.args
                    ):
                        node = node.args[0]
                case _:
                    raise ValueError("only plain assignments are allowed")
            try:
                values[name.lower()] = ast.literal_eval(node)
            except (ValueError, TypeError, RecursionError, OverflowError) as error:
                raise ValueError(
                    f"{name} must be written out in plain numbers; nothing is evaluated"
                ) from error
    return values


def row_counts(rows: Any, conf: dict[str, Any]) -> Counts:
    """From rows of time, singles, coincidences and kets. `conf` has lower-case keys."""
    table = checks.finite_array("tomo_input", rows)
    layouts = [
        (n, ports)
        for n, ports in itertools.product(range(1, 13), (1, 2))
        if table.shape[1:] == (1 + ports * n + ports**n + 2 * n,)
        and conf.get("nqubits", n) == n
        and conf.get("ndetectors", ports) == ports
    ]
    if len(layouts) != 1:
        raise ValueError(
            f"rows of shape {table.shape} fit no single layout. A one-detector row has 3n + 2 "
            "numbers and a "
            "two-detector row 2^n + 4n + 1, for the n of conf['NQubits'] and with "
            "conf['NDetectors']"
        )
    ((n, detectors),) = layouts
    check_size([2] * n, 0)
    numbers, kets = table[:, : -2 * n], table[:, -2 * n :].reshape(-1, 1, n, 2)
    if (bad := np.flatnonzero(((numbers.real < 0) | (numbers.imag != 0)).any(axis=1))).size:
        raise ValueError(f"row {bad[0] + 1} has a negative or complex time or count")
    times, singles, counts = np.split(numbers.real, [1, 1 + detectors * n], axis=1)
    ports = np.array(list(itertools.product(range(detectors), repeat=n)))

    def setting(name: str, size: int, default: float) -> np.ndarray:
        given = conf.get(name)
        values = checks.nonnegative_array(
            name, default if given is None or given in (-1, []) else given
        ).ravel()
        if len(values) not in (1, size) and (size > 1 or len(values) != 2**n):
            raise ValueError(f"{name} has {len(values)} entries; it must have {size}")
        return values[:size]

    corrected = str(conf.get("doaccidentalcorrection", "yes")).lower() in ("yes", "1", "true")
    columns = np.broadcast_arrays(
        counts,
        times,
        setting("intensity", len(table), 1)[:, None],
        setting("efficiency", len(ports), 1),
        setting("window", len(ports), 0) * corrected,
        singles[:, detectors * np.arange(n) + ports].prod(axis=-1),
    )
    seen = np.where(ports[..., None], _orthogonal(kets), kets).reshape(-1, n, 2)
    return _Cells(seen, np.tile(ports, (len(table), 1)), *(c.ravel() for c in columns)).model(
        detectors, conf.get("crosstalk")
    )


def json_counts(document: dict[str, Any]) -> Counts:
    try:
        kets = {
            name: [complex_number(str(x)) for x in ket]
            for name, ket in document["measurement_states"].items()
        }
        n = checks.integer("n_qubits", document["n_qubits"], 1)
        check_size([2] * n, 0)
        detectors = checks.integer(
            "n_detectors_per_qubit", document.get("n_detectors_per_qubit", 1), 1, 2
        )
        seen, ports, numbers = [], [], []
        for entry in document["data"]:
            used = tuple(entry.get("detectors_used", ())) if detectors == 2 else ()
            seen.append([kets[name] for name in entry["basis"]])
            ports.append([int(detector >= n) for detector in used or range(n)])
            efficiency = _for_detectors(
                document.get("relative_efficiency", 1) if detectors == 2 else 1, used
            )
            window = _for_detectors(document.get("coincidence_window", 0), used)
            singles = np.prod(checks.nonnegative_array("counts", entry["counts"])[:n])
            numbers.append(
                [
                    entry["counts"][-1],
                    entry.get("integration_time", 1),
                    entry.get("relative_intensity", 1),
                    efficiency,
                    window,
                    singles,
                ]
            )
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(
            f"this Quantum-Tomography file lacks or misstates an entry: {error!r}"
        ) from error
    states = checks.finite_array("the measurement states", seen)
    if states.shape[1:] != (n, 2) or {len(port) for port in ports} != {n}:
        raise ValueError(f"each entry of 'data' must name {n} kets of two amplitudes")
    return _Cells(states, np.array(ports), *checks.nonnegative_array("data", numbers).T).model(
        detectors, document.get("crosstalk")
    )


def _for_detectors(values: Any, used: tuple[int, ...]) -> float:
    array = checks.nonnegative_array("an efficiency or window", values)
    return (array if array.size == 1 else array[used]).item()


def _orthogonal(kets: np.ndarray) -> np.ndarray:
    return kets[..., ::-1].conj() * [1, -1]


@dataclass(frozen=True, eq=False)
class _Cells:
    """One entry for each coincidence count: the (n, 2) kets that it saw, and its ports."""

    kets: np.ndarray
    ports: np.ndarray
    counts: np.ndarray
    times: np.ndarray
    intensities: np.ndarray
    efficiencies: np.ndarray
    windows: np.ndarray
    singles: np.ndarray

    def model(self, detectors: int, crosstalk: Any) -> Counts:
        n = self.kets.shape[1]
        if not (
            self.times.all()
            and ((abs(self.kets).max(axis=-1) > 1e-9) & (abs(self.kets).max(axis=-1) < 1e9)).all()
        ):
            raise ValueError(
                "a row has an integration time of zero, or a ket of zero or enormous length"
            )
        kets = normalize(self.kets)
        accidentals = self.singles * (self.windows * 1e-9 / self.times) ** (n - 1) * (n > 1)
        exposure = self.times * self.intensities * self.efficiencies
        mixing = (
            np.eye(1)
            if crosstalk in (None, -1, [])
            else checks.nonnegative_array("crosstalk", crosstalk)
        )
        mixing = (
            reduce(np.kron, mixing)
            if mixing.ndim == 3 and len(mixing) == n
            else np.atleast_2d(mixing)
        )
        if not np.array_equal(mixing, np.eye(len(mixing))):
            return Counts.from_projectors(
                list(self._mixed(kets, mixing)), self.counts, exposure, 1.0, accidentals
            )
        if (
            detectors == 2
            and not accidentals.any()
            and np.ptp(self.efficiencies) == 0
            and (grouped := self._by_basis(kets))
        ):
            return grouped
        return product_projectors(kets, self.counts, exposure, accidentals)

    def _mixed(self, kets: np.ndarray, mixing: np.ndarray) -> np.ndarray:
        """Each cell's effect, where `mixing[x, y]` is the weight of outcome y in port x."""
        d = 2 ** kets.shape[1]
        if mixing.shape != (d, d) or not mixing.any(axis=1).all():
            raise ValueError(
                f"crosstalk has shape {mixing.shape}; it must be {d} x {d}, with no row of zeros"
            )
        checks.memory("crosstalk", 64 * len(kets) * d * d)
        effects = []
        for sites, ports in zip(kets, self.ports, strict=True):
            pairs = np.stack([sites, _orthogonal(sites)], axis=-1)
            basis = reduce(np.kron, np.where(ports[:, None, None], pairs[..., ::-1], pairs))
            weights = mixing[np.ravel_multi_index(ports, (2,) * len(ports))]
            effects.append((basis * weights / weights.sum()) @ basis.conj().T)
        return np.array(effects)

    def _by_basis(self, kets: np.ndarray) -> Counts | None:
        """As multinomial counts, which no drift in the rate can harm, if every basis is whole."""
        paulis = np.array([PAULI_OPERATORS[name] for name in "ZXY"])
        axes = np.einsum("csab,pba->csp", projectors(kets), paulis).real.round(9)
        flipped = np.take_along_axis(axes, (axes != 0).argmax(axis=-1)[..., None], -1) < 0
        axes, upper = (
            np.where(flipped, -axes, axes) + 0.0,
            np.where(flipped, _orthogonal(kets), kets),
        )
        bases, table = {}, defaultdict(lambda: np.zeros((2, *(2,) * kets.shape[1])))  # type: ignore[var-annotated]
        for cell, count in enumerate(self.counts):
            names = tuple(map(str, axes[cell].tolist()))
            bases.update(
                {
                    name: np.c_[ket, _orthogonal(ket)]
                    for name, ket in zip(names, upper[cell], strict=True)
                }
            )
            table[names][:, *flipped[cell, :, 0].astype(int)] += count, self.times[cell]
        if not all(np.allclose(times, times.max()) for _, times in table.values()):
            return None
        return Counts.from_bases(
            {names: counts.ravel() for names, (counts, _) in table.items()}, bases
        )
