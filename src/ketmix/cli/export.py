"""ketmix export"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ketmix.circuits.api import to_circuits
from ketmix.circuits.device import find_backend
from ketmix.circuits.qasm import FRAMEWORKS
from ketmix.circuits.result import ROLES
from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.compression.result import Compression
from ketmix.core import checks
from ketmix.core.results import Question
from ketmix.io.storage import load
from ketmix.io.targets import CIRCUIT
from ketmix.io.writing import is_stream, write_text
from ketmix.jobs.names import find_source
from ketmix.plot import plots
from ketmix.reporting.summaries import summarize


def export(
    path: Annotated[
        Path, Argument(metavar="RESULT", help="A file that 'ketmix compress --out' wrote.")
    ],
    dynamic: Annotated[
        bool, Option("--dynamic", help="Use one ancilla, measured and reused.")
    ] = False,
    max_cnots: Annotated[int | None, Option(help="The most CNOTs in either circuit.")] = None,
    tolerance: Annotated[
        float | None, Option(help="Find the fewest CNOTs that give up at most this fidelity.")
    ] = None,
    coupling: Annotated[
        str | None, Option(help="The pairs of qubits that may share a CNOT, such as 0-1,1-2.")
    ] = None,
    cnot_error: Annotated[
        float | None, Option(help="Choose the CNOTs for this depolarising error after each.")
    ] = None,
    backend: Annotated[
        str | None, Option(help="Or for a fake IBM back end, such as fake_sherbrooke.")
    ] = None,
    qubits: Annotated[
        str | None, Option(help="The back end's qubits, latent first.  [default: its best]")
    ] = None,
    storage_time: Annotated[
        float, Option(help="Seconds of storage on the back end, to compare with storing all.")
    ] = 0.0,
    framework: Annotated[
        str | None, Option(help="qiskit, cirq or pennylane.  [default: for Qiskit and Cirq]")
    ] = None,
    effort: o.Effort = 1.0,
    test: o.Test = None,
    seed: o.Seed = None,
    as_json: o.Json = False,
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            metavar="NAME",
            help="Write NAME.encoder.qasm and NAME.decoder.qasm.  [default: beside RESULT]",
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw fidelity against CNOTs.")
    ] = None,
    report: o.Report = None,
    force: o.Force = False,
) -> None:
    """Write a result's encoder and decoder as OpenQASM 3."""
    variant = ".dynamic" * dynamic + f".max{max_cnots}" * (max_cnots is not None)
    variant += f".within{tolerance}" * (tolerance is not None) + f".{backend}" * bool(backend)
    variant += f".error{cnot_error}" * (cnot_error is not None)
    if framework is not None:
        checks.choice("--framework", framework, FRAMEWORKS)
    if qubits is not None and not re.fullmatch(r"\d+([, ]+\d+)*", qubits.strip()):
        raise ValueError(f"--qubits was {qubits!r}; it must list numbers, such as 14,18,19")
    stem = (
        f"{path.with_suffix('')}{variant}"
        if out is None
        else str(out / path.stem if out.is_dir() else out).removesuffix(".qasm")
    )
    files = {role: out if out and is_stream(out) else Path(f"{stem}.{role}.qasm") for role in ROLES}
    further = [(file, CIRCUIT) for file in files.values()]
    outputs = Outputs(as_json, None, plot, report, [path, test], force, further)
    if not isinstance(result := load(path), Compression):
        raise ValueError(
            f"{path} holds a {type(result).__name__}; circuits need a result of 'ketmix compress'"
        )
    pairs = None if coupling is None else _pairs(coupling)
    states = find_source(test, result.k) if test else None
    with progress() as update:
        circuits = to_circuits(
            result,
            dynamic,
            max_cnots,
            seed,
            tolerance=tolerance,
            coupling=pairs,
            cnot_error=cnot_error,
            backend=backend and find_backend(backend),
            qubits=None if qubits is None else list(map(int, re.findall(r"\d+", qubits))),
            storage_time=storage_time,
            effort=effort,
            progress=update,
        )
    written = [
        str(file)
        for role, file in files.items()
        if outputs.write(file, partial(write_text, text=circuits.qasm(role, framework)))
    ]

    summary = summarize(circuits, test=states)
    summary = replace(
        summary,
        table=[*summary.table, ("OpenQASM 3", ", ".join(written))],
        figures=summary.figures | {"files": written},
    )
    outputs.deliver(
        circuits, summary, {"seed": seed}, lambda: plots(circuits, Question(test=states))
    )


def _pairs(text: str) -> list[tuple[int, int]]:
    if not re.fullmatch(r"\d+-\d+([, ]+\d+-\d+)*", text.strip()):
        raise ValueError(f"--coupling was {text!r}; it must list pairs of qubits, such as 0-1,1-2")
    return [(int(a), int(b)) for a, b in re.findall(r"(\d+)-(\d+)", text)]
