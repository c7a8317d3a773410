"""Run tasks on local processes or on a Dask cluster, and store each as it finishes."""

import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import closing
from typing import Any, NamedTuple

import psutil

from ketmix.core import checks
from ketmix.core.checks import Progress
from ketmix.core.results import Summary
from ketmix.core.threads import serial_blas
from ketmix.jobs.code import CODE
from ketmix.jobs.points import Point, Store, describe
from ketmix.jobs.tasks import Task
from ketmix.tomography.api import ConvergenceWarning

THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
WATCH_SECONDS = 0.5
"""How long a worker may outlive its parent."""
CONNECT_SECONDS = 15
"""How long a mistyped scheduler address keeps the user waiting."""
QUIET_SECONDS = 2.0
"""How long no point may finish before the scheduler is asked why."""
ANSWER_SECONDS = 5.0
"""How long it may take to reply."""
OTHER_CODE = (
    "its worker runs other code than this process; give the workers the same ketmix, and restart "
    "whatever has been running since it changed"
)


class _SchedulerLostError(Exception):
    """No more points will come."""


class Outcome(NamedTuple):
    point: Point
    result: Any = None
    summary: Summary | None = None


def run_tasks(
    tasks: Sequence[Task],
    store: Store,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = None,
) -> list[Point]:
    """A point for each loaded task. Those that `store` already has are not run again."""
    if workers is not None and scheduler is not None:
        raise ValueError(
            "workers counts local processes, and a scheduler has its own; give one of them"
        )
    workers = None if workers is None else checks.integer("workers", workers, 1)
    keys = [store.key(task) for task in tasks]
    points = {key: point for key in keys if (point := store.finished(key))}
    waiting = {key: task for key, task in zip(keys, tasks, strict=True) if key not in points}
    total = len(points) + len(waiting)
    if waiting:
        with closing(
            _Processes(workers, len(waiting)) if scheduler is None else _Cluster(scheduler)
        ) as pool:
            said = ""
            try:
                for outcome in _completions(pool, waiting):
                    if outcome:
                        points[outcome.point.key] = store.put(*outcome)
                    delay = "" if outcome else pool.delay()
                    if progress and (outcome or delay or said):
                        progress(f"{len(points)} of {total} points" + (delay and f"; {delay}"))
                    elif delay and delay != said:
                        warnings.warn(delay, stacklevel=3)
                    said = delay
            except _SchedulerLostError, CancelledError:
                lost = (
                    f"the Dask scheduler at {scheduler} was lost or restarted; finished points "
                    "are kept, so run again to resume"
                )
                points = {key: Point(key, error=lost) for key in waiting} | points
    return [points[key] for key in keys]


def _work(key: str, task: Task, code: str) -> Outcome:
    if code != CODE:
        return Outcome(Point(key, error=OTHER_CODE))
    warnings.simplefilter("ignore", ConvergenceWarning)
    start = time.perf_counter()
    try:
        # One thread a task, wherever it runs, so that sums come out the same to the last digit.
        with serial_blas():
            result = task.run()
            seconds = time.perf_counter() - start
            summary = task.summary(result)
    except Exception as error:
        return Outcome(Point(key, error=describe(error)))
    figures = dict(summary.figures)
    for bulky in "state", "reading":
        figures.pop(bulky, None)
    return Outcome(Point(key, figures, seconds, quotable=summary.quotable), result, summary)


def _completions(pool: _Processes | _Cluster, tasks: dict[str, Task]) -> Iterator[Outcome | None]:
    """Points as they finish, and None after each `QUIET_SECONDS` without one.

    Those that ran when a worker died run again alone, to blame one.
    """
    queue, suspects = deque(tasks), deque[str]()
    for keys in queue, suspects:
        running: dict[Future[Any], str] = {}
        while keys or running:
            while keys and len(running) < (pool.width if keys is queue else 1):
                key = keys.popleft()
                running[pool.submit(key, tasks[key])] = key
            done = wait(running, QUIET_SECONDS, FIRST_COMPLETED).done
            if not done:
                yield None
            for future in sorted(done, key=Future.cancelled):
                key = running.pop(future)
                try:
                    finished = future.result()
                except CancelledError:
                    raise
                except pool.death:
                    if keys is queue:
                        suspects.append(key)
                        continue
                    finished = Outcome(
                        Point(key, error="its worker died, perhaps for lack of memory")
                    )
                except Exception as error:
                    finished = Outcome(Point(key, error=describe(error)))
                yield finished


def _end_with(parent: int) -> None:
    """End this worker when its parent ends, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _Processes:
    death: type[Exception] = BrokenExecutor

    def __init__(self, workers: int | None, tasks: int) -> None:
        import loky

        self.width = min(workers or loky.cpu_count(), tasks)
        self._start()

    def _start(self) -> None:
        import loky

        settings = dict.fromkeys(THREAD_SETTINGS, "1")
        self._pool = loky.ProcessPoolExecutor(
            self.width, initializer=_end_with, initargs=(os.getpid(),), env=settings
        )

    def submit(self, key: str, task: Task) -> Future[Any]:
        try:
            return self._pool.submit(_work, key, task, CODE)
        except BrokenExecutor:
            self._start()
            return self._pool.submit(_work, key, task, CODE)

    def delay(self) -> str:
        return ""

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


class _Cluster:
    def __init__(self, address: str) -> None:
        distributed = checks.extra("distributed", "cluster")
        try:
            self._client = distributed.Client(
                address, set_as_default=False, timeout=CONNECT_SECONDS
            )
        except OSError as error:
            raise ValueError(
                f"scheduler was {address!r}, and no Dask scheduler answered there"
            ) from error
        self.death: type[Exception] = distributed.KilledWorker
        self._address = address
        self._threads = sum(self._client.nthreads().values())
        self._pool = self._client.get_executor(pure=False)

    @property
    def width(self) -> int:
        # Tasks are queued ahead, so that no worker idles and those that join late find work.
        return max(4 * self._threads, 32)

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise _SchedulerLostError

    def submit(self, key: str, task: Task) -> Future[Any]:
        self._require_scheduler()
        return self._pool.submit(_work, key, task, CODE)

    def delay(self) -> str:
        """Why no point can finish, if that is so."""
        self._require_scheduler()
        try:
            self._threads = sum(self._client.nthreads(callback_timeout=ANSWER_SECONDS).values())
        except OSError:
            self._require_scheduler()
            return f"waiting for the Dask scheduler at {self._address}, which does not answer"
        if self._threads:
            return ""
        return f"waiting for workers: the Dask scheduler at {self._address} has none"

    def close(self) -> None:
        self._client.close()
