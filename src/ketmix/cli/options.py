"""Options that mean the same in every command."""

import secrets
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ketmix.jobs.names import SOURCE_NAMES
from ketmix.measurements.named import TARGET_NAMES


def _drawn(seed: int | None) -> int:
    """The given seed, or one of six digits, which is short enough to type again."""
    return secrets.randbelow(10**6) if seed is None else seed


States = Annotated[
    str, Argument(metavar="STATES", help=f"A .npy, .npz or table of states, or {SOURCE_NAMES}.")
]
Latent = Annotated[int, Option("-k", "--k", help="The qubits to keep.")]
EncoderAncillas = Annotated[int | None, Option(help="The encoder's ancillas.  [default: k]")]
DecoderAncillas = Annotated[int | None, Option(help="The decoder's ancillas.  [default: n]")]
Test = Annotated[
    str | None, Option("--test", "--held-out", metavar="STATES", help="Held-out states to score.")
]
Noise = Annotated[
    str | None,
    Option(
        metavar="NAME:P",
        help="On each latent qubit: depolarizing, dephasing, bit-flip, damping or erasure. Or a "
        "file with a saved process or Kraus operators.",
    ),
]
Targets = Annotated[
    str | None, Option(metavar="STATES", help="A ket for each state, to come out in its place.")
]
Target = Annotated[
    str | None,
    Option(
        help=f"For the fidelity: {', '.join(TARGET_NAMES)}, stabilisers such as XX,-YY, or a file "
        "with a state or a circuit."
    ),
]
Observables = Annotated[
    list[str] | None,
    Option(
        "--observable",
        metavar="SUM",
        help='Such as "XX - 0.5 ZI" or "Z0 Z3", or a file with one a line. Repeatable.',
    ),
]
Energy = Annotated[
    str | None, Option(metavar="FILE", help="A Hamiltonian: the sum of the file's Pauli terms.")
]
Entanglement = Annotated[
    bool, Option("--entanglement", help="Test every cut, and for genuine entanglement.")
]
Matrix = Annotated[
    Path | None, Option(metavar="FILE.csv", help="Write the matrix and its errors: CSV or .tex.")
]
Sites = Annotated[
    str | None, Option(metavar="0,2,5-7", help="Only these sites, counted from the left.")
]
Plates = Annotated[
    str | None,
    Option(help="The wave plates, in the order that the light meets them: qwp-hwp or hwp-qwp."),
]
Circular = Annotated[str | None, Option(help="What R means in a table: R=H+iV or R=H-iV.")]
ShotsEach = Annotated[
    int | None, Option(help="The shots of each setting, for a table of probabilities.")
]
Bases = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="The bases that a table names. Repeat it for added runs."),
]
Condition = Annotated[
    str | None, Option(metavar="BITS", help="The heralding bits of conditional Qiskit data.")
]
Add = Annotated[
    list[str] | None, Option(metavar="COUNTS", help="Another run on the same state. Repeatable.")
]
ReadoutError = Annotated[
    str | None, Option(metavar="FILE", help="Confusion matrices, with P(read x | was y) at [x, y].")
]
ReadoutCalibration = Annotated[
    str | None,
    Option(metavar="FILE", help="The same as counts, whose shot noise enters the intervals."),
]
Widen = Annotated[bool, Option(help="Widen the intervals if the counts misfit the model.")]
FitApparatus = Annotated[
    bool, Option(help="Fit drift, efficiencies and wave-plate errors, if the counts show them.")
]
Level = Annotated[float, Option(help="The probability that an interval holds.")]
Sheet = Annotated[str | None, Option(help="Which sheet of a workbook to read.")]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="NAME=ROLE",
        help='What a column of a table is, such as "acq time=time" or "room=ignore". Repeatable.',
    ),
]
Effort = Annotated[float, Option(help="Scales the work that the search may do.")]
Seed = Annotated[
    int | None, Option(min=0, callback=_drawn, help="Repeats a run.  [default: drawn and printed]")
]
Device = Annotated[str, Option(help="cpu, cuda[:N] (PyTorch), cupy[:N] or torch:cpu.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Out = Annotated[
    Path | None, Option("--out", "-o", "--save", metavar="FILE.npz", help="Save the result.")
]
Plot = Annotated[
    Path | None, Option(metavar="FILE.png", help="Draw the result, as PNG, SVG or PDF.")
]
Report = Annotated[
    Path | None,
    Option(metavar="FILE.html", help="Write one page with the answer, plots and inputs."),
]
Force = Annotated[
    bool, Option("--force", help="Replace a file even if it is no earlier output of ketmix.")
]
Workers = Annotated[int | None, Option(help="Local processes.  [default: one a core]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
]


def column_roles(texts: list[str] | None) -> dict[str, str] | None:
    """From the repeats of --column."""
    pairs = [text.rpartition("=") for text in texts or []]
    if wrong := [role for _, sign, role in pairs if not sign]:
        raise ValueError(f'--column was {wrong[0]!r}; it must be NAME=ROLE, such as "room=ignore"')
    return {name.strip(): role.strip() for name, _, role in pairs} or None


def whole_numbers(name: str, texts: list[str]) -> list[int]:
    """From an option that may be repeated, or hold a list such as 1,10,100."""
    parts = [part.strip() for text in texts for part in text.split(",")]
    if not all(part.isdecimal() and (part == "0" or part[0] != "0") for part in parts):
        raise ValueError(
            f"{name} was {','.join(texts)!r}; it must be whole numbers, such as 1,10,1000"
        )
    return sorted(set(map(int, parts)))
