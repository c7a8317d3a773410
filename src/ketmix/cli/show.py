"""ketmix show"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ketmix.cli import options as o
from ketmix.cli.output import Outputs
from ketmix.compression.result import Compression
from ketmix.estimation.posterior import Posterior
from ketmix.io.names import find_source, find_target
from ketmix.io.storage import load
from ketmix.io.summaries import summarize
from ketmix.plot.report import pictures


def show(
    path: Annotated[Path, Argument(metavar="RESULT", help="A file that --out wrote.")],
    target: o.Target = None,
    level: o.Level = 0.9,
    test: o.Test = None,
    as_json: o.Json = False,
    plot: o.Plot = None,
    report: o.Report = None,
) -> None:
    """Print or plot a saved result. A certificate is verified."""
    outputs = Outputs(as_json, None, plot, report, [path, target, test])
    result = load(path)
    if (target and not isinstance(result, Posterior)) or (
        test and not isinstance(result, Compression)
    ):
        raise ValueError(
            f"--target goes with an estimate and --test with a compression; {path} holds a "
            f"{type(result).__name__}"
        )
    state = find_target(target, result.counts.dim) if target else None
    states = find_source(test, result.k) if test else None
    summary = summarize(result, target=state, test=states, level=level)
    outputs.deliver(
        result,
        summary,
        {"result": path, "target": target, "test": test},
        lambda: pictures(result, state, states, level),
    )
