"""Run every point of a plan, and put the figures in one table."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ketmix.core.checks import Progress
from ketmix.core.printing import Printable
from ketmix.io.files import PathLike
from ketmix.io.ledger import LEDGER, listed, write_table
from ketmix.io.targets import Product, Target, check_targets, starts_with
from ketmix.jobs.plans import read_plan
from ketmix.jobs.points import Point, Store, describe
from ketmix.jobs.runner import run_tasks
from ketmix.jobs.tasks import Task

SHOWN = 20
"""The points that are printed, to fit a terminal. The table has them all."""


@dataclass(frozen=True, repr=False)
class Sweep(Printable):
    """What `sweep` found.

    table: a row for each point, as in `path`, with status "ok", "failed" or "not converged".
    axes: the plan's keys that held lists.
    """

    table: list[dict[str, Any]]
    axes: tuple[str, ...]
    path: Path

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The rows whose status is not "ok"."""
        return [row for row in self.table if row["status"] != "ok"]

    def headline(self) -> str:
        done = len(self.table) - len(self.failures)
        return f"{done} of {len(self.table)} points finished; the table is {self.path}."

    def _place(self, row: dict[str, Any]) -> str:
        return ", ".join(f"{axis} = {row[axis]}" for axis in self.axes) or "the only point"

    def rows(self) -> list[tuple[str, str]]:
        rows = []
        for row in self.table[:SHOWN]:
            known = row["status"] == "ok" and row["fidelity"] is not None
            rows.append(
                (self._place(row), f"fidelity {row['fidelity']:.6f}" if known else row["status"])
            )
        return rows + [("...", f"{len(self.table) - SHOWN} more")] * (len(self.table) > SHOWN)

    def notes(self) -> list[str]:
        causes = Counter(row["error"] or row["status"] for row in self.failures)
        return [f"{count} of the points: {cause}" for cause, count in causes.most_common(SHOWN)]


def sweep(
    plan: PathLike | Mapping[str, object],
    out: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: Progress = None,
) -> Sweep:
    """Run a TOML file or a mapping, in which each list is an axis, and write `out`/results.csv.

    Points run on `workers` local processes, by default one a core, or on the Dask cluster whose
    `scheduler` has this address. Finished points are kept in `out` and never run twice. A point
    that fails is recorded in the table and stops nothing. A results.csv that no sweep wrote, or
    that was edited since, is replaced only with `force`.

    >>> plan = {"task": "compress", "states": "haar:3", "k": [1, 2]}
    >>> [round(row["fidelity"], 3) for row in km.sweep(plan, "out", workers=1).table]
    [0.167, 0.333]
    """
    planned, folder = read_plan(plan)
    target = Target(Path(out, "results.csv"), RESULTS, force)
    if Path(out).exists():
        check_targets([target], [None if isinstance(plan, Mapping) else plan])

    @functools.cache
    def find(function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments, folder=folder)

    loaded: dict[int, Task] = {}
    points: dict[int, Point] = {}
    for index, (_, task) in enumerate(planned):
        try:
            loaded[index] = task.loaded(find)
        except (ValueError, OSError) as error:
            points[index] = Point(error=describe(error))
    points |= zip(
        loaded,
        run_tasks(list(loaded.values()), Store(out), workers, scheduler, progress),
        strict=True,
    )
    table = [_row(place, points[index]) for index, (place, _) in enumerate(planned)]
    write_table(target, table)
    return Sweep(table, tuple(planned[0][0]), target.path)


def _from_a_sweep(path: Path) -> bool:
    if path.with_name(LEDGER).exists():
        return listed(path)
    # Release 0.1.0 kept no ledger, so its tables go by their header.
    header = rb"(\w+,)*fidelity,status,(\w+,)*error,point(,\w+)*\r\n"
    return path.with_name("points").is_dir() and starts_with(path, header)


RESULTS = Product("from a sweep, or has been edited", (".csv",), _from_a_sweep)


def _row(place: dict[str, Any], point: Point) -> dict[str, Any]:
    status = "failed" if point.error else "ok" if point.quotable else "not converged"
    row = {**place, "fidelity": None, "status": status, **_flattened(point.figures), **place}
    return row | {"error": point.error, "point": point.key}


def _flattened(figures: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for name, value in figures.items():
        if isinstance(value, dict):
            for part, item in _flattened(value).items():
                flat[name if part == "mean" else f"{name}_{part}"] = item
        elif name == "interval":
            flat["low"], flat["high"] = value
        elif value is not None:
            flat[name] = value
    return flat
