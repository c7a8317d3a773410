"""Which array library and device a kernel runs on.

Kernels find their library from their arguments with `namespace`, so one implementation serves
NumPy, PyTorch and CuPy. Beyond the array API they use only what all three share: the `reshape`
method and `view` between real and complex storage.
"""

import importlib
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeAlias

import array_api_compat
import numpy as np
from threadpoolctl import LibController, get_cached_controller

from ketmix.core import checks

Array: TypeAlias = Any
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


@dataclass
class _Hold:
    """The calls that keep a library on one thread, and the user's setting for when they end."""

    calls: int = 0
    setting: int = 1


@dataclass
class _Blas:
    """A BLAS library. Its limit is the process's or, as in MKL, each thread's own."""

    pool: LibController
    per_thread: bool | None = None
    holds: dict[int, _Hold] = field(default_factory=dict)

    def _scope(self) -> int:
        return threading.get_ident() if self.per_thread else 0

    def setting(self) -> int:
        return max(self.pool.num_threads or 1, self.holds.get(self._scope(), _Hold()).setting)

    @contextmanager
    def _control(self) -> Iterator[LibController]:
        # threadpoolctl ignores every thread but the first to set OpenBLAS's limit, and the last
        # call to end may be on any thread.
        release = getattr(self.pool, "clear_controlling_thread", lambda force: None)
        release(force=True)
        yield self.pool
        release(force=True)

    @contextmanager
    def serial(self) -> Iterator[None]:
        with _BLAS_LOCK:
            if (threads := self.pool.num_threads or 1) > 1:
                with self._control() as pool:
                    if self.per_thread is None:
                        found = pool.info(debugging_info=True)["thread_limit_scope"]
                        self.per_thread = found == "current_thread"
                    pool.set_num_threads(1)
            hold = self.holds.setdefault(scope := self._scope(), _Hold())
            hold.calls += 1
            hold.setting = threads if threads > 1 else hold.setting
        try:
            yield
        finally:
            with _BLAS_LOCK:
                hold.calls -= 1
                if not hold.calls:
                    del self.holds[scope]
                    # Any other limit than 1 was set by the user in the meantime, and stays.
                    if hold.setting > 1 and self.pool.num_threads == 1:
                        with self._control() as pool:
                            pool.set_num_threads(hold.setting)


_BLAS: dict[str, _Blas] = {}
_BLAS_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_BLAS_LOCK.acquire,
        after_in_parent=_BLAS_LOCK.release,
        after_in_child=_BLAS_LOCK.release,
    )


def _libraries() -> list[_Blas]:
    """Those that are loaded by now. SciPy and SCS bring their own when they are imported."""
    pools = get_cached_controller().select(user_api="blas").lib_controllers
    return [_BLAS.setdefault(pool.filepath, _Blas(pool)) for pool in pools]


def blas_threads() -> int:
    """How many threads the user's settings let NumPy's matrix products take."""
    libraries = _libraries()
    bundled = [blas for blas in libraries if "numpy" in Path(blas.pool.filepath).parent.name]
    with _BLAS_LOCK:
        return min((blas.setting() for blas in bundled or libraries), default=1)


@contextmanager
def serial_blas(when: bool = True) -> Iterator[None]:
    """Keep matrix products on one thread: on small matrices, waking a second costs more.

    Calls may nest, and overlap on several threads. The user's limit returns when the last ends.
    """
    with ExitStack() as stack:
        for blas in _libraries() if when else ():
            stack.enter_context(blas.serial())
        yield
