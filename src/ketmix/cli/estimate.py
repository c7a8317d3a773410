"""ketmix estimate"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.core.results import Question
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
    circular: Annotated[
        str | None, Option(help="What R means in a table: R=H+iV or R=H-iV.")
    ] = None,
    sheet: o.Sheet = None,
    column: o.Columns = None,
    shots: Annotated[
        int | None, Option(help="The shots of each setting, for a table of probabilities.")
    ] = None,
    plates: Annotated[
        str | None,
        Option(help="The wave plates, in the order that the light meets them: qwp-hwp or hwp-qwp."),
    ] = None,
    bases: Annotated[
        str | None, Option(metavar="FILE", help="The bases that a table's settings name.")
    ] = None,
    condition: Annotated[
        str | None, Option(metavar="BITS", help="The heralding bits of conditional Qiskit data.")
    ] = None,
    readout_error: Annotated[
        str | None,
        Option(metavar="FILE", help="Confusion matrices, with P(read x | was y) at [x, y]."),
    ] = None,
    readout_calibration: Annotated[
        str | None,
        Option(metavar="FILE", help="The same as counts, whose shot noise enters the intervals."),
    ] = None,
    widen: Annotated[
        bool, Option(help="Widen the intervals if the counts misfit the model.")
    ] = True,
    level: o.Level = Estimate.level,
    seed: o.Seed = None,
    device: o.Device = "cpu",
    as_json: o.Json = False,
    out: o.Out = None,
    plot: o.Plot = None,
    report: o.Report = None,
    force: o.Force = False,
) -> None:
    """Estimate a state from counts, with intervals."""
    given = Estimate.from_options(locals() | {"columns": o.column_roles(column)})
    outputs = Outputs(
        as_json,
        out,
        plot,
        report,
        [counts, target, prior, bases, readout_error, readout_calibration],
        force,
    )
    with progress() as update:
        task = given.loaded()
        posterior = task.run(update)
        update("working out the figures")
        summary = task.summary(posterior)
    if counts == "example" and not Path(counts).is_file():
        note = "These counts are simulated, from a GHZ state with 5% white noise."
        summary = replace(summary, cautions=[*summary.cautions, note])
    outputs.deliver(
        posterior,
        summary,
        given.options(),
        lambda: plots(posterior, Question(task.target, level=level)),
    )
