"""ketmix estimate"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.core.results import Question
from ketmix.io.targets import MATRIX
from ketmix.jobs.tasks import Estimate
from ketmix.plot import plots
from ketmix.tomography.priors.prior import PRIOR_NAMES


def estimate(
    counts: Annotated[
        str, Argument(metavar="COUNTS", help="A file of counts, or 'example' for simulated ones.")
    ],
    target: o.Target = None,
    prior: Annotated[
        str, Option(help=f"{', '.join(PRIOR_NAMES)} or a file of states.")
    ] = Estimate.prior,
    observables: o.Observables = None,
    entanglement: o.Entanglement = False,
    sites: o.Sites = None,
    add: o.Add = None,
    circular: o.Circular = None,
    sheet: o.Sheet = None,
    column: o.Columns = None,
    shots: o.ShotsEach = None,
    plates: o.Plates = None,
    bases: o.Bases = None,
    condition: o.Condition = None,
    readout_error: o.ReadoutError = None,
    readout_calibration: o.ReadoutCalibration = None,
    widen: o.Widen = True,
    fit_apparatus: o.FitApparatus = True,
    level: o.Level = Estimate.level,
    seed: o.Seed = None,
    device: o.Device = "cpu",
    as_json: o.Json = False,
    out: o.Out = None,
    plot: o.Plot = None,
    report: o.Report = None,
    matrix: o.Matrix = None,
    force: o.Force = False,
) -> None:
    """Estimate a state from counts, with intervals."""
    given = Estimate.from_options(locals() | {"columns": o.column_roles(column)})
    files = [*given.files, target, prior]
    outputs = Outputs(as_json, out, plot, report, files, force, [(matrix, MATRIX)])
    with progress() as update:
        task = given.loaded()
        posterior = task.run(update)
        update("working out the figures")
        summary = task.summary(posterior)
    if counts == "example" and not Path(counts).is_file():
        note = "These counts are simulated, from a GHZ state with 5% white noise."
        summary = replace(summary, cautions=[*summary.cautions, note])
    outputs.write_matrix(matrix, posterior)
    outputs.deliver(
        posterior,
        summary,
        given.options(),
        lambda: plots(posterior, Question(task.target, level=level)),
    )
