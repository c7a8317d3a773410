"""ketmix show"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs
from ketmix.core.results import LEVEL, Question
from ketmix.io.storage import read
from ketmix.jobs.names import find_source, find_target
from ketmix.plot import plots
from ketmix.reporting.history import as_reported, with_history
from ketmix.reporting.summaries import summarize


def show(
    path: Annotated[Path, Argument(metavar="RESULT", help="A file that --out wrote.")],
    target: o.Target = None,
    level: Annotated[
        float | None, Option(help=f"The probability that an interval holds.  [default: {LEVEL}]")
    ] = None,
    test: o.Test = None,
    reported: Annotated[
        bool, Option("--reported", help="Give the figures as they were when it was saved.")
    ] = False,
    as_json: o.Json = False,
    plot: o.Plot = None,
    report: o.Report = None,
    force: o.Force = False,
) -> None:
    """Print or plot a saved result. A certificate is verified."""
    if reported and (target or test or plot or level is not None):
        raise ValueError(
            "--reported works nothing out, so it takes no --target, --level, --test or --plot"
        )
    outputs = Outputs(as_json, None, plot, report, [path, target, test], force)
    saved = read(path)
    result = saved.content
    if reported:
        outputs.deliver(result, as_reported(saved, path), {"result": path})
        return
    takes = getattr(result, "takes", "")
    if (target and takes != "target") or (test and takes != "test"):
        raise ValueError(
            f"--target goes with an estimate and --test with a compression; {path} holds a "
            f"{type(result).__name__}"
        )
    state = find_target(target, result.dim) if target else None
    states = find_source(test, result.k) if test else None
    level = LEVEL if level is None else level
    summary = summarize(result, target=state, test=states, level=level)
    outputs.deliver(
        result,
        with_history(summary, saved),
        {"result": path, "target": target, "test": test},
        lambda: plots(result, Question(state, states, level)),
    )
