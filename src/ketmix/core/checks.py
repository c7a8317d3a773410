"""Checks on arguments. Each raises a `ValueError` that says what was given and what is allowed."""

import importlib
import math
import numbers
from collections.abc import Callable, Collection, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ketmix.core.memory import free_memory

type Seed = "int | np.random.Generator | np.random.SeedSequence | None"
type Progress = Callable[[str], None] | None
"""Called now and then, during a long run, with one line on how far it has come."""


class TooLargeError(ValueError):
    """The problem is past a stated limit or the machine's memory."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def integer(name: str, value: Any, minimum: int = 0, maximum: int | None = None) -> int:
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if (
        isinstance(value, bool)
        or not whole
        or value < minimum
        or value > (value if maximum is None else maximum)
    ):
        allowed = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
        raise ValueError(f"{name} was {value!r}; it must be a whole number {allowed}")
    return int(value)


def number(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    if not isinstance(value, numbers.Real) or not (
        math.isfinite(value) and low <= float(value) <= high
    ):
        allowed = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} was {value!r}; it must be a finite number {allowed}")
    return float(value)


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} was {value!r}; it must be one of {', '.join(map(repr, allowed))}")
    return value


def instance(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"{name} was of type {type(value).__name__}; it must be {wanted}")


def finite_array(name: str, values: Any, dtype: type = complex) -> np.ndarray:
    """A fresh array of finite numbers."""
    try:
        if dtype is float and np.iscomplexobj(values):
            raise TypeError("complex values where real ones are needed")
        array: np.ndarray = np.array(values, dtype=dtype, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from error
    if not np.isfinite(array).all():
        where = [int(i) for i in np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]]
        raise ValueError(f"{name}{where} is NaN or infinite; every entry must be finite")
    return array


def nonnegative_array(name: str, values: Any) -> np.ndarray:
    array = finite_array(name, values, float)
    if (array < 0).any():
        raise ValueError(f"{name} has the negative entry {array.min():g}; none may be below 0")
    return array


def probabilities(name: str, values: Any, count: int) -> np.ndarray:
    """`count` weights, scaled to sum to one. None means equal weights."""
    if values is None:
        return np.full(count, 1 / count)
    weights = nonnegative_array(name, values)
    if weights.shape != (count,):
        raise ValueError(f"{name} has shape {weights.shape}; it must hold {count} numbers")
    if not weights.any():
        raise ValueError(f"{name} are all zero; at least one must be positive")
    weights /= weights.max()
    return weights / weights.sum()


def sites(name: str, values: Any, count: int) -> tuple[int, ...]:
    """One or more different sites out of `count`, in the order given."""
    given = sorted(values) if isinstance(values, set | frozenset) else np.ravel(values).tolist()
    found = tuple(integer(f"a site in {name}", site, 0, count - 1) for site in given)
    if not found or len(set(found)) < len(found):
        raise ValueError(f"{name} was {values!r}; it must name one or more sites, each once")
    return found


def subsystems(dims: Sequence[int] | None, dim: int) -> tuple[int, ...]:
    """The factors of `dim`. By default they are qubits, if it is a power of two."""
    if dims is None:
        dims = [dim] if dim & (dim - 1) or dim < 2 else [2] * (dim.bit_length() - 1)
    if math.prod(dims) != dim:
        raise ValueError(f"dims was {dims}; its product must be the dimension, {dim}")
    return tuple(integer("dims", size, 2) for size in dims)


def qubits(name: str, dim: int) -> int:
    if dim < 2 or dim & (dim - 1):
        raise ValueError(
            f"{name} has dimension {dim}, which is not a power of two; "
            "qubit states have 2, 4, 8, ... amplitudes, so pad with zeros if that is what you mean"
        )
    return dim.bit_length() - 1


def generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"rng was {rng!r}; it must be None, a non-negative whole number or a Generator"
        ) from error


def memory(what: str, size: float) -> None:
    """Refuse, before allocating, `size` bytes that this process cannot have."""
    if size <= 2**26:
        return
    free, where = free_memory()
    if size > free:
        raise TooLargeError(
            f"{what} would need {size / 1e9:.3g} GB of memory and "
            f"{free / 1e9:.3g} GB is free{where}"
        )


def extra(module: str, name: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}, from ketmix's '{name}' extra. "
            f'In a clone of ketmix, run: pip install ".[{name}]"'
        ) from error
