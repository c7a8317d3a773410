"""ketmix shadow"""

from typing import Annotated

from typer import Argument, Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.jobs.tasks import Shadowing
from ketmix.plot import plots


def shadow(
    counts: Annotated[
        str, Argument(metavar="COUNTS", help="A table of counts, or PennyLane's bits and recipes.")
    ],
    observables: o.Observables = None,
    energy: o.Energy = None,
    target: o.Target = None,
    entropy: Annotated[
        bool,
        Option(
            "--entropy", help="That of the first 1 to 10 sites.  [default: if nothing is asked]"
        ),
    ] = False,
    sites: o.Sites = None,
    add: o.Add = None,
    bases: o.Bases = None,
    sheet: o.Sheet = None,
    column: o.Columns = None,
    shots: o.ShotsEach = None,
    readout_error: o.ReadoutError = None,
    readout_calibration: o.ReadoutCalibration = None,
    level: o.Level = Shadowing.level,
    as_json: o.Json = False,
    out: o.Out = None,
    plot: o.Plot = None,
    report: o.Report = None,
    force: o.Force = False,
) -> None:
    """Find figures of many qubits from random or few settings."""
    given = Shadowing.from_options(locals() | {"columns": o.column_roles(column)})
    files = [*given.files, target, energy, *(observables or ())]
    outputs = Outputs(as_json, out, plot, report, files, force)
    with progress() as update:
        task = given.loaded()
        result = task.run()
        update("working out the figures")
        summary = task.summary(result)
    options = {name: value for name, value in given.options().items() if name != "seed"}
    outputs.deliver(result, summary, options, lambda: plots(result, task.question))
