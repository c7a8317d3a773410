"""What it takes to redo one of the papers' figures or tables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ketmix import sources
from ketmix.io.files import PathLike, existing
from ketmix.jobs.points import Point
from ketmix.jobs.tasks import Task
from ketmix.plot.canvas import Plot

type Rows = list[dict[str, Any]]
type Finished = dict[Any, tuple[Any, Point]]
"""Each task's result and point, under the task's label."""


@dataclass(frozen=True)
class Protocol:
    full: bool
    seed: int
    mnist: PathLike | None
    device: str

    @cached_property
    def images(self) -> np.ndarray:
        return sources.mnist(None if self.mnist is None else existing(self.mnist))


@dataclass(frozen=True)
class Exhibit:
    """The labelled tasks to run, and how their results become a table and perhaps a plot."""

    tasks: Callable[[Protocol], dict[Any, Task]]
    draw: Callable[[Finished, Protocol], tuple[Rows, Plot | None]]
