"""ketmix sweep"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ketmix.cli import options as o
from ketmix.cli.output import INCOMPLETE, progress, show
from ketmix.jobs import sweep as sweeps


def sweep(
    plan: Annotated[
        Path, Argument(metavar="PLAN.toml", help="A task and its options. Each list is an axis.")
    ],
    out: Annotated[
        Path,
        Option(
            "--out",
            "-o",
            metavar="DIR",
            help="For results.csv and the points. Run again to resume.",
        ),
    ],
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Run a grid of cases, on local processes or on Dask."""
    with progress() as update:
        result = sweeps.sweep(
            plan, out, workers=workers, scheduler=scheduler, force=force, progress=update
        )
    show(
        result,
        {"file": str(result.path), "failed": len(result.failures), "points": result.table},
        as_json,
    )
    if result.failures:
        raise Exit(INCOMPLETE)
