"""What the benchmarks share."""

import os
import time
from pathlib import Path

import numpy as np


def data(*parts):
    """A path under the folder that KETMIX_DATA names."""
    if "KETMIX_DATA" not in os.environ:
        raise SystemExit("set KETMIX_DATA to the data folder; see docs/performance.md")
    return Path(os.environ["KETMIX_DATA"]).joinpath(*parts)


def timed(function, *args, **kwargs):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def product_rate(dtype, size=2000):
    """This machine's best rate for a large matrix product, in real operations a second."""
    a = np.ones((size, size), dtype)
    operations = 2 * size**3 * (4 if np.iscomplexobj(a) else 1)
    return operations / min(timed(np.matmul, a, a.copy())[0] for _ in range(5))
