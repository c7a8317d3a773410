"""ketmix process"""

from typing import Annotated

from typer import Argument, Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.core.results import Question
from ketmix.io.targets import MATRIX
from ketmix.jobs.tasks import EstimateProcess
from ketmix.measurements.gates import GATE_NAMES
from ketmix.plot import plots


def process(
    counts: Annotated[
        str, Argument(metavar="COUNTS", help="A table with preparations, or Qiskit's JSON.")
    ],
    target: Annotated[
        str | None,
        Option(help=f"A file with a unitary, a circuit or a saved channel; or {GATE_NAMES}."),
    ] = None,
    states: Annotated[
        str | None, Option(metavar="FILE", help="The states that a table's preparations name.")
    ] = None,
    lossy: Annotated[
        bool | None,
        Option(
            help="Whether the totals show what the process loses.  [default: for Poisson counts]"
        ),
    ] = None,
    preparation_error: Annotated[
        str | None,
        Option(metavar="P,...", help="The chance of starting in the wrong state: one, or by site."),
    ] = None,
    readout_error: o.ReadoutError = None,
    readout_calibration: o.ReadoutCalibration = None,
    add: o.Add = None,
    circular: o.Circular = None,
    sheet: o.Sheet = None,
    column: o.Columns = None,
    shots: o.ShotsEach = None,
    plates: o.Plates = None,
    bases: o.Bases = None,
    condition: o.Condition = None,
    widen: o.Widen = True,
    fit_apparatus: o.FitApparatus = True,
    level: o.Level = EstimateProcess.level,
    seed: o.Seed = None,
    device: o.Device = "cpu",
    as_json: o.Json = False,
    out: o.Out = None,
    plot: o.Plot = None,
    report: o.Report = None,
    matrix: o.Matrix = None,
    force: o.Force = False,
) -> None:
    """Estimate a process from counts, with intervals."""
    given = EstimateProcess.from_options(locals() | {"columns": o.column_roles(column)})
    files = [*given.files, target, states]
    outputs = Outputs(as_json, out, plot, report, files, force, [(matrix, MATRIX)])
    with progress() as update:
        task = given.loaded()
        result = task.run(update)
        update("working out the figures")
        summary = task.summary(result)
    outputs.write_matrix(matrix, result)
    outputs.deliver(
        result, summary, given.options(), lambda: plots(result, Question(task.target, level=level))
    )
