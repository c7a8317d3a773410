"""ketmix compress"""

from typing import Annotated

from typer import Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.compression.api import compress_each_k
from ketmix.compression.architecture import NAMED
from ketmix.core.results import Question
from ketmix.jobs.tasks import Compress
from ketmix.plot.canvas import Plot
from ketmix.plot.compression import compression_plots

QUICK_DIM = 64
"""Up to this dimension a report solves every k for its plot, as --plot always does."""


def compress(
    states: o.States,
    k: o.Latent,
    encoder_ancillas: o.EncoderAncillas = None,
    decoder_ancillas: o.DecoderAncillas = None,
    architecture: Annotated[
        str | None, Option(help=f"The ancillas by name: {', '.join(NAMED)}.")
    ] = None,
    noise: o.Noise = None,
    targets: o.Targets = None,
    test: o.Test = None,
    test_targets: o.Targets = None,
    sheet: o.Sheet = None,
    column: o.Columns = None,
    method: Annotated[
        str, Option(help="solver, or training for the compression paper's exp(iH) under Adam.")
    ] = Compress.method,
    effort: o.Effort = Compress.effort,
    starts: Annotated[int | None, Option(help="The solver's starting points.")] = None,
    epochs: Annotated[int, Option(help="For training.")] = Compress.epochs,
    learning_rate: Annotated[float, Option(help="For training.")] = Compress.learning_rate,
    runs: Annotated[int, Option(help="For training: runs side by side.")] = Compress.runs,
    seed: o.Seed = None,
    device: o.Device = "cpu",
    as_json: o.Json = False,
    out: o.Out = None,
    plot: o.Plot = None,
    report: o.Report = None,
    force: o.Force = False,
) -> None:
    """Find the best encoder and decoder through k qubits."""
    given = Compress.from_options(locals() | {"columns": o.column_roles(column)})
    outputs = Outputs(
        as_json, out, plot, report, [states, targets, test, test_targets, noise], force
    )
    with progress() as update:
        task = given.loaded()
        result = task.run(update)

    def draw() -> dict[str, Plot]:
        others = []
        if result.plain and (plot or task.states.dim <= QUICK_DIM):
            with progress() as update:
                others = compress_each_k(
                    task.states,
                    seed,
                    skip=[k],
                    architecture=architecture,
                    cross_validate=test is None,
                    device=device,
                    progress=update,
                )
        return compression_plots(result, Question(test=task.scored), others)

    unused = ("epochs", "learning_rate", "runs") if method == "solver" else ("effort", "starts")
    outputs.deliver(result, task.summary(result), given.options() | dict.fromkeys(unused), draw)
