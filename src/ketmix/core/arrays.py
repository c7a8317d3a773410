"""Which array library and device a kernel runs on.

Kernels find their library from their arguments with `namespace`, so one implementation serves
NumPy, PyTorch and CuPy. Beyond the array API they use only what all three share: the `reshape`
method and `view` between real and complex storage.
"""

import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import array_api_compat
import numpy as np

from ketmix.core import checks

type Array = Any
"""An array of any supported library."""
LEAST_CUPY = 14
"""The first CuPy whose arrays have `mT`."""


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else array_api_compat.array_namespace(array)


def to_numpy(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)
    return array.cpu().numpy() if hasattr(array, "cpu") else array.get()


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
    """The host, through NumPy or PyTorch. Its subclasses are the GPUs."""

    xp: Any = np
    handle: Any = "cpu"

    def put(self, values: Any) -> Array:
        # PyTorch has no read-only arrays, so those are copied for it.
        array = np.require(values, requirements=["C"] if self.xp is np else ["C", "W"])
        return self.xp.asarray(array, device=self.handle)

    def require(self, what: str, size: float) -> None:
        """Refuse, before allocating, `size` bytes that the host or this device cannot supply."""
        checks.memory(what, size)

    @contextmanager
    def running(self) -> Iterator[Self]:
        """The context for this device's kernels, which each thread must enter for itself."""
        yield self


class Gpu(Device, ABC):
    """A device with its own memory. Running out of that is a `TooLargeError`."""

    @abstractmethod
    def free_bytes(self) -> int:
        """What the driver has left, and what the library holds for reuse."""

    @abstractmethod
    def _current(self) -> AbstractContextManager[Any]:
        """Make this the GPU that the library launches kernels on."""

    @abstractmethod
    def _exhausted(self) -> type[Exception]:
        """What the library raises when an allocation fails."""

    def put(self, values: Any) -> Array:
        with self.running():
            return super().put(values)

    def require(self, what: str, size: float) -> None:
        if size > 2**26 and size > (free := self.free_bytes()):
            raise checks.TooLargeError(
                f"{what} would need {size / 1e9:.3g} GB of the GPU's memory and "
                f"{free / 1e9:.3g} GB is free; use a smaller problem or device 'cpu'"
            )
        super().require(what, size)

    @contextmanager
    def running(self) -> Iterator[Self]:
        try:
            with self._current():
                yield self
        except self._exhausted() as error:
            raise checks.TooLargeError(
                "the GPU ran out of memory; free some, or use a smaller problem or device 'cpu'"
            ) from error


class TorchGpu(Gpu):
    def free_bytes(self) -> int:
        cuda = self.xp.cuda
        cached = cuda.memory_reserved(self.handle) - cuda.memory_allocated(self.handle)
        return cuda.mem_get_info(self.handle)[0] + cached

    def _current(self) -> AbstractContextManager[Any]:
        # PyTorch runs each kernel where its operands are.
        return nullcontext()

    def _exhausted(self) -> type[Exception]:
        return self.xp.cuda.OutOfMemoryError


class CupyGpu(Gpu):
    def free_bytes(self) -> int:
        with self._current():
            return self.handle.mem_info[0] + self.xp.get_default_memory_pool().free_bytes()

    def _current(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device(self.handle.id)

    def _exhausted(self) -> type[Exception]:
        return self.xp.cuda.memory.OutOfMemoryError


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
        version = importlib.import_module(library).__version__
        if library == "cupy" and int(version.partition(".")[0]) < LEAST_CUPY:
            raise ValueError(
                f"device {name!r} needs cupy {LEAST_CUPY} or later, and {version} is installed"
            )
        xp = importlib.import_module(f"array_api_compat.{library}")
    except ImportError as error:
        raise ValueError(f"device {name!r} needs {library}, which is not installed") from error
    try:
        if library == "cupy":
            device: Device = CupyGpu(xp, xp.cuda.Device(int(match[2] or 0)))
        else:
            device = TorchGpu(xp, name) if match[1] else Device(xp)
        device.put([0.0])
    except (RuntimeError, AssertionError) as error:
        raise ValueError(
            f"device {name!r} is not available: {library} cannot reach it on this machine"
        ) from error
    return device
