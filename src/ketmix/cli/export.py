"""ketmix export"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from ketmix.circuits.api import to_circuits
from ketmix.circuits.result import ROLES
from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.compression.result import Compression
from ketmix.io.storage import load
from ketmix.io.writing import is_stream, write_text
from ketmix.jobs.names import find_source
from ketmix.plot import fidelity_against_cnots
from ketmix.plot.canvas import Plot
from ketmix.reporting.summaries import summarize

PLOT_POINTS, PLOT_CNOTS, PLOT_EFFORT = 6, 40, 0.25
"""The plot's further searches: how many, up to what length, and with what share of the effort.

They bound its time, and do not affect the circuits that are written.
"""


def export(
    path: Annotated[
        Path, Argument(metavar="RESULT", help="A file that 'ketmix compress --out' wrote.")
    ],
    dynamic: Annotated[
        bool, Option("--dynamic", help="Use one ancilla, measured and reused.")
    ] = False,
    max_cnots: Annotated[int | None, Option(help="The most CNOTs in either circuit.")] = None,
    coupling: Annotated[
        str | None, Option(help="With --max-cnots, the pairs that may share one, such as 0-1,1-2.")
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
    force: o.Force = False,
) -> None:
    """Write a result's encoder and decoder as OpenQASM 3."""
    variant = ".dynamic" * dynamic + f".max{max_cnots}" * (max_cnots is not None)
    stem = (
        f"{path.with_suffix('')}{variant}"
        if out is None
        else str(out / path.stem if out.is_dir() else out).removesuffix(".qasm")
    )
    files = {role: out if out and is_stream(out) else Path(f"{stem}.{role}.qasm") for role in ROLES}
    outputs = Outputs(as_json, None, plot, None, [path, test], force, list(files.values()))
    if not isinstance(result := load(path), Compression):
        raise ValueError(
            f"{path} holds a {type(result).__name__}; circuits need a result of 'ketmix compress'"
        )
    pairs = None if coupling is None else _pairs(coupling)
    states = find_source(test, result.k) if test else None
    with progress() as update:
        circuits = to_circuits(
            result, dynamic, max_cnots, seed, coupling=pairs, effort=effort, progress=update
        )
    written = [
        str(file)
        for role, file in files.items()
        if outputs.write(file, partial(write_text, text=circuits.qasm(role)))
    ]

    def draw() -> dict[str, Plot]:
        most = max(circuits.cnots)
        budgets = sorted(
            set(np.linspace(0, min(most, PLOT_CNOTS), PLOT_POINTS).round().astype(int).tolist())
            - {most}
        )
        with progress() as update:
            shorter = [
                to_circuits(
                    result,
                    dynamic,
                    count,
                    seed,
                    coupling=pairs,
                    effort=effort * PLOT_EFFORT,
                    progress=update,
                )
                for count in budgets
            ]
        return {"Fidelity against CNOTs": fidelity_against_cnots([*shorter, circuits], states)}

    summary = summarize(circuits, test=states)
    summary = replace(
        summary,
        table=[*summary.table, ("OpenQASM 3", ", ".join(written))],
        figures=summary.figures | {"files": written},
    )
    outputs.deliver(circuits, summary, {"seed": seed}, draw)


def _pairs(text: str) -> list[tuple[int, int]]:
    if not re.fullmatch(r"\d+-\d+([, ]+\d+-\d+)*", text.strip()):
        raise ValueError(f"--coupling was {text!r}; it must list pairs of qubits, such as 0-1,1-2")
    return [(int(a), int(b)) for a, b in re.findall(r"(\d+)-(\d+)", text)]
