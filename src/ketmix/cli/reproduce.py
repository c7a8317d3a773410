"""ketmix reproduce"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ketmix.cli import options as o
from ketmix.cli.output import INCOMPLETE, progress, show
from ketmix.papers import reproduce as papers


def reproduce(
    names: Annotated[
        list[str] | None,
        Argument(help=f"Any of {', '.join([*papers.GROUPS, *papers.EXHIBITS])}.  [default: all]"),
    ] = None,
    out: Annotated[
        Path, Option("--out", "-o", metavar="DIR", help="For the plots and their numbers.")
    ] = Path("figures"),
    full: Annotated[bool, Option("--full", help="Run the papers' full protocols.")] = False,
    mnist: Annotated[
        Path | None, Option(metavar="FILE", help="A local copy of MNIST.  [default: download it]")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Another seed draws other states and starts.")] = 0,
    device: o.Device = "cpu",
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Redraw the two papers' figures, with their numbers."""
    with progress() as update:
        result = papers.reproduce(
            names or papers.GROUPS,
            out,
            full=full,
            mnist=mnist,
            seed=seed,
            device=device,
            workers=workers,
            scheduler=scheduler,
            force=force,
            progress=update,
        )
    show(result, asdict(result), as_json)
    if result.failures:
        raise Exit(INCOMPLETE)
