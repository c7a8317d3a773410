"""Run tasks on local processes or on a Dask cluster, and store each as it finishes."""

import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing
from typing import Any, NamedTuple

import psutil
from threadpoolctl import threadpool_limits

from ketmix.core import checks
from ketmix.core.checks import Progress
from ketmix.core.results import Summary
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
OTHER_CODE = (
    "its worker runs other code than this process; give the workers the same ketmix, and restart "
    "whatever has been running since it changed"
)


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
            for outcome in _completions(pool, waiting):
                points[outcome.point.key] = store.put(*outcome)
                if progress:
                    progress(f"{len(points)} of {total} points")
    return [points[key] for key in keys]


def _work(key: str, task: Task, code: str) -> Outcome:
    if code != CODE:
        return Outcome(Point(key, error=OTHER_CODE))
    # One thread a task, wherever it runs, so that sums come out the same to the last digit.
    threadpool_limits(1, "blas")
    warnings.simplefilter("ignore", ConvergenceWarning)
    start = time.perf_counter()
    try:
        result = task.run()
        seconds = time.perf_counter() - start
        summary = task.summary(result)
    except Exception as error:
        return Outcome(Point(key, error=describe(error)))
    figures = dict(summary.figures)
    for bulky in "state", "reading":
        figures.pop(bulky, None)
    return Outcome(Point(key, figures, seconds, quotable=summary.quotable), result, summary)


def _completions(pool: "_Processes | _Cluster", tasks: dict[str, Task]) -> Iterator[Outcome]:
    """Points as they finish. Those that ran when a worker died run again alone, to blame one."""
    queue, suspects = deque(tasks), deque[str]()
    for keys, width in (queue, pool.width), (suspects, 1):
        running: dict[Future[Any], str] = {}
        while keys or running:
            while keys and len(running) < width:
                key = keys.popleft()
                running[pool.submit(key, tasks[key])] = key
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key = running.pop(future)
                try:
                    finished = future.result()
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
        # Tasks are queued ahead, so that no worker idles and those that join late find work.
        self.width = max(4 * sum(self._client.nthreads().values()), 32)
        self._pool = self._client.get_executor(pure=False)

    def submit(self, key: str, task: Task) -> Future[Any]:
        return self._pool.submit(_work, key, task, CODE)

    def close(self) -> None:
        self._client.close()
