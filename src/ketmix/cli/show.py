"""ketmix show"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs
from ketmix.core.results import LEVEL, Question
from ketmix.io.storage import load, read
from ketmix.io.targets import MATRIX
from ketmix.jobs.names import (
    find_gate,
    find_large_target,
    find_observables,
    find_source,
    find_target,
    whole_numbers,
)
from ketmix.plot import plots
from ketmix.reporting.history import as_reported, with_history
from ketmix.reporting.summaries import answer, difference
from ketmix.shadows.result import Shadow
from ketmix.tomography.processes.result import Process


def show(
    path: Annotated[Path, Argument(metavar="RESULT", help="A file that --out wrote.")],
    target: o.Target = None,
    level: Annotated[
        float | None, Option(help=f"The probability that an interval holds.  [default: {LEVEL}]")
    ] = None,
    observables: o.Observables = None,
    entanglement: o.Entanglement = False,
    sites: o.Sites = None,
    minus: Annotated[
        Path | None,
        Option(metavar="RESULT", help="Subtract the figures of another, independent run."),
    ] = None,
    test: o.Test = None,
    reported: Annotated[
        bool, Option("--reported", help="Give the figures as they were when it was saved.")
    ] = False,
    as_json: o.Json = False,
    plot: o.Plot = None,
    report: o.Report = None,
    matrix: o.Matrix = None,
    force: o.Force = False,
) -> None:
    """Print or plot a saved result. A certificate is verified."""
    of_a_state = observables or entanglement or sites or minus or matrix
    if reported and (target or test or plot or level is not None or of_a_state):
        raise ValueError(
            "--reported works nothing out, so it takes no --target, --level, --test, --plot or "
            "their like"
        )
    files = [path, target, test, minus]
    outputs = Outputs(as_json, None, plot, report, files, force, [(matrix, MATRIX)])
    saved = read(path)
    result = saved.content
    if reported:
        outputs.deliver(result, as_reported(saved, path), {"result": path})
        return
    takes = getattr(result, "takes", "")
    if ((target or of_a_state) and takes != "target") or (test and takes != "test"):
        raise ValueError(
            "--target and the options for a state go with an estimate, and --test with a "
            f"compression; {path} holds a {type(result).__name__}"
        )
    if isinstance(result, Process) and (observables or entanglement or sites):
        raise ValueError(f"{path} holds a process, which has no observables, cuts or sites")
    if isinstance(result, Shadow) and matrix:
        raise ValueError(f"{path} holds a shadow, which has no matrix")
    kept = whole_numbers("--sites", sites)
    result = result.reduced(kept) if kept else result
    state: Any = None
    if target and isinstance(result, Shadow):
        state = find_large_target(target, len(result.dims))
    elif target:
        state = (
            find_gate(target) if isinstance(result, Process) else find_target(target, result.dims)
        )
    asked = find_observables(tuple(observables), len(result.dims)) if observables else ()
    states = find_source(test, result.k) if test else None
    level = LEVEL if level is None else level
    question = Question(state, states, level, asked, entanglement)
    if minus:
        other = load(minus)
        if type(other) is not type(result) or other.counts.dims != saved.content.counts.dims:
            raise ValueError(f"{minus} is no estimate of the same system as {path}")
        summary = difference(result, other.reduced(kept) if kept else other, question)
    else:
        summary = with_history(answer(result, question), saved)
    outputs.write_matrix(matrix, result)
    outputs.deliver(
        result,
        summary,
        {"result": path, "target": target, "test": test, "sites": sites, "minus": minus},
        lambda: plots(result, question),
    )
