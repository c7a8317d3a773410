"""ketmix plan"""

import io
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs
from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.io.files import reading
from ketmix.io.states import read_circuits
from ketmix.io.targets import BASES, BLANK, QPY
from ketmix.io.writing import write_bytes, write_text
from ketmix.jobs.tasks import Planning
from ketmix.planning.result import Plan


def plan(
    guess: Annotated[
        str,
        Argument(
            metavar="GUESS",
            help="A saved estimate, a file with a state, ghz:N, w:N, phi+ and its like; a gate; "
            "or, for many qubits, their number.",
        ),
    ],
    shots: Annotated[int | None, Option(help="The shots in all.")] = None,
    std: Annotated[float | None, Option(help="The error to reach, in place of --shots.")] = None,
    target: Annotated[
        str | None, Option(help="For the fidelity: as for estimate, process or shadow.")
    ] = None,
    observables: o.Observables = None,
    energy: o.Energy = None,
    settings: Annotated[
        int | None, Option(help="For many qubits: how many to choose.  [default: 200]")
    ] = None,
    noise: Annotated[float, Option(help="The share of white noise to mix into the guess.")] = 0.0,
    dims: Annotated[
        str | None, Option(metavar="3,3", help="The subsystems, if they are not qubits.")
    ] = None,
    process: Annotated[
        bool, Option("--process", help="The guess's file holds a gate, and not a state.")
    ] = False,
    preparations: Annotated[
        str | None, Option(help="A process's preparations on each qubit.  [default: 01+-rl]")
    ] = None,
    table: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write a blank table to fill in.")
    ] = None,
    plates: o.Plates = None,
    rate: Annotated[
        float, Option(help="With --plates: the counts a second, over a whole basis.")
    ] = 1000.0,
    detectors: Annotated[int, Option(help="With --plates: 1 or 2 for each photon.")] = 1,
    circuits: Annotated[
        Path | None, Option(metavar="FILE.qpy", help="Write a Qiskit circuit for each setting.")
    ] = None,
    prepare: Annotated[
        Path | None, Option(metavar="FILE.qasm", help="The circuit that each of those starts with.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Of any bases that are drawn at random.")] = 0,
    as_json: o.Json = False,
    out: o.Out = None,
    force: o.Force = False,
) -> None:
    """Find how many shots to take, and in which settings."""
    given = Planning.from_options(locals())
    if (plates and not table) or (prepare and not circuits):
        raise ValueError("--plates goes with --table, and --prepare with --circuits")
    task = given.loaded()
    if circuits and not prepare and isinstance(task.guess, Channel):
        raise ValueError("a process's circuits need its gate, as --prepare FILE.qasm")
    bases = table.with_suffix(".bases.json") if table and task.qudits else None
    further = [(table, BLANK), (bases, BASES), (circuits, QPY)]
    outputs = Outputs(
        as_json,
        out,
        None,
        None,
        [guess, target, prepare, energy, *(observables or ())],
        force,
        further,
    )
    with reading(prepare or ""):
        start = prepare and read_circuits(prepare)[0]
    result = task.run()
    text = table and result.csv(plates, rate, detectors)
    packed = circuits and _qpy(result, start)
    summary = task.summary(result)
    outputs.write(bases, lambda path: write_text(path, _bases_json(result)))
    outputs.write(circuits, lambda path: write_bytes(path, packed or b""))
    if outputs.write(table, lambda path: write_text(path, text or "")):
        many = isinstance(task.guess, int)
        kind = "process" if result.preparations else "shadow" if many else "estimate"
        command = f"ketmix {kind} {table}" + f" --bases {bases}" * bool(bases)
        summary = replace(summary, table=[*summary.table, ("once filled in", command)])
    outputs.deliver(result, summary, given.options())


def _qpy(result: Plan, start: object) -> bytes:
    circuits = result.circuits(start)
    for circuit, shots in zip(circuits, result.numbers.tolist(), strict=True):
        circuit.metadata["shots"] = shots
    checks.extra("qiskit.qpy", "circuits").dump(circuits, file := io.BytesIO())
    return file.getvalue()


def _bases_json(result: Plan) -> str:
    return json.dumps({name: basis.astype(str).tolist() for name, basis in result.bases.items()})
