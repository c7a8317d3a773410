"""What a name on the command line or in a plan stands for: a file, or something built in."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ketmix import sources
from ketmix.core import checks
from ketmix.core.ensemble import Ensemble, Source
from ketmix.core.states import as_state
from ketmix.io.counts.reader import read_counts
from ketmix.io.files import PathLike, existing, reading
from ketmix.io.states import ensemble_of, read_numbers, read_state, read_states
from ketmix.io.tables.numbers import amount
from ketmix.measurements.counts import Counts
from ketmix.planning import schemes

SOURCE_NAMES = "haar:N, phase:N, near-reference:N,EPS, ising:N[,LOW,HIGH,COUNT] or mnist:N[,FILE]"
BELL = {"phi+": [1, 0, 0, 1], "phi-": [1, 0, 0, -1], "psi+": [0, 1, 1, 0], "psi-": [0, 1, -1, 0]}
TARGET_NAMES = ("ghz", "w", *BELL)
MNIST_STATES = 2000
"""As many as the compression paper trains on."""
ISING_FIELDS = (0.5, 1, 20)
"""The default LOW, HIGH and COUNT: from the ordered phase up to the critical field."""
EXAMPLE = Path(__file__).with_name("simulated-ghz.csv")
"""Simulated counts from a noisy three-qubit GHZ state."""


def find_source(
    name: str,
    k: int = 1,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
    strict: bool = True,
    folder: PathLike = ".",
) -> Source:
    """The states in the file `name`, or the built-in source of that name.

    Unless `strict`, `columns` may be meant for another file.
    """
    kind, _, rest = name.partition(":")
    if (path := Path(folder, name)).is_file():
        return ensemble_of(path, read_numbers(path, sheet, columns, strict=strict))
    if kind == "mnist" and rest.partition(",")[0].isdecimal():
        n, _, file = rest.partition(",")
        images = sources.mnist(existing(Path(folder, file)) if file else None)
        return sources.images(
            np.random.default_rng(0).permutation(images)[:MNIST_STATES], int(n), k
        )
    with reading(name):
        given = (
            re.split("[,:]", rest)
            if rest and kind in ("haar", "phase", "near-reference", "ising")
            else []
        )
        match kind, [amount("parameter", text) for text in given]:
            case "haar", [size]:
                return sources.haar(checks.integer("n", size))
            case "phase", [size]:
                return sources.phase(checks.integer("n", size))
            case "near-reference", [size, eps]:
                return sources.near_reference(checks.integer("n", size), eps)
            case "ising", [size, *fields] if len(fields) in (0, 3):
                low, high, count = fields or ISING_FIELDS
                return sources.ising(
                    checks.integer("n", size),
                    np.linspace(low, high, checks.integer("count", count, 1, 10**6)),
                )
        raise ValueError(f"there is no such file, and a built-in source is {SOURCE_NAMES}")


def _file(kind: str, name: str, names: tuple[str, ...], folder: PathLike) -> Path:
    if not (path := Path(folder, name)).is_file():
        raise ValueError(f"{kind} was {name!r}; it must be a file or one of {', '.join(names)}")
    return path


def find_target(name: str, dim: int, folder: PathLike = ".") -> np.ndarray:
    """The state called `name`, or the one in that file."""
    key = name.lower()
    if key in BELL:
        return as_state(f"the target {name}", np.array(BELL[key]) / np.sqrt(2), dim)
    if key in TARGET_NAMES:
        return (sources.ghz if key == "ghz" else sources.w_state)(
            checks.qubits("the measured system", dim)
        )
    return read_state(_file("target", name, TARGET_NAMES, folder), dim)


def find_prior(name: str, names: tuple[str, ...], folder: PathLike = ".") -> str | Ensemble:
    """One of `names`, or the states in that file."""
    return name if name in names else read_states(_file("prior", name, names, folder))


def find_measurement(name: str, folder: PathLike = ".") -> Any:
    """A named measurement, or the bases or POVM in that file."""
    if name in schemes.NAMES:
        return name
    with reading(path := _file("measurement", name, schemes.NAMES, folder)):
        return checks.finite_array("the measurement", read_numbers(path, matrix=True).values)


def find_counts(
    name: str,
    options: Mapping[str, Any],
    readout_error: str | None = None,
    calibration: str | None = None,
    folder: PathLike = ".",
) -> Counts:
    """The counts in a file or the "example", with any file of readout matrices.

    `options` are those of `read_counts`.
    """
    path = Path(folder, name)
    path = EXAMPLE if name == "example" and not path.is_file() else path
    bases = options["bases"] and Path(folder, options["bases"])
    counts = read_counts(path, **{**options, "bases": bases})
    for file, add in (
        (readout_error, Counts.with_readout_error),
        (calibration, Counts.with_readout_calibration),
    ):
        if file is not None:
            with reading(path := Path(folder, file)):
                counts = add(counts, np.real_if_close(read_numbers(path, matrix=True).values))
    return counts
