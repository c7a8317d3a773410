"""Redo the papers' figures and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ketmix import plot
from ketmix.core import checks
from ketmix.core.checks import Progress
from ketmix.core.printing import Printable
from ketmix.io.files import PathLike
from ketmix.io.ledger import TABLE, write_table
from ketmix.io.targets import Target, check_targets
from ketmix.jobs.points import Store
from ketmix.jobs.runner import run_tasks
from ketmix.jobs.tasks import Task
from ketmix.papers import compression, estimation
from ketmix.papers.exhibit import Protocol, Rows
from ketmix.plot.canvas import PLOT, Plot

EXHIBITS = compression.EXHIBITS | estimation.EXHIBITS
GROUPS = ("compression", "estimation")


@dataclass(frozen=True, repr=False)
class Reproduction(Printable):
    """The files written for each figure or table, and why any other failed."""

    files: dict[str, list[str]]
    failures: dict[str, str]

    def headline(self) -> str:
        return (
            f"{len(self.files)} of {len(self.files) + len(self.failures)} figures and tables "
            "were written."
        )

    def rows(self) -> list[tuple[str, str]]:
        rows = [(name, ", ".join(paths)) for name, paths in self.files.items()]
        return rows + [(name, f"failed: {cause}") for name, cause in self.failures.items()]


def reproduce(
    names: str | Sequence[str] = GROUPS,
    out: PathLike = "figures",
    *,
    full: bool = False,
    mnist: PathLike | None = None,
    seed: int = 0,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: Progress = None,
) -> Reproduction:
    """Write NAME.png and NAME.csv to `out`, for names such as "compression-3" or "estimation".

    `full` runs the papers' own sizes. `mnist` is a local copy of the images, which are otherwise
    downloaded. The runs are a sweep's points, so they are kept in `out` and resume. A file of
    one of those names that is no earlier output is replaced only with `force`.

    >>> list(km.reproduce("estimation-6", "figures").files)
    ['estimation-6']
    """
    wanted = [
        checks.choice("a name", name, [*GROUPS, *EXHIBITS])
        for name in ([names] if isinstance(names, str) else names)
    ]
    protocol = Protocol(full, checks.integer("seed", seed), mnist, device)
    files: dict[str, list[str]] = {}
    failures: dict[str, str] = {}
    planned: dict[str, dict[Any, Task]] = {}
    targets = {
        name: (
            Target(Path(out, f"{name}.csv"), TABLE, force),
            Target(Path(out, f"{name}.png"), PLOT, force),
        )
        for name in EXHIBITS
        if name in wanted or name.partition("-")[0] in wanted
    }
    if Path(out).exists():
        check_targets([target for pair in targets.values() for target in pair], [mnist])
    for name in targets:
        try:
            planned[name] = EXHIBITS[name].tasks(protocol)
        except ValueError as error:
            failures[name] = str(error)
    store = Store(out)
    every = [task for tasks in planned.values() for task in tasks.values()]
    points = dict(zip(every, run_tasks(every, store, workers, scheduler, progress), strict=True))
    for name, tasks in planned.items():
        if errors := [points[task].error for task in tasks.values() if points[task].error]:
            failures[name] = errors[0]
            continue
        if progress:
            progress(f"drawing {name}")
        finished = {
            label: (store.result(points[task]), points[task]) for label, task in tasks.items()
        }
        rows, drawn = EXHIBITS[name].draw(finished, protocol)
        written, errors = _write(*targets[name], rows, drawn)
        if errors:
            failures[name] = "; ".join(errors)
        else:
            files[name] = written
    return Reproduction(files, failures)


def _write(
    table: Target, image: Target, rows: Rows, drawn: Plot | None
) -> tuple[list[str], list[str]]:
    """The files that were written, and why any other was not."""

    def draw() -> None:
        image.check()
        plot.save(drawn, image.path)

    written, errors = [], []
    for target, write in [
        (table, lambda: write_table(table, rows)),
        *[(image, draw)] * bool(drawn),
    ]:
        try:
            write()
            written.append(str(target.path))
        except (ValueError, OSError) as error:
            errors.append(str(error))
    return written, errors
