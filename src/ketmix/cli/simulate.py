"""ketmix simulate"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from ketmix.cli import options as o
from ketmix.cli.output import Outputs, progress
from ketmix.jobs.names import find_measurement
from ketmix.jobs.tasks import Simulate
from ketmix.planning import schemes
from ketmix.plot import fidelity_against_copies
from ketmix.plot.studies import AGAINST_COPIES, INFIDELITY_AGAINST_COPIES
from ketmix.reporting.summaries import summarize
from ketmix.sources.random import KINDS


def simulate(
    prior: Annotated[str, Option(help=f"{', '.join(KINDS)} or a file of states.")] = Simulate.prior,
    dim: Annotated[
        int | None, Option("--dim", "-d", help="The dimension of a named prior.  [default: 2]")
    ] = None,
    size: Annotated[
        int | None,
        Option(
            help="Draw this many states from a named prior, as the estimation paper does, in "
            "place of the continuous prior."
        ),
    ] = None,
    measurements: Annotated[
        list[str] | None,
        Option(
            "--measurement",
            "-m",
            help=f"{', '.join(schemes.NAMES)}, or a .npy of bases or POVM elements. Repeat it "
            "to compare.  [default: haar]",
        ),
    ] = None,
    copies: Annotated[
        list[str] | None,
        Option("--shots", "-N", help="The numbers of copies.  [default: 1,10,100]"),
    ] = None,
    experiments: Annotated[
        int, Option(help="The experiments to average over.")
    ] = Simulate.experiments,
    estimator: Annotated[
        str,
        Option(
            help="The posterior mean, the optimal state for fidelity, or the state of maximum "
            "likelihood: mean, optimal or mle."
        ),
    ] = Simulate.estimator,
    infidelity: Annotated[
        bool, Option("--infidelity", help="Draw 1 - F on logarithmic axes, in --plot and --report.")
    ] = False,
    seed: o.Seed = None,
    device: o.Device = "cpu",
    as_json: o.Json = False,
    out: o.Out = None,
    plot: o.Plot = None,
    report: o.Report = None,
    force: o.Force = False,
) -> None:
    """Find the average fidelity that N copies buy."""
    if infidelity and not (plot or report):
        raise ValueError("--infidelity changes the plot, so it needs --plot or --report")
    given = Simulate.from_options(locals())
    names = [
        part
        for name in measurements or ["haar"]
        for part in ([name] if Path(name).is_file() else name.split(","))
    ]
    shots = o.whole_numbers("--shots", copies or ["1,10,100"])
    outputs = Outputs(as_json, out, plot, report, [prior, *names], force)
    studies = []
    with progress() as update:
        found = {name: find_measurement(name) for name in names}
        task = given.loaded().drawn()
        for measurement in found.values():
            # With no copies this costs nothing, and a bad measurement is refused before the others
            # run.
            replace(task, measurement=measurement, shots=0, experiments=1).run()
        for name, measurement in found.items():
            for n in shots:
                study = replace(task, measurement=measurement, shots=n).run(
                    partial(update, place=f"{name}, N = {n}: ")
                )
                studies.append(replace(study, measurement=name))
    options = given.options() | {
        "dim": studies[0].dim,
        "measurement": ", ".join(found),
        "shots": ", ".join(map(str, shots)),
    }
    caption = INFIDELITY_AGAINST_COPIES if infidelity else AGAINST_COPIES
    outputs.deliver(
        studies,
        summarize(studies),
        options,
        lambda: {
            caption: fidelity_against_copies(
                studies, prior == "haar" and size is None, infidelity=infidelity
            )
        },
    )
