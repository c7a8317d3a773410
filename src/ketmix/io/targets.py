"""What a command may write over: its own earlier output, known by its contents."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ketmix.io import storage
from ketmix.io.files import PathLike
from ketmix.io.suffixes import check_suffix
from ketmix.io.writing import is_stream
from ketmix.measurements.qiskit.circuits import SETTING
from ketmix.planning import blank
from ketmix.tomography import matrices

HEAD = 4096
"""The bytes at the start of a file within which its maker is named."""


@dataclass(frozen=True)
class Product:
    """A kind of file that ketmix writes, and how to tell one that it wrote.

    origin: completes "the file is not ...".
    """

    origin: str
    suffixes: Sequence[str]
    ours: Callable[[Path], bool]


@dataclass(frozen=True)
class Target:
    """A file that a command is going to write."""

    path: Path
    product: Product
    force: bool = False

    def check(self) -> None:
        """Refuse a misleading name, a place that cannot be written, or someone else's file."""
        path = self.path
        check_suffix(path, self.product.suffixes)
        stream = is_stream(path)
        place = path if stream else Path(os.path.realpath(path)).parent
        if path.is_dir() or not (stream or place.is_dir()) or not os.access(place, os.W_OK):
            raise ValueError(
                f"{path} cannot be written; it must name a file in a folder that exists "
                "and is writable"
            )
        occupied = not stream and path.is_file() and path.stat().st_size
        if not self.force and (path.is_block_device() or (occupied and not self._ours())):
            raise ValueError(
                f"{path} exists and is not {self.product.origin}; choose another name, "
                "or give --force to replace it"
            )

    def _ours(self) -> bool:
        return os.access(self.path, os.R_OK) and self.product.ours(self.path)


def check_targets(targets: Iterable[Target], inputs: Iterable[PathLike | None] = ()) -> None:
    """Check each before any work. Not even `force` replaces an input or another output."""
    taken = [Path(name) for name in inputs if name is not None]
    for target in targets:
        if not is_stream(target.path) and any(_same(target.path, other) for other in taken):
            raise ValueError(
                f"{target.path} is an input, or another output, of this command; choose a "
                "different name"
            )
        target.check()
        taken.append(target.path)


def _same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)


def starts_with(path: Path, pattern: bytes) -> bool:
    """Whether a file's head matches a regular expression."""
    with path.open("rb") as file:
        return bool(re.match(pattern, file.read(HEAD), re.DOTALL))


RESULT = Product("a result that ketmix saved", storage.SUFFIXES, storage.holds_result)

_QASM_HEADER = (
    rb"OPENQASM 3[.\d]*;\n// (en|de)coder: \w+ q\[0\.\.\d+\] to [^\n]*\n"
    rb"// Other qubits start in \|0> and are discarded\.\n"
)
CIRCUIT = Product(
    "a circuit that ketmix exported", (".qasm",), lambda path: starts_with(path, _QASM_HEADER)
)

BLANK = Product(
    "a blank table of ketmix's",
    (".csv",),
    lambda path: blank.is_blank(path.read_bytes().decode(errors="replace")),
)
BASES = Product(
    "the bases of a plan",
    (".json",),
    lambda path: starts_with(path, rb'\{"(Z\d+|b[0-9a-f]{8})": \[\['),
)
QPY = Product(
    "the circuits of a plan",
    (".qpy",),
    lambda path: starts_with(path, b"QISKIT") and SETTING.encode() in path.read_bytes(),
)
_MATRIX_HEADS = "|".join(
    map(re.escape, (matrices.CSV_HEADER, matrices.TRANSFER_HEADER, matrices.LATEX_MARK))
).encode()
MATRIX = Product(
    "a matrix that ketmix wrote", (".csv", ".tex"), lambda path: starts_with(path, _MATRIX_HEADS)
)
