"""Read a sweep's plan and spell out its points."""

import itertools
import math
import os
import tomllib
import typing
from collections.abc import Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.io.files import PathLike, read_text, reading
from ketmix.jobs.tasks import TASKS, Task

MAX_POINTS = 100_000
"""A guard against a mistyped axis, since every point is spelt out in memory."""
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def read_plan(plan: PathLike | Mapping[str, Any]) -> tuple[list[tuple[dict[str, Any], Task]], Path]:
    """Each point's place on the axes with its task, and the folder that file names start from."""
    if isinstance(plan, Mapping):
        return _expand(plan), Path()
    with reading(plan):
        try:
            return _expand(tomllib.loads(read_text(plan))), Path(plan).parent
        except RecursionError as error:
            raise ValueError("the plan is nested too deeply") from error


def _expand(plan: Mapping[str, Any]) -> list[tuple[dict[str, Any], Task]]:
    kind = TASKS[checks.choice("task", plan.get("task"), TASKS)]
    types = typing.get_type_hints(kind)
    for field in fields(kind):
        if field.default is MISSING and field.name not in plan:
            raise ValueError(f"a plan to {plan['task']} needs {field.name}")
    fixed, axes = {}, {}
    for name, value in plan.items():
        if name == "task":
            continue
        hint = types[checks.choice("a key of the plan", name, types)]
        if isinstance(value, list | tuple | range | np.ndarray):
            if not len(value):
                raise ValueError(f"{name} is an empty list, which leaves no points")
            axes[name] = [_checked(name, item, hint) for item in value]
        else:
            fixed[name] = _checked(name, value, hint)
    if (count := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise checks.TooLargeError(f"the plan has {count:,} points; the limit is {MAX_POINTS:,}")
    places = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    return [(place, kind(**fixed, **place)) for place in places]


def _checked(name: str, value: Any, hint: Any) -> Any:
    """A value of the option's type. An option that may be a file is text."""
    allowed = (str,) if hint is Any else typing.get_args(hint) or (hint,)
    if typing.get_origin(allowed[0]) is dict:
        if isinstance(value, Mapping) and all(isinstance(role, str) for role in value.values()):
            return dict(value)
        raise ValueError(f'{name} was {value!r}; it must be a table, such as {{room = "ignore"}}')
    value = value.item() if isinstance(value, np.generic) else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = float(value) if float in allowed and type(value) is int else value
    value = int(value) if int in allowed and type(value) is float and value.is_integer() else value
    if type(value) not in allowed:
        raise ValueError(
            f"{name} was {value!r}; it must be {_WORDS[allowed[0]]}, or a list of such"
        )
    return value
