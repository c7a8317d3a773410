"""ketmix narrowest"""

from typing import Annotated, Any

from typer import Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.compression.result import Compression
from ketmix.core.results import Question
from ketmix.jobs.names import find_noise, find_source
from ketmix.plot import plots
from ketmix.reporting.summaries import summarize
from ketmix.sizing import narrowest as search


def narrowest(
    states: o.States,
    k: Annotated[
        int | None, Option("-k", "--k", help="Find the fewest ancillas for this k.")
    ] = None,
    fidelity: Annotated[
        float | None, Option(help="Or find the smallest k that reaches this fidelity.")
    ] = None,
    tolerance: Annotated[
        float, Option(help="The fidelity that fewer ancillas may give up.")
    ] = 1e-4,
    prove: Annotated[
        bool, Option("--prove", help="Try to rule out what falls short, with certificates.")
    ] = False,
    noise: o.Noise = None,
    targets: o.Targets = None,
    sheet: o.Sheet = None,
    column: o.Columns = None,
    seed: o.Seed = None,
    device: o.Device = "cpu",
    as_json: o.Json = False,
    out: o.Out = None,
    plot: o.Plot = None,
    report: o.Report = None,
    force: o.Force = False,
) -> None:
    """Find the fewest ancillas, or the smallest k, that will do."""
    outputs = Outputs(as_json, out, plot, report, [states, targets, noise], force)
    result: Compression
    with progress() as update:
        source = find_source(states, k or 1, sheet, o.column_roles(column))
        shared: dict[str, Any] = {"rng": seed, "prove": prove, "device": device, "progress": update}
        if k is not None and fidelity is None:
            kets = None if targets is None else find_source(targets, k)
            memory = None if noise is None else find_noise(noise)
            result = search.narrowest(source, k, tolerance, noise=memory, targets=kets, **shared)
        elif noise or targets:
            raise ValueError("--noise and --targets go with -k, and not with --fidelity")
        elif k is None and fidelity is not None:
            result = search.smallest_k(source, fidelity, **shared)
        else:
            raise ValueError(
                "give -k for the fewest ancillas, or --fidelity for the smallest k, and not both"
            )
    options = {
        "states": states,
        "k": k,
        "fidelity": fidelity,
        "tolerance": k and tolerance,
        "noise": noise,
        "targets": targets,
        "prove": prove,
        "seed": seed,
    }
    outputs.deliver(result, summarize(result), options, lambda: plots(result, Question()))
