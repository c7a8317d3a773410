"""What a name on the command line or in a plan stands for: a file, or something built in."""

import math
import operator
import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from ketmix import sources
from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.core.ensemble import Ensemble, Source
from ketmix.core.states import plain
from ketmix.io.counts.reader import read_bases, read_counts
from ketmix.io.files import ARRAY_SUFFIXES, FileError, PathLike, existing, read_text, reading
from ketmix.io.observables import read_observables
from ketmix.io.states import ensemble_of, read_circuits, read_numbers, read_state, read_states
from ketmix.io.storage import holds_result, load
from ketmix.io.tables.numbers import amount
from ketmix.measurements import paulis
from ketmix.measurements.counts import Counts
from ketmix.measurements.gates import GATE_NAMES, is_gate_name, named_gate
from ketmix.measurements.limits import check_size
from ketmix.measurements.named import BELL, LINEAR, PAULI_TEXT, TARGET_NAMES, as_target
from ketmix.planning import schemes
from ketmix.shadows.stabilisers import from_qiskit
from ketmix.tomography.posterior import Posterior
from ketmix.tomography.processes.result import Process

SOURCE_NAMES = "haar:N, phase:N, near-reference:N,EPS, ising:N[,LOW,HIGH,COUNT] or mnist:N[,FILE]"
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


def find_target(name: str, dims: tuple[int, ...], folder: PathLike = ".") -> np.ndarray:
    """The state called `name`, the one that its Pauli strings give, or the one in that file."""
    text = set(name) <= PAULI_TEXT or set(name) <= LINEAR
    if name.lower() in TARGET_NAMES or (text and not Path(folder, name).is_file()):
        return as_target(name, dims)
    return read_state(_file("target", name, TARGET_NAMES, folder), math.prod(dims))


def find_gate(name: str, folder: PathLike = ".") -> Any:
    """A named gate, or a file's unitary, circuit, Kraus operators, channel or estimated process."""
    gate: Any = name
    if (path := Path(folder, name)).is_file():
        with reading(path):
            if holds_result(path):
                gate = saved.mean if isinstance(saved := load(path), Process) else saved
            elif path.suffix.lower() == ".qasm":
                gate = plain(read_circuits(path)[0])
            else:
                gate = read_numbers(path, matrix=True).values
    elif not is_gate_name(name):
        raise ValueError(f"target was {name!r}; it must be a file or one of {GATE_NAMES}")
    return gate


def find_noise(name: str, folder: PathLike = ".") -> Any:
    """A name such as damping:0.1, or the channel in a file, as of a saved process."""
    if not Path(folder, name).is_file():
        return name
    found = find_gate(name, folder)
    with reading(Path(folder, name)):
        return found if isinstance(found, Channel) else Channel(found)


def find_guess(name: str, dims: tuple[int, ...] | None, folder: PathLike = ".") -> Any:
    """A saved estimate, the state in a file, or a named one with its size, as in ghz:4."""
    kind, _, size = name.lower().partition(":")
    if (path := Path(folder, name)).is_file():
        saved = load(path) if holds_result(path) else None
        return saved if isinstance(saved, Posterior | Process | Channel) else _guessed_state(path)
    if name.isdecimal():
        return int(name)
    if is_gate_name(name):
        return Channel(named_gate(name, 2))
    if kind not in TARGET_NAMES or not (size.isdecimal() or (not size and (dims or kind in BELL))):
        raise ValueError(
            f"guess was {name!r}; it must be a saved estimate, a file with a state, a number of "
            "qubits, ghz:N, w:N or "
            f"one of {', '.join(BELL)}; or a gate: {GATE_NAMES}"
        )
    check_size(dims := dims or (2,) * checks.integer("the guess's qubits", int(size or 2), 1, 99))
    if size and int(size) != len(dims):
        raise ValueError(f"the guess has {size} sites, and dims has {len(dims)}")
    return as_target(kind, dims)


def _guessed_state(path: Path) -> np.ndarray:
    try:
        return read_state(path)
    except FileError as error:
        raise FileError(f"{error}. If the file holds a gate, say --process") from error


def find_observables(names: tuple[str, ...], n: int, folder: PathLike = ".") -> tuple[str, ...]:
    """Each is a Pauli sum, or a file with one a line."""
    found: list[str] = []
    for name in names:
        text = not set(name) - PAULI_TEXT
        found += [name] if text else read_observables(Path(folder, name), n)
        if text:
            paulis.terms("observable", name, n)
    return tuple(found)


def find_energy(name: str, n: int, folder: PathLike = ".") -> str:
    """A Pauli sum, or the sum of a file's lines."""
    lines = find_observables((name,), n, folder)
    return " ".join(line if line[0] in "+-(" else f"+ {line}" for line in lines)


def find_large_target(name: str, n: int, folder: PathLike = ".") -> Any:
    """As `find_target`, but with no ket made: a file may also hold stabilisers, one a line."""
    if name.lower() in TARGET_NAMES or not set(name) - PAULI_TEXT:
        return name
    with reading(path := _file("target", name, TARGET_NAMES, folder)):
        if path.suffix.lower() == ".qasm":
            return from_qiskit(read_circuits(path)[0])
        if path.suffix.lower() == ".txt" and re.search("[XYZ]", read_text(path)):
            return read_observables(path, n)
    return read_state(path, 2**n)


def whole_numbers(name: str, text: str | None) -> tuple[int, ...] | None:
    """From a list such as "0,2,5-7", in its own order."""
    if text is None:
        return None
    parts = [re.fullmatch(r"\s*(\d{1,6})(?:-(\d{1,6}))?\s*", part) for part in text.split(",")]
    spans = [range(int(part[1]), int(part[2] or part[1]) + 1) if part else None for part in parts]
    if not all(spans):
        raise ValueError(f"{name} was {text!r}; it must be whole numbers, such as 0,2,5-7")
    return tuple(number for span in spans for number in span or ())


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
    runs: tuple[str, ...],
    options: Mapping[str, Any],
    readout_error: str | None = None,
    calibration: str | None = None,
    folder: PathLike = ".",
) -> Counts:
    """The sum of the counts in some files or the "example", with any file of readout matrices.

    `options` are those of `read_counts`, but for `bases`, which names any number of files.
    """
    paths = [Path(folder, name) for name in runs]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("a file of counts is named twice, which would count its shots twice")
    paths = [EXAMPLE if p.name == "example" and not p.is_file() else p for p in paths]
    tables = dict(options)
    if options.get("bases"):
        tables["bases"] = read_bases(*(Path(folder, name) for name in options["bases"]))
    if options.get("states"):
        tables["states"] = Path(folder, options["states"])
    # Beside a table, saved counts need none of its options.
    saved = [path.suffix.lower() in ARRAY_SUFFIXES for path in paths]
    own = [{} if arrays and not all(saved) else tables for arrays in saved]
    counts = reduce(operator.add, [read_counts(p, **o) for p, o in zip(paths, own, strict=True)])
    for file, add in (
        (readout_error, Counts.with_readout_error),
        (calibration, Counts.with_readout_calibration),
    ):
        if file is not None:
            with reading(path := Path(folder, file)):
                counts = add(counts, np.real_if_close(read_numbers(path, matrix=True).values))
    return counts
