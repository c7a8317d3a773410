"""How many threads matrix products take, and holding them to one for the length of a call."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from threadpoolctl import LibController, get_cached_controller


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
