"""Which array library and device a kernel runs on.

Kernels find their library from their arguments with `namespace`, so one implementation serves
NumPy, PyTorch and CuPy. Beyond the array API they use only what all three share: the `reshape`
method and `view` between real and complex storage.
"""

import functools
import importlib
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import array_api_compat
import numpy as np
from threadpoolctl import ThreadpoolController

Array: TypeAlias = Any
"""An array of any supported library."""


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else array_api_compat.array_namespace(array)


def to_numpy(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)
    return np.asarray(
        array_api_compat.to_device(array, "cpu") if hasattr(array, "cpu") else array.get()
    )


def like(reference: Array, values: Any, dtype: Any = None) -> Array:
    """Host values on the library and device of `reference`."""
    return namespace(reference).asarray(values, dtype=dtype, device=reference.device)


def as_real(array: Array) -> Array:
    """A contiguous complex array with real and imaginary parts interleaved on the last axis."""
    return array.view(namespace(array).real(array).dtype)


def as_complex(array: Array) -> Array:
    """The inverse of `as_real`."""
    xp = namespace(array)
    return array.view(xp.complex64 if array.dtype == xp.float32 else xp.complex128)


@dataclass(frozen=True)
class Device:
    """An array library together with one of its devices."""

    xp: Any = np
    handle: Any = "cpu"

    def put(self, values: Any) -> Array:
        # PyTorch has no read-only arrays, so those are copied for it.
        array = np.require(values, requirements=["C"] if self.xp is np else ["C", "W"])
        return self.xp.asarray(array, device=self.handle)


def find_device(name: str) -> Device:
    """The device called "cpu" (NumPy), "cuda[:i]" or "torch:cpu" (PyTorch), or "cupy[:i]"."""
    if name == "cpu":
        return Device()
    match = re.fullmatch(r"torch:cpu|(cuda|cupy)(?::(\d+))?", str(name))
    if match is None:
        raise ValueError(
            f"device was {name!r}; it must be 'cpu', 'cuda', 'cuda:N', 'cupy', 'cupy:N' "
            "or 'torch:cpu'"
        )
    library = "cupy" if match[1] == "cupy" else "torch"
    try:
        xp = importlib.import_module(f"array_api_compat.{library}")
    except ImportError as error:
        raise ValueError(f"device {name!r} needs {library}, which is not installed") from error
    try:
        device = Device(
            xp,
            xp.cuda.Device(int(match[2] or 0))
            if library == "cupy"
            else name.removeprefix("torch:"),
        )
        device.put([0.0])
    except (RuntimeError, AssertionError) as error:
        raise ValueError(
            f"device {name!r} is not available: {library} cannot reach it on this machine"
        ) from error
    return device


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def blas_threads() -> int:
    """How many threads the user's settings let NumPy's matrix products take."""
    return min((pool["num_threads"] for pool in _thread_pools().info()), default=1)


def serial_blas(when: bool = True) -> AbstractContextManager[Any]:
    """Keep matrix products on one thread: on small matrices, waking a second costs more."""
    return _thread_pools().limit(limits=1) if when else nullcontext()
